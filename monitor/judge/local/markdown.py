"""The prose of a text that may be in Markdown, sentence by sentence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from monitor.judge.local.sentences import CITATION, LONGEST, Span, sentences

# Where the chat template opens the thinking, an answer has only the closing tag.
_CODE_OR_THINKING = re.compile(
    r"\A(?:(?!<think>).)*?</think>|<think>.*?(?:</think>|\Z)|^[ \t]*```.*?(?:```|\Z)", re.S | re.M
)
_HTML_BREAK = re.compile(r"</?(?:p|div|br|[ou]l|li|h[1-6]|tr)(?: [^<>]{0,200})?/?>")
_MARKER = r"(?:[-*+•\u2013]|\d{1,3}[.)])[ \t]"
# A line that goes on in lower case was only wrapped.
_BLOCK = re.compile(
    rf"^[ \t>]*(?P<marker>{_MARKER})?(?P<body>.+(?:(?<![:|])\n[ \t]*[a-z].*)*)", re.M
)
_HEADING = re.compile(r"#{1,6} .*|(\*\*|__)(?:[^\s*_.]++ ?){1,6}\1:?\s*")
_FOOTNOTE = re.compile(rf"(?:{CITATION}):? ")
_TABLE_RULE = re.compile(r"\|?(?: *:?-{2,}:? *\|)+(?: *:?-{2,}:?)?\s*")
_MARKUP = re.compile(
    rf" ?(?:{CITATION})|!?\[(?P<link>[^\[\]]*)\]\([^()\s]*\)|</?[a-z]{{1,6}} ?/?>|\*+|__|`"
    r"| ?[(\[](?:see )?(?:(?:sources?|ref):|(?:source|doc|document|passage|context)s? \d)"
    r"[^()\[\]]{0,200}[)\]]| ?\[[^\s\[\]]{1,100}\.(?:md|pdf|txt|html?|docx?)[^\[\]]{0,30}\]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Sentence:
    span: Span
    text: str
    """Without markup and citations. A table's row has the names of its columns."""
    is_title: bool = False
    """A heading, a footnote, or what leads in to a list."""


def prose(text: str, with_code: bool = False) -> Iterator[Sentence]:
    for gap in [_HTML_BREAK] if with_code else [_CODE_OR_THINKING, _HTML_BREAK]:
        text = gap.sub(lambda found: "\n" * len(found[0]), text)
    columns: list[str] = []
    for block, following in pairwise([*_BLOCK.finditer(text), None]):
        assert block
        body, span = block["body"], block.span("body")
        if following and _TABLE_RULE.fullmatch(following["body"]) and "|" in body:
            columns = _cells(body)
        elif columns and "|" in body:
            if not _TABLE_RULE.fullmatch(body):
                yield Sentence(span, _row(columns, _cells(body))[:LONGEST])
        else:
            columns = []
            is_heading = bool(following and not block["marker"] and _HEADING.fullmatch(body))
            is_heading |= bool(block.start() and _FOOTNOTE.match(body))
            for start, stop in sentences(text, *span):
                plain = _plain(text[start:stop])
                leads_in = bool(following) and plain.endswith(":")
                yield Sentence((start, stop), plain.lstrip("# "), is_heading or leads_in)


def _plain(text: str) -> str:
    return " ".join(_MARKUP.sub(lambda found: found["link"] or "", text).split())


def _cells(row: str) -> list[str]:
    return [_plain(cell) for cell in row.strip().strip("|").split("|")]


def _row(columns: list[str], cells: list[str]) -> str:
    """The first cell is its subject, and is empty where the row above has it."""
    others = zip_longest(columns[1:], cells[1:])
    facts = " and ".join(
        f"{column} is {cell}" if column else cell for column, cell in others if cell
    )
    if not facts:
        return cells[0]
    return f"For {cells[0]}, {facts}." if cells[0] else f"{facts}."
