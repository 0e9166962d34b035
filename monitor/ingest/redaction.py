"""Finds e-mail addresses, phone numbers and card numbers in text.

Each built-in pattern is bounded, or possessive and anchored at the start of a word, so the time
that it takes is linear in the length of the text.
"""

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

from monitor.config.ingest import Redactable

_EMAIL = re.compile(
    r"(?<![\w.+'-])[\w.+'-]++(?:%2B[\w.+'-]++)?(?:@|%40)(?:[\w-]++\.(?=\w))++[^\W\d_][\w-]*+"
)
# Not inside an id or a decimal. Scripts without spaces may touch a number, so only ASCII counts.
_BEFORE = r"(?<![0-9A-Za-z_])(?<!\d[.,:/-])"
_AFTER = r"(?![0-9A-Za-z_]|[.:]\d)"
_GAP = r"[ \u00a0\u202f\u2010-\u2015-]"
_PHONE_WORD = r"(?i:phone|\btel|mobile|\bcell|\bcall|\bfax|whatsapp|\bsms)"
_PHONE = re.compile(
    rf"""(?=[+(\d]){_BEFORE}(?:
        \+\ ?[1-9](?!\d{{0,2}}\.\d{{5,}}(?![.\d]))(?:(?:{_GAP}|[.()/]){{0,3}}\d){{7,14}}
      | (?:1(?:{_GAP}|\.))?(?:\([2-9]\d\d\){_GAP}?|[2-9]\d\d(?:{_GAP}|\.))
        \d{{3}}(?:{_GAP}|\.)\d{{4}}
      | \(0\d{{1,4}}\){_GAP}?\d(?:{_GAP}?\d){{5,8}}
      | (?!\d\d[./-]\d\d?[./-](?:19|20)?\d\d(?![./-]?\d))
        (?=(?:\D?\d){{9}})0\d{{1,4}}(?:{_GAP}|/)\d{{2,8}}(?:{_GAP}\d{{2,4}}){{0,3}}(?!-\w)
      | 0\d(?:\.\d\d){{4}}
    ){_AFTER}""",
    re.VERBOSE,
)
# Digits in one run are an id as often as not, so they count only after a word such as "phone".
_NAMED_PHONE = re.compile(
    rf"({_PHONE_WORD}[^\d\n]{{0,24}}){_BEFORE}(?:\d{{7,15}}|\d{{3}}{_GAP}\d{{4}}){_AFTER}"
)
_CARD = re.compile(
    rf"""(?=[2-6])(?<![0-9A-Za-z_])(?<!\d\.)[2-6]\d{{3}}
    (?=(\d{{9,15}} | (?:{_GAP}|\.)\d{{6}}(?:{_GAP}|\.)\d{{4,5}} | (?:(?:{_GAP}|\.)\d{{4}}){{3}})
    (?![0-9A-Za-z_]) ({_GAP}\d{{3}}(?!\d))?)""",
    re.VERBOSE,
)
# Every phone or card number has this much. Most text has not, and is spared the other patterns.
_SEVEN_DIGITS = re.compile(r"\d(?:\W{0,3}\d){6}")
_AT_SIGN = re.compile("@|%40")
PHONE_KEY = re.compile(r"phone|mobile|msisdn|(?<![a-z])(tel|fax)(?![a-z])", re.IGNORECASE)
PHONE_VALUE = re.compile(r"[\d +()./-]{7,24}")
"""Under a `PHONE_KEY`, all of a value that is no more than this is a phone number."""
FREE_TEXT = ("query", "answer", "retrieved_texts", "retrieved_sources", "tags")
"""The fields of a record that are redacted, besides all unknown ones."""


class Signs(NamedTuple):
    """`redactor` changes only a text that has one of each."""

    rough: list[re.Pattern[str]]
    exact: list[re.Pattern[str]]


def signs(kinds: Collection[Redactable], patterns: Sequence[str]) -> Signs:
    own = [re.compile(pattern) for pattern in patterns]
    rough = {_AT_SIGN if kind == "email" else _SEVEN_DIGITS for kind in kinds}
    exact = {"email": [_AT_SIGN], "phone": [_PHONE, _NAMED_PHONE], "card": [_CARD]}
    return Signs([*own, *rough], [*own, *(one for kind in kinds for one in exact[kind])])


def redactor(kinds: Collection[Redactable], patterns: Sequence[str]) -> Callable[[str], str]:
    own = [re.compile(pattern) for pattern in patterns]
    numbers: list[Callable[[str], str]] = [_without_cards] if "card" in kinds else []
    if "phone" in kinds:
        numbers += [partial(_PHONE.sub, "[phone]"), partial(_NAMED_PHONE.sub, r"\1[phone]")]

    def redact(text: str) -> str:
        for pattern in own:
            text = pattern.sub("[redacted]", text)
        if "email" in kinds and ("@" in text or "%40" in text):
            text = _EMAIL.sub("[email]", text)
        if numbers and _SEVEN_DIGITS.search(text):
            for remove in numbers:
                text = remove(text)
        return text

    return redact


def _without_cards(text: str) -> str:
    """The pattern takes only the first group, so that a card is found after any other number."""
    kept, done = [], 0
    for found in _CARD.finditer(text):
        for end in (found.end(2), found.end(1)):
            if done <= found.start() < end and _passes_luhn(text[found.start() : end]):
                kept += [text[done : found.start()], "[card]"]
                done = end
    return "".join([*kept, text[done:]])


def _passes_luhn(number: str) -> bool:
    digits = [int(character) for character in reversed(number) if character.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
