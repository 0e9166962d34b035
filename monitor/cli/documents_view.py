"""A week's documents for a terminal."""

from collections.abc import Iterator
from dataclasses import replace

from monitor.insights.documents import wording
from monitor.insights.documents.model import DocumentName, WeekDocuments
from monitor.sections import Section, show
from monitor.text import shorten

_LISTED = 10
_NAME_LENGTH = 100


def say_documents(found: WeekDocuments) -> None:
    title = f"{found.pipeline}, {found.week}: the documents of {found.requests:,} requests"
    show([Section(title, [*filter(None, [wording.coverage(found)])]), *_sections(found, _LISTED)])


def in_report(found: WeekDocuments) -> Iterator[Section]:
    """Only the rankings that list any."""
    if found.examined or found.irrelevant.basis:
        lines = [wording.counts(found), wording.coverage(found), "`ragmon documents` says more."]
        yield Section("Which documents to fix", [" ".join(filter(None, lines))])
    for section in _sections(found, wording.IN_REPORT):
        if section.rows:
            yield replace(section, title=f"Documents: {section.title.lower()}")


def _sections(found: WeekDocuments, most: int) -> Iterator[Section]:
    for each in wording.lists(found):
        headers, rows = _table(found, each.field)
        lines = [f"{each.summary} {each.advice}" if rows else each.summary]
        if len(rows) > most:
            lines.append(f"--json and the page list up to {len(rows)}.")
        if each.field == "missed" and (others := wording.also_missed(found)):
            lines.append(f"--json and the page also list {others}.")
        yield Section(each.title, lines, headers, rows[:most])


def _table(found: WeekDocuments, field: str) -> tuple[list[str], list[list[str]]]:
    if field == "duplicated":
        return ["Documents", "Alike", "Requests crowded"], [
            [shorten(", ".join(d.documents), _NAME_LENGTH), wording.likeness(d), f"{d.requests:,}"]
            for d in found.duplicated.documents
        ]
    if field == "never_retrieved":
        unused = found.never_retrieved.documents
        return ["Document", "Passages"], [[_name(d), f"{d.passages:,}"] for d in unused]
    return ["Document", wording.FAILED[field], "Elsewhere", "Retrieved"], [
        [
            _name(d),
            wording.share(d),
            "" if d.usual is None else f"{d.usual:.0%}",
            f"{d.retrieved:,}",
        ]
        for d in getattr(found, field).documents
    ]


def _name(document: DocumentName) -> str:
    return shorten(": ".join(filter(None, (document.name, document.text))), _NAME_LENGTH)
