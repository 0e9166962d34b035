"""When two questions are the same one."""


def question_key(question: str) -> str:
    """Equal for questions that differ only in letter case, spacing and a closing mark."""
    return " ".join(question.lower().split()).rstrip("?.! ")
