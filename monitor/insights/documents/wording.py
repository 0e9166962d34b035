"""The rankings in words, for the terminal, the pages and alerts alike."""

from dataclasses import dataclass

from monitor.insights.documents.evidence import LABELLED_WEEKS
from monitor.insights.documents.model import (
    DocumentRanking,
    Duplicate,
    Duplicates,
    NeverRetrieved,
    RankedDocument,
    WeekDocuments,
)

IN_REPORT = 5
FAILED = {"thumbed_down": "Thumbs down", "irrelevant": "Irrelevant", "missed": "Missed"}


@dataclass(frozen=True)
class DocumentList:
    field: str
    """Of `WeekDocuments`."""
    title: str
    summary: str
    """What it rests on, and what was found or why nothing could be."""
    advice: str


def lists(found: WeekDocuments) -> list[DocumentList]:
    return [
        DocumentList(
            "thumbed_down",
            "Thumbed down",
            _thumbs(found),
            "Check whether they are wrong or out of date.",
        ),
        DocumentList(
            "irrelevant",
            "Retrieved, but irrelevant",
            _labels(found.irrelevant),
            "They match questions that they do not answer. Split, trim or drop them.",
        ),
        DocumentList(
            "missed",
            "Needed, but missed",
            _labels(found.missed),
            "Check that they are in the index, and how they are cut and worded.",
        ),
        DocumentList(
            "duplicated",
            "Duplicated",
            _copies(found.duplicated),
            "Copies push other passages out of the top five. Keep one.",
        ),
        DocumentList(
            "never_retrieved",
            "Never retrieved",
            _unused(found.never_retrieved),
            "Check that they are in the index, or whether anyone needs them.",
        ),
    ]


def coverage(found: WeekDocuments) -> str | None:
    if found.examined >= found.requests:
        return None
    return f"This covers {found.examined:,} of the week's {found.requests:,} requests."


def also_missed(found: WeekDocuments) -> str | None:
    count = found.also_missed.count
    return f"{_some(count, 'document')} missed no more often than by chance" if count else None


def counts(found: WeekDocuments) -> str:
    """Without any name, so that it may leave the daemon."""
    named = {
        "often thumbed down": found.thumbed_down.count,
        "often irrelevant": found.irrelevant.count,
        "often missed": found.missed.count,
        "duplicated": found.duplicated.count,
        "never retrieved": found.never_retrieved.count,
    }
    listed = ", ".join(f"{count:,} {words}" for words, count in named.items() if count)
    if listed:
        return f"Documents: {listed}."
    if found.thumbed_down.basis or found.irrelevant.basis:
        return "No document stands out."
    return "There are no thumbs or labels to rank documents by."


def share(document: RankedDocument) -> str:
    return f"{document.failed:,} of {document.judged:,} ({document.failed / document.judged:.0%})"


def likeness(duplicate: Duplicate) -> str:
    alike = "the same" if duplicate.exact else "nearly the same"
    where = "within it" if duplicate.copies == 1 else f"in {duplicate.copies:,} documents"
    return f"{_some(duplicate.passages, 'passage')} {alike} {where}"


def _thumbs(found: WeekDocuments) -> str:
    ranking = found.thumbed_down
    if found.only_complaints:
        why = "Nearly all thumbs are down, so a request without one counts as up."
        return f"{_stand_out(ranking, 'request')}. {why}"
    return (
        f"{_stand_out(ranking, 'rated request')}."
        if ranking.basis
        else "Unknown: no request was rated."
    )


def _labels(ranking: DocumentRanking) -> str:
    weeks = f"this week and the {LABELLED_WEEKS - 1} before"
    if not ranking.basis:
        return f"Unknown: no request of {weeks} is reviewed."
    return f"{_stand_out(ranking, 'reviewed request')} of {weeks}."


def _copies(copies: Duplicates) -> str:
    if not (copies.basis or copies.count):
        return "Unknown: the text of no retrieved passage is known."
    return f"{_number(copies.count)} found, from a search of {_some(copies.basis, 'request')}."


def _unused(unused: NeverRetrieved) -> str:
    if unused.count is None or unused.corpus is None:
        return unused.note or ""
    found = f"{_number(unused.count)} of {_some(unused.corpus, 'imported document')}, this week."
    return f"{found} {unused.note}" if unused.note else found


def _stand_out(ranking: DocumentRanking, noun: str) -> str:
    verb = "stand" if ranking.count > 1 else "stands"
    return f"{_number(ranking.count)} {verb} out among {_some(ranking.basis, noun)}"


def _number(count: int) -> str:
    return f"{count:,}" if count else "None"


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
