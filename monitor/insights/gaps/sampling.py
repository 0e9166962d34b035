"""Reads a week's evidence. A large week gives a weighted sample that favours the rare kinds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.insights.gaps.evidence import (
    MATCHED_PASSAGES,
    MATCHED_REQUESTS,
    SIGNS,
    WeekContext,
    WeekEvidence,
)
from monitor.pipelines import readings
from monitor.quality.diagnosis import TOP
from monitor.store.state import review_extras
from monitor.store.state.reviewed import reviewed_requests
from monitor.store.traffic import drift_requests, gap_requests
from monitor.store.traffic.traffic_grades import local_scores
from monitor.week_spans import week_span
from monitor.weeks import Week
from monitor.workspace import Workspace

MOST_GROUPED = 15_000
EARLIER_WEEKS = 4
_MOST_OF_AN_EARLIER_WEEK = 2_500


def week_context(ws: Workspace, pipeline: str, week: Week) -> WeekContext:
    start, end = week_span(ws, pipeline, week)
    scores = readings(ws, end, pipeline).items()
    graded = local_scores(ws.db, pipeline, start, end).select(["seq", "passage_relevance"])
    # An extra request joins whichever queue was the newest.
    queues = sorted({week, *(one.week for one in review_extras.queues(ws.db, pipeline))})
    return WeekContext(
        pipeline,
        week,
        (start, end),
        {model or "": one.kind for (_, model), one in scores if one.kind in SIGNS},
        {
            one.request.seq: one.relevant.isdisjoint(one.final_doc_ids[:TOP])
            for queue in queues
            for one in reviewed_requests(ws.db, pipeline, queue, extras=True)
            if start <= one.request.timestamp < end
        },
        dict(zip(*graded.drop_null().to_pydict().values(), strict=True)),
    )


def read_week(ws: Workspace, context: WeekContext) -> WeekEvidence:
    db, pipeline, week, span = ws.db, context.pipeline, context.week, context.span
    kinds, misses, relevance = context.score_kinds, context.misses, context.relevance
    signs = {model: SIGNS[kind] for model, kind in kinds.items()}
    marked = pa.array([*misses, *relevance], pa.int64())
    drawn = _draw(gap_requests.strata(db, pipeline, span, signs, marked, MOST_GROUPED))
    details = gap_requests.details(db, pipeline, span, drawn["seq"])
    requests = _joined(drawn, details)
    seqs = requests["seq"].to_pylist()
    requests = requests.append_column("missed", pa.array(map(misses.get, seqs), pa.bool_()))
    requests = requests.append_column("relevance", pa.array(map(relevance.get, seqs), pa.float64()))

    ids, logged = (
        pc.unique(pc.list_flatten(pc.list_slice(column[:MATCHED_REQUESTS], 0, MATCHED_PASSAGES)))
        for column in (requests["ids"], requests["text_hashes"])
    )
    current = gap_requests.current_hashes(db, pipeline, ids) if logged.null_count else {}
    hashes = pa.array([*logged.to_pylist(), *current.values()], pa.uint64())
    earlier = [
        gap_requests.questions(
            db, pipeline, week_span(ws, pipeline, week.shift(back)), _MOST_OF_AN_EARLIER_WEEK
        )
        for back in range(-EARLIER_WEEKS, 0)
    ]
    return WeekEvidence(context, requests, drift_requests.texts(db, hashes), current, earlier)


def _draw(strata: pa.Table) -> pa.Table:
    """Shares the sample out by the square root of each stratum's size."""
    counts = strata["requests"].to_numpy()
    taken, room, claims = counts.copy(), MOST_GROUPED, np.sqrt(counts)
    if counts.sum() > room:
        for place in np.argsort(counts, kind="stable"):
            taken[place] = min(counts[place], np.ceil(room * claims[place] / claims.sum()))
            room, claims[place] = room - taken[place], 0
    stratum = np.repeat(np.arange(len(taken)), taken)
    rank = np.arange(len(stratum)) - (np.cumsum(taken) - taken)[stratum]
    lengths = pc.list_value_length(strata["seqs"]).to_numpy()
    seqs = pc.list_flatten(strata["seqs"]).take((np.cumsum(lengths) - lengths)[stratum] + rank)
    drawn = strata.select(["empty", "refused", "feedback"]).take(stratum).append_column("seq", seqs)
    drawn = drawn.append_column("weight", pa.array((counts / taken)[stratum]))
    return drawn.take(np.argsort((rank + 0.5) / taken[stratum], kind="stable"))


def _joined(drawn: pa.Table, details: pa.Table) -> pa.Table:
    """In the order drawn, without any that were deleted in between."""
    places = pc.index_in(drawn["seq"], details["seq"].combine_chunks())
    joined = details.take(places.drop_null())
    for name in ("empty", "refused", "feedback", "weight"):
        joined = joined.append_column(name, drawn[name].filter(places.is_valid()))
    return joined
