"""Who or what an erasure is about, held as digests, and where a text mentions them."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from monitor.binary_values import is_binary, possible_values
from monitor.text import ERASED, unescaped

USER, SESSION, REQUEST, SOURCE, PIPELINE = "user", "session", "request", "source", "pipeline"
TAG = "tag:"
"""Put before a tag's name to make its field."""
DIGEST_PREFIX = "ragmon erasure "

# Values that turn up everywhere by chance, such as 7 or "en".
_COMMON = re.compile(r"\d{1,5}|\D{1,2}")
_QUOTING = re.compile(r'\\(?=["/])')
_LABEL_WITHIN = 40


def digest(value: str) -> int:
    hashed = hashlib.sha256((DIGEST_PREFIX + value).encode(errors="replace"))
    return int.from_bytes(hashed.digest()[:8])


class Term(NamedTuple):
    """One value of one field. A subject is all that has, in each of its fields, one of them."""

    field: str
    digest: int
    length: int

    @classmethod
    def of(cls, field: str, value: str) -> "Term":
        return cls(field, digest(value), len(value))

    @property
    def is_group(self) -> bool:
        """Its values are everyday words, such as "free" or "support"."""
        return self.field == PIPELINE or self.field.startswith(TAG)


class Mentions:
    """Finds subjects in text that has no known layout, as whole words."""

    def __init__(self, subjects: Iterable[Collection[Term]]) -> None:
        self._subjects = list(subjects)
        self._terms: dict[int, set[Term]] = {}
        for terms in self._subjects:
            for term in terms:
                self._terms.setdefault(term.digest, set()).add(term)
        self._lengths = lengths = {term.length for terms in self._subjects for term in terms}
        # "alice" is no mention of "alice.smith" or "alice-2".
        self._words = [
            re.compile(rf"(?<!\w)(?<!\w[-.@])(?=(.{{{length}}})(?!\w|[-.@]\w))", re.DOTALL)
            for length in lengths
        ]
        # In Avro and Protobuf, the bytes on either side of a value may look like letters.
        self._runs = [re.compile(rf"(?=(.{{{length}}}))", re.DOTALL) for length in lengths]
        self._named = {term for terms in self._subjects for term in _most_telling(terms)}

    def in_payload(self, payload: bytes) -> bool:
        """For a raw record, which may be cut short, in any encoding, or not JSON at all."""
        binary = is_binary(payload)
        words = self._runs if binary else self._words
        found = {
            term for text in _readings(payload) for *_, term in self._find(text, words, raw=True)
        }
        # No field is named there, so even a short value counts wherever it could be a whole one.
        for value in possible_values(payload, self._lengths) if binary else ():
            found.update(self._terms.get(digest(value), ()))
        return bool(found) and any(
            _required(terms) <= {term.field for term in found.intersection(terms)}
            for terms in self._subjects
        )

    def removed_from(self, text: str) -> str:
        found = self._find(text, self._words, raw=False)
        kept, done = [], 0
        for start, end in sorted((a, b) for a, b, term in found if term in self._named):
            if start >= done:
                kept += [text[done:start], ERASED]
            done = max(done, end)
        return "".join([*kept, text[done:]])

    def _find(
        self, text: str, patterns: list[re.Pattern[str]], *, raw: bool
    ) -> Iterator[tuple[int, int, Term]]:
        for words in patterns:
            wanted = {word for word in set(words.findall(text)) if digest(word) in self._terms}
            for word in words.finditer(text) if wanted else ():
                for term in self._terms[digest(word[1])] if word[1] in wanted else ():
                    if _is_meant(term, word[1], text, word.start(), raw):
                        yield *word.span(1), term


def _is_meant(term: Term, value: str, text: str, start: int, raw: bool) -> bool:
    """A value that could be there by chance counts only after the name of its field."""
    label = term.field.removeprefix(TAG)
    before = text[max(start - len(label) - _LABEL_WITHIN, 0) : start]
    if re.search(rf"{re.escape(label)}[\w.]*\W{{1,8}}(id\W{{1,8}})?$", before, re.IGNORECASE):
        return True
    if _COMMON.fullmatch(value):
        # A faulty row of a table is kept as a list, which names no field.
        return raw and text.startswith("[")
    return not term.is_group or (raw and label not in text)


def _required(terms: Collection[Term]) -> set[str]:
    """A raw record seldom names its pipeline."""
    fields = {term.field for term in terms}
    return fields - {PIPELINE} or fields


def _most_telling(terms: Collection[Term]) -> list[Term]:
    """Not those that only narrow the subject down. A pipeline's name stays with its counts."""
    own = [term for term in terms if not term.is_group]
    return own or [term for term in terms if term.field != PIPELINE]


def _readings(payload: bytes) -> set[str]:
    # Without the NULs, text in UTF-16 can be searched too.
    data = payload.replace(b"\0", b"")
    texts = {data.decode(errors="replace")}
    if "\ufffd" in next(iter(texts)):
        texts.add(data.decode("cp1252", errors="replace"))
    for text in [text for text in texts if "\\" in text]:
        # A doubled backslash is that of DOMAIN\name, or an escape in JSON that JSON holds.
        halved = "\\".join(unescaped(_QUOTING.sub("", part)) for part in text.split("\\\\"))
        texts |= {halved, unescaped(_QUOTING.sub("", halved))}
    return texts | {unquote(text) for text in texts if "%" in text}
