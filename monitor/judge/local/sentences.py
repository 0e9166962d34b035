"""Where the sentences of a text begin and end."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

LONGEST = 600
"""In characters. A longer sentence is cut in parts, so that a model reads all of it."""

CITATION = r"\[\^?(?:[A-Za-z]+[ _:#-]*)?\d[\w ,;:.#-]{0,40}\](?:\([^()\s]*\))?|【[^【】]{0,80}】"
_END = re.compile(
    rf"""(?<![.!?…])[.!?…]+["'\u201d\u2019)*_]*(?: ?(?:{CITATION}))*(?=\s)|[。\uff01\uff1f।]"""
)
_ABBREVIATION = re.compile(
    r"(?<![\w'\u2019])(?:[^\W\d_]|mrs?|ms|dr|prof|st|jr|sr|mt|vs|approx|ca|cf|fig|al|gen|lt|rev)\.$",
    re.IGNORECASE,
)
# These may end a sentence too, so the next word decides.
_OPEN_ABBREVIATION = re.compile(
    r"\b(?:etc|inc|ltd|co|corp|jan|feb|aug|sept?|oct|nov|dec|vol|pp|max|min|[ap]\.m|u\.[sk])\.$",
    re.IGNORECASE,
)


def sentences(text: str, start: int = 0, stop: int | None = None) -> Iterator[Span]:
    """Within one paragraph."""
    stop = len(text) if stop is None else stop
    for end in _END.finditer(text, start, stop):
        if _ends_sentence(
            text[max(start, end.end() - 12) : end.end()], text[end.end() : end.end() + 2]
        ):
            yield from _parts(text, start, end.end())
            start = end.end()
    yield from _parts(text, start, stop)


def _ends_sentence(before: str, after: str) -> bool:
    if _OPEN_ABBREVIATION.search(before):
        return after.strip().isupper()
    if before[-1] in "\"'\u201d\u2019)" and before[-2:-1] != ".":
        return not after.strip().islower()
    is_number = before.lower().endswith("no.") and after.strip().isdigit()
    return not (is_number or _ABBREVIATION.search(before))


def _parts(text: str, start: int, stop: int) -> Iterator[Span]:
    while start < stop:
        end = stop
        if stop - start > LONGEST:
            breaks = (text.rfind(m, start + LONGEST // 2, start + LONGEST) for m in ";, ")
            end = next((at + 1 for at in breaks if at > 0), start + LONGEST)
        part = text[start:end]
        if part.strip():
            yield end - len(part.lstrip()), start + len(part.rstrip())
        start = end
