"""What the local judge takes for claims, and what it checks them against. No model is needed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.judge.local.claims import claims_of
from monitor.judge.local.evidence import Evidence
from monitor.judge.local.figures import invents_a_number, numbers
from monitor.judge.local.language import is_english
from monitor.judge.local.sentences import LONGEST

FACT = "Refunds take five days."


def stated(answer):
    return [claim.text for claim in claims_of(answer)]


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "Hello! How can I help you today?",
        "Hi Sam, thanks for reaching out!",
        "Great question! 😊",
        "You're welcome! Have a great day.",
        "Yes, that's right.",
        "I don't know.",
        "Good morning! Welcome to Acme support. I'm the Acme assistant. Glad I could help!",
        "That information isn't available in the provided context.",
        "I cannot determine the answer. The passages discuss shipping.",
        "I'm sorry, but I can't help with that.",
        "Sorry, I couldn't find that in the documents. Please contact our support team.",
        "The provided context does not mention the price. Could you rephrase your question?",
        "I hope this helps! Let me know if you have any other questions.",
        "```sh\nragmon run\n```",
        "<think>It may be six.</think>",
    ],
)
def test_greetings_refusals_and_code_are_no_claims(answer):
    assert stated(answer) == []


@pytest.mark.parametrize(
    "answer",
    [
        f"Hello! {FACT} Anything else?",
        f"Thanks for asking, {FACT}",
        f"According to the provided documents, {FACT}",
        f"The passage states that {FACT}",
        f"I don't know for sure, but {FACT}",
        f"{FACT} The context does not mention fees.",
        "**Refunds** take [five days](https://example.com/a.b) [1][2].",
        "Refunds take five days (Source: faq.md).",
        f"{FACT}[^1]【4:0†source】",
        f"## Refunds\n\nHere is what I found:\n\n1. {FACT}\n\n**Sources:**\n- faq.md",
        "Did you know that Refunds take five days?",
        "Refunds take five days, let me know if that is too long.",
        "Refunds take five days [faq.md]. See [1].\n\n[1] The refund policy",
        f"<p>Hello!</p><ul><li>{FACT}</li></ul>",
        f"Step 1: {FACT}\n\nBest regards,\nAcme Support",
        "> Refunds take\nfive days.",
        f"It may be six. No, the passage says five.\n</think>\n{FACT}",
        f"{FACT} <think>It may be six.</think>",
    ],
)
def test_a_claim_is_read_without_what_surrounds_it(answer):
    assert stated(answer) == [FACT]


@pytest.mark.parametrize(
    "claim",
    [
        "No refunds are given after 30 days.",
        "Dr. J. K. Lee paid $3.50 in the U.S. on Jan. 5, e.g. by card.",
        "If you need help, call 555-0100.",
        "Sorry for the wait your refund takes 90 days.",
        "Welcome packs are free.",
        "Contact support within five days.",
        "Thanks to the new rule, refunds are free.",
        "**Five days**",
    ],
)
def test_a_statement_stays_whole(claim):
    assert stated(claim) == [claim.strip("*")]


def test_each_item_and_row_is_a_claim_with_its_place():
    answer = "Plans:\n- Free has 1 seat. [1] It ends.\n\n| Plan | Price |\n|--|--|\n| Pro | $9 |"
    assert [(answer[slice(*claim.span)], claim.text) for claim in claims_of(answer)] == [
        ("Free has 1 seat. [1]", "Free has 1 seat."),
        ("It ends.", "It ends."),
        ("| Pro | $9 |", "For Pro, Price is $9."),
    ]


@pytest.mark.parametrize(
    ("table", "claims"),
    [
        ("|Plan|Price|Seats|\n|--|--|--|\n| |$90|10|", ["Price is $90 and Seats is 10."]),
        ("| |Free|Pro|\n|--|--|--|\n|Seats||5|\n| | | |", ["For Seats, Pro is 5."]),
        ("|Feature|\n|--|\n|Backups are daily|", ["Backups are daily"]),
        ("|Plan|Price|\n|--|--|\n|Pro|$9|a month|", ["For Pro, Price is $9 and a month."]),
    ],
)
def test_every_cell_of_a_row_is_claimed(table, claims):
    assert stated(table) == claims


def test_a_long_bold_opening_without_spaces_is_read_at_once():
    """Trying each way to cut it into the words of a heading would take years."""
    opening = "退款需要五天时间" * 60
    assert stated(f"**{opening}** 天。\n{FACT}") == [f"{opening} 天。", FACT]


@given(st.lists(st.sampled_from([*"ab .\n|-*#[]1:?`😀", "```", "|--|--|\n", "word " * 90])))
def test_any_text_gives_places_in_order_and_claims_that_a_model_can_read(pieces):
    answer = "".join(pieces)
    claims = claims_of(answer)
    ends = [0, *(end for claim in claims for end in claim.span), len(answer)]
    assert ends == sorted(ends)
    assert all(len(claim.text) <= LONGEST for claim in claims)


def test_windows_reach_the_end_of_long_passages_and_join_what_is_apart():
    filler = " ".join(f"Shop {n} opens early." for n in range(2000))
    evidence = Evidence([f"The Pro plan costs nine euros. {filler}", f"{filler} Pro has backups."])
    assert evidence.windows("There are backups.")[0] == "Pro has backups."
    both = "The Pro plan costs nine euros. Pro has backups."
    assert both in evidence.windows("Pro costs nine euros and has backups.")
    assert Evidence(["", " "]).windows(FACT) == []


@pytest.mark.parametrize(
    ("claim", "passage", "invented"),
    [
        ("It costs $320.", "It costs $230.", True),
        ("It takes 6 days.", "It takes five days.", True),
        ("It takes 5 days.", "It takes five days.", False),
        ("It takes 30 days.", "It takes thirty days.", False),
        ("It costs 1000.00 euros.", "It costs 1,000 euros.", False),
        ("It costs 2.5 euros.", "It costs 2.50 euros.", False),
        ("It has 1,000 seats.", "It has 1 000 seats.", False),
        ("It holds 250 people.", "On May 5, 250 people came.", False),
        ("It has over 70 shops.", "It has 73 shops.", False),
    ],
)
def test_a_number_must_come_from_the_passages(claim, passage, invented):
    assert invents_a_number(claim, numbers(passage), passage) == invented


@pytest.mark.parametrize(
    ("text", "english"),
    [
        (FACT, True),
        ("308", True),
        ("Los Angeles has a café.", True),
        ("Die Erstattung dauert fünf Tage.", False),
        ("Le remboursement prend cinq jours et il est gratuit.", False),
        ("El reembolso tarda cinco días.", False),
        ("Возврат занимает пять дней.", False),
        ("退款需要五天时间。", False),
    ],
)
def test_english_is_told_from_other_languages(text, english):
    assert is_english(text) == english
