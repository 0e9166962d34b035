"""What ragmon can and cannot see in each pipeline, and what to log so that it can."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from monitor.config.settings import Settings
from monitor.scheduling import Job
from monitor.store.traffic import browsing, contents, senders
from monitor.store.traffic.browsing import Activity
from monitor.store.traffic.contents import Contents
from monitor.store.traffic.senders import ServiceSpans
from monitor.text import printable, shorten
from monitor.workspace import Workspace

# Of requests with unknown results. Fewer are odd records, and no way of logging.
_WORTH_SAYING = 0.05
_AT_ONCE = 100
# Through a quiet night, a service still sends the spans of its health checks.
_LONGEST_LULL = timedelta(days=1)
_SERVICES_NAMED, _LONGEST_NAME = 3, 60


@dataclass(frozen=True)
class BlindSpot:
    name: str
    title: str
    detail: str
    """What it costs, and what to log."""
    serious: bool = False


@dataclass(frozen=True)
class Visibility:
    sees: list[str]
    cannot_see: list[BlindSpot]
    blind: bool
    """Whether there is nothing to compare, so that a fault would go unnoticed."""

    @property
    def sentence(self) -> str:
        *others, last = self.sees
        listed = f"{', '.join(others)} and {last}" if others else f"only {last}"
        return f"Sees {listed}{', and so cannot tell whether retrieval is healthy' * self.blind}."


@dataclass(frozen=True)
class NoRetrieval:
    """The services whose spans arrive, though none is a retrieval."""

    TITLE = "Spans arrive, but none is a retrieval"

    services: list[ServiceSpans]
    is_all_there_is: bool
    """Whether no requests come from anywhere else either."""

    @property
    def lines(self) -> list[str]:
        named = [_what_it_sent(one) for one in self.services[:_SERVICES_NAMED]]
        return [
            *named,
            *["So do other services."] * (len(self.services) > len(named)),
            "Instrument the retriever, or mark its span as one: docs/opentelemetry.md says how.",
        ]

    def of(self, pipeline: str) -> "NoRetrieval":
        return replace(self, services=[one for one in self.services if one.service == pipeline])


def no_retrieval(ws: Workspace, pipelines: Sequence[Activity], now: datetime) -> NoRetrieval:
    active = {one.name for one in pipelines if one.last_at and now - one.last_at < _LONGEST_LULL}
    found = senders.without_retrievals(ws.db)
    services = [one for one in found if one.calls_models or one.service not in active]
    return NoRetrieval(services, is_all_there_is=bool(services) and not active)


def visibilities(
    ws: Workspace, pipelines: Sequence[Activity], now: datetime, most_counted: int | None = None
) -> dict[str, Visibility]:
    """Past `most_counted` pipelines with new requests, the daemon's last count serves, if any."""
    known = contents.stored(ws.db)
    outdated = _outdated(pipelines, known)[:most_counted]
    for start in range(0, len(outdated), _AT_ONCE):
        counted = contents.count(ws.db, outdated[start : start + _AT_ONCE], now)
        known |= {one.pipeline: one for one in counted}
    return {one.name: _visibility(known[one.name]) for one in pipelines if one.name in known}


def jobs(settings: Settings) -> list[Job]:
    return [Job("visibility", _count_again, every_seconds=60)]


def _what_it_sent(one: ServiceSpans) -> str:
    def short(name: str) -> str:
        return printable(shorten(name, _LONGEST_NAME)) or "no name"

    listed = [f"{short(name)} ({spans:,})" for name, spans in one.names.items()]
    listed += ["others"] * (sum(one.names.values()) < one.spans)
    sent = f"{one.spans:,} span{'s' * (one.spans > 1)}"
    return f"{short(one.service)} sent {sent}: {', '.join(listed)}."


def _count_again(ws: Workspace, now: datetime) -> None:
    if outdated := _outdated(browsing.activity(ws.db, now), contents.stored(ws.db)):
        contents.save(ws.db, contents.count(ws.db, outdated[:_AT_ONCE], now))


def _outdated(pipelines: Sequence[Activity], known: dict[str, Contents]) -> list[Activity]:
    """Those never counted come first, and then those counted longest ago."""
    changed = [p for p in pipelines if p.name not in known or known[p.name].requests != p.requests]
    return sorted(
        changed, key=lambda p: known[p.name].counted_at.timestamp() if p.name in known else 0
    )


def _visibility(counts: Contents) -> Visibility:
    most = counts.sampled / 2
    hidden = counts.unknown > most
    has = {
        "questions": counts.with_query >= most,
        "ids": not (hidden or counts.ids_churn),
        "scores": counts.with_scores >= most,
        "texts": counts.with_texts >= most,
        "sources": counts.with_sources >= most,
    }
    if not counts.sampled:
        return Visibility(["requests that found nothing"], [], blind=False)
    blind = not (has["ids"] or has["scores"] or has["texts"])
    sees = [name for name, seen in has.items() if seen] or ["that requests are made"]
    return Visibility(sees, list(_blind_spots(counts, has)), blind)


def _blind_spots(counts: Contents, has: dict[str, bool]) -> Iterator[BlindSpot]:
    if counts.unknown >= _WORTH_SAYING * counts.sampled:
        yield BlindSpot(
            "unknown_results",
            f"Results are hidden or unknown in {counts.unknown / counts.sampled:.0%} of requests",
            "Those are not reviewed or scored. Log retrieved_doc_ids or retrieved_texts. In "
            "traces, turn on content capture, give documents ids, and raise the SDK's limits.",
            serious=True,
        )
    if counts.ids_churn:
        yield BlindSpot(
            "changing_ids",
            "Ids keep changing, with no text to follow",
            "Lost passages go unnoticed, and labels do not last. Log retrieved_texts, or give "
            "chunks ids that survive re-indexing.",
            serious=True,
        )
    absent = {
        "scores": "A worse embedder is harder to notice. Log retrieval_scores, or in traces put "
        "a score in each document's metadata.",
        "texts": "Passages cannot be followed across a re-index. Log retrieved_texts.",
        "questions": "Nothing can be reviewed, or matched to its passages. Log query.",
        "sources": "Incidents cannot name documents. Log retrieved_sources, or in traces put "
        "a source in each document's metadata.",
    }
    for name, detail in absent.items():
        if not has[name]:
            yield BlindSpot(f"no_{name}", f"No {name}", detail)
