"""The segments by length of question. It goes by characters, since not all scripts have words."""

SHORT_UNDER = 30
LONG_FROM = 100


def length_segment(query: str) -> str:
    return "short" if len(query) < SHORT_UNDER else "medium" if len(query) < LONG_FROM else "long"
