"""A week's gaps."""

import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from monitor.child_process import start_worker
from monitor.errors import StoreUnavailable
from monitor.insights.gaps.evidence import WeekContext, WeekEvidence
from monitor.insights.gaps.results import NearestDocument, WeekGaps
from monitor.insights.gaps.sampling import EARLIER_WEEKS, read_week, week_context
from monitor.store.database import USERS_TEXT
from monitor.store.traffic import gap_requests, passages, rollups
from monitor.text import shorten
from monitor.week_spans import week_span
from monitor.weeks import Week
from monitor.workspace import Workspace

_KEPT_WEEKS, _KEPT_SECONDS = 16, 3_600
_SMALL_GROWTH = 1.02
_LONGEST_TEXT = 160
# Each search reads every passage.
_MOST_SEARCHES = 5


@dataclass(frozen=True)
class _Kept:
    gaps: WeekGaps
    made_at: float
    context: WeekContext
    amounts: tuple[int, ...]

    def stands_for(self, context: WeekContext, amounts: tuple[int, ...], growth: float) -> bool:
        pairs = zip(self.amounts, amounts, strict=True)
        fresh = time.monotonic() - self.made_at < _KEPT_SECONDS and context == self.context
        return fresh and all(then <= now <= then * growth for then, now in pairs)


def weekly_gaps(ws: Workspace, pipeline: str, week: Week, *, roughly: bool = False) -> WeekGaps:
    """Kept in memory until the week changes. `roughly` overlooks up to 2% more traffic."""
    # One at a time: each takes a core and memory, and a second caller may want the same week.
    with ws.db.lease("gaps"):
        # Taken first, so that a deletion while this runs drops the result too.
        kept = ws.db.cached(USERS_TEXT, dict[str, dict[object, _Kept]]).setdefault("gaps", {})
        context = week_context(ws, pipeline, week)
        amounts, known = _amounts(ws, context), kept.pop((pipeline, week), None)
        if not amounts[0]:
            return WeekGaps(pipeline, week, 0, 0, [], [])
        if not (known and known.stands_for(context, amounts, _SMALL_GROWTH if roughly else 1)):
            found = _with_documents(ws, _analysed(lambda: read_week(ws, context)))
            known = _Kept(found, time.monotonic(), context, amounts)
        kept[pipeline, week] = known
        for oldest in list(kept)[:-_KEPT_WEEKS]:
            del kept[oldest]
        return known.gaps


def _amounts(ws: Workspace, context: WeekContext) -> tuple[int, ...]:
    """Counts of all that the result rests on, starting with the week's stored requests."""
    pipeline, span = context.pipeline, context.span
    earliest = week_span(ws, pipeline, context.week.shift(-EARLIER_WEEKS))[0]
    before = rollups.request_count(ws.db, pipeline, earliest, span[0])
    return (*gap_requests.amounts(ws.db, pipeline, span), before, len(context.relevance))


def _analysed(read: Callable[[], WeekEvidence]) -> WeekGaps:
    # Started first, so that it loads while the store is read.
    with start_worker("monitor.insights.gaps.worker") as worker:
        reply = worker.communicate(pickle.dumps(read()))[0]
    if worker.returncode:
        raise StoreUnavailable(
            f"The process that groups questions ended with status {worker.returncode}. "
            "If it was killed, it lacked memory."
        )
    found: WeekGaps = pickle.loads(reply)
    return found


def _with_documents(ws: Workspace, found: WeekGaps) -> WeekGaps:
    """Adds titles and texts. A group that retrieved nothing gets the passages with its words."""
    pipeline, gaps = found.pipeline, found.gaps
    nearest = [gap.documents for gap in gaps]
    for place in [place for place, own in enumerate(nearest) if not own][:_MOST_SEARCHES]:
        words = " ".join(word for word in gaps[place].title.split() if len(word) > 3)
        matching = passages.search(ws.db, words.replace(",", ""), pipeline, 3)
        nearest[place] = [NearestDocument(one.id, one.source, 0) for one in matching]
    known = passages.current(ws.db, (one.doc_id for own in nearest for one in own), pipeline)

    def described(document: NearestDocument) -> NearestDocument:
        if not (passage := known.get(document.doc_id)):
            return document
        text, source = shorten(passage.text or "", _LONGEST_TEXT), document.source or passage.source
        return replace(document, title=passage.title, text=text, source=source)

    pairs = zip(gaps, nearest, strict=True)
    return replace(
        found, gaps=[replace(gap, documents=[*map(described, own)]) for gap, own in pairs]
    )
