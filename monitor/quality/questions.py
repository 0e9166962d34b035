"""When two questions are the same one."""

from unicodedata import normalize


def question_key(question: str) -> str:
    """Equal for questions that differ only in letter case, spacing and a closing mark."""
    return " ".join(normalize("NFC", question).lower().split()).rstrip("?.! ")
