"""A week's documents, as data."""

from dataclasses import dataclass

from monitor.weeks import Week

LISTED = 50
"""The most documents of one ranking. Its `count` is of all."""


@dataclass(frozen=True)
class DocumentName:
    name: str
    """Its source or, where it has none, the passage's id."""
    text: str | None
    """The start of the passage, where it has no source and its text is known."""


@dataclass(frozen=True)
class RankedDocument(DocumentName):
    retrieved: int
    """The week's requests that have it in their final top five."""
    failed: int
    judged: int
    """The requests that could have counted as `failed`."""
    usual: float | None
    """The share that fails elsewhere. None where nothing else was judged."""
    examples: list[int]
    """The `seq` of the latest that failed."""


@dataclass(frozen=True)
class DocumentRanking:
    basis: int
    """The requests that it rests on."""
    count: int
    documents: list[RankedDocument]


@dataclass(frozen=True)
class Duplicate:
    documents: list[str]
    """Up to five of those that hold the same texts. One alone holds them twice."""
    copies: int
    """How many documents hold them."""
    passages: int
    text: str | None
    """The start of one of the passages."""
    exact: bool
    requests: int
    """Those of the `basis` in which copies took more than one of the top five places."""
    examples: list[int]


@dataclass(frozen=True)
class Duplicates:
    basis: int
    """The requests with known texts that were searched: a random share, in a busy week."""
    count: int
    documents: list[Duplicate]


@dataclass(frozen=True)
class UnusedDocument(DocumentName):
    passages: int


@dataclass(frozen=True)
class NeverRetrieved:
    count: int | None
    """None where it cannot be told, and `note` says why."""
    corpus: int | None
    """How many documents were imported."""
    note: str | None
    documents: list[UnusedDocument]


@dataclass(frozen=True)
class WeekDocuments:
    pipeline: str
    week: Week
    requests: int
    examined: int
    """Fewer after retention or `forget`, and in the report of a busy week."""
    only_complaints: bool
    """Nearly all thumbs are down, so a request without one is taken to have gone well."""
    thumbed_down: DocumentRanking
    irrelevant: DocumentRanking
    missed: DocumentRanking
    also_missed: DocumentRanking
    """Named as missed, but no more often than chance explains."""
    duplicated: Duplicates
    never_retrieved: NeverRetrieved
