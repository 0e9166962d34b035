"""When two questions are the same one."""

from unicodedata import normalize


def question_key(question: str) -> str:
    """Equal for questions that differ only in letter case, spacing and a closing mark.

    Case ids in users' files are hashes of it, so it must never change.
    """
    return " ".join(normalize("NFC", question).lower().split()).rstrip("?.! ")
