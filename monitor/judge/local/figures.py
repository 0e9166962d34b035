"""Numbers that a claim states and its passages lack. A small model takes 230 for 320."""

import re

_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)|\d+")
_THOUSANDS = re.compile(r"(?<=\d)[,.'\s] ?(?=\d{3}\b)")
_TRAILING_ZEROS = re.compile(r"(?<=\.\d)0\b")
_ROUNDED = re.compile(
    r"(?:about|around|over|under|nearly|almost|roughly|approximately|than|least|some|~)\W*[\d,.]+",
    re.IGNORECASE,
)
_NAMES = (
    *("zero|free", "one|first|once|an? ", "two|second|twice|both", "three|third", "four", "fi[vf]"),
    *("six", "seven", "eigh", "nin", "ten", "eleven", "twel|dozen", "thirteen", "fourteen"),
    *("fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
# The passages may spell out any number, in too many ways to list.
_SPELLED = re.compile(
    r"\b(?:twen|thir|for|fif|six|seven|eigh|nine)t(?:y|ieth)\b|\bhundred|\bhalf\b"
)


def numbers(text: str) -> set[str]:
    """Each way of reading them: "5, 250" may be one number or two."""
    return _stated(text) | _stated(_THOUSANDS.sub("", text)) | _stated(text.replace(",", " "))


def _stated(text: str) -> set[str]:
    found = _NUMBER.findall(_TRAILING_ZEROS.sub("", text))
    return {number.replace(",", "").lstrip("0") for number in found} - {""}


def invents_a_number(claim: str, known: set[str], windows: str) -> bool:
    """`known` are the numbers of the passages and the question."""
    near = windows.lower()
    for number in _stated(_ROUNDED.sub("", claim)) - known:
        is_small = len(number) < 3 and int(number) < len(_NAMES)
        if not re.search(rf"\b(?:{_NAMES[int(number)]})" if is_small else _SPELLED, near):
            return True
    return False
