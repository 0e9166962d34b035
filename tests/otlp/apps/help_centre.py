"""What every application here searches, and what its models say."""

PASSAGES = {
    "hours": "We open at nine and close at five.",
    "sunday": "On Sunday we open at noon.",
    "parking": "Parking is free for customers.",
}
QUESTION = "When do you open?"
ANSWER = "We open at nine."
FOLLOW_UP, REWRITTEN = "And Sundays?", "When do you open on Sunday?"
ERRAND, SEARCHES = "Can I drive over at ten?", ("When do you open at nine?", "Is parking free?")
SCRATCH = "I should look that up."
USER, SESSION = "user-7", "chat-3"

_WORDS = ("open", "nine", "sunday", "parking")


def vector(text):
    counts = [0.1, *(text.lower().count(word) * (1 + (word != "nine")) for word in _WORDS)]
    length = sum(count**2 for count in counts) ** 0.5
    return [count / length for count in counts]


def source(doc_id):
    return f"{doc_id}.md"
