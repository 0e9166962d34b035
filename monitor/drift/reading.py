"""Reads the traffic of several pipelines in one pass, thinned where there is a lot of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.drift import wording
from monitor.drift.sample import DAY, DEPTH, TOP, Array, Sample, to_datetime
from monitor.drift.word_match import word_match
from monitor.store.database import Database
from monitor.store.state.drift_state import Position
from monitor.store.traffic import drift_requests
from monitor.store.traffic.rollups import QUARTER

QUARTERS_A_DAY = DAY // QUARTER
# Of n requests a day, one in sqrt(n / this) is read: all up to 6,000, and 1 in 25 of a million.
_SAMPLING_UNIT = 1_500
_MOST_A_QUARTER = 100_000
_ROWS_AT_ONCE, _TEXT_ROWS_AT_ONCE = 100_000, 10_000
_LONGEST_GAP = 2 * QUARTERS_A_DAY


@dataclass(frozen=True)
class Counts:
    """A pipeline's quarters of an hour that had traffic."""

    quarter: Array
    requests: Array
    first_at: Array
    last_at: Array

    def up_to(self, now: int) -> "Counts":
        """Without strays dated in the future, which would make all real traffic look late."""
        past = max(int(np.searchsorted(self.first_at, now + DAY)), 1)
        leaps = np.flatnonzero(np.diff(self.quarter[past - 1 :]) > _LONGEST_GAP)
        return self.through(int(self.quarter[past - 1 + leaps[0]])) if len(leaps) else self

    def through(self, quarter: int) -> "Counts":
        end = max(self.quarter.searchsorted(quarter, side="right"), 1)
        return Counts(*(column[:end] for column in vars(self).values()))

    def strides(self) -> Array:
        """For each quarter, from the day before it, so that it is known when the quarter starts."""
        running = np.append(0, self.requests.cumsum())
        day_before = (
            running[:-1] - running[self.quarter.searchsorted(self.quarter - QUARTERS_A_DAY)]
        )
        by_volume = np.sqrt(day_before // _SAMPLING_UNIT).astype(np.int64)
        strides: Array = np.maximum(by_volume, 1 + self.requests // _MOST_A_QUARTER)
        return strides


def counts(db: Database, pipelines: Sequence[str], since: int, now: int) -> dict[str, Counts]:
    return {
        row.pop("pipeline"): Counts(*map(np.array, row.values())).up_to(now)
        for row in drift_requests.quarters(db, pipelines, to_datetime(since))
    }


def read(
    db: Database, traffic: dict[str, Counts], after: dict[str, Position]
) -> Iterator[tuple[str, Sample]]:
    """Each pipeline's requests past its position, in order, a bounded number at a time."""
    pipelines = list(traffic)
    plan, quarters, rows = _whole_plan(traffic, after)
    start = 0
    while start < len(plan):
        last = quarters[min(rows.searchsorted(rows[start] + _ROWS_AT_ONCE), len(plan) - 1)]
        end = int(quarters.searchsorted(last, side="right"))
        span = to_datetime(quarters[start] * QUARTER), to_datetime((last + 1) * QUARTER)
        table = drift_requests.sample(db, plan[start:end], *span, DEPTH, TOP)
        start = end
        if not len(table):
            continue
        places, requests = table["place"].to_numpy(), _columns(db, table)
        order = np.lexsort((requests.seq, requests.time, places))
        for rows_of_one in np.split(order, np.flatnonzero(np.diff(places[order])) + 1):
            name = pipelines[places[rows_of_one[0]]]
            time, seq, done = requests.time[rows_of_one], requests.seq[rows_of_one], after[name]
            new = (time > done.time) | ((time == done.time) & (seq > done.seq))
            yield name, requests[rows_of_one[new]]


def reach(traffic: dict[str, Counts], since: dict[str, int], most: int) -> int | None:
    """The quarter of an hour by which `most` requests will have been read; None if never."""
    after = {name: Position(time + QUARTER, 0) for name, time in since.items()}
    _, quarters, rows = _whole_plan(traffic, after)
    return next(iter(quarters[rows >= most].tolist()), None)


def _whole_plan(
    traffic: dict[str, Counts], after: dict[str, Position]
) -> tuple[pa.Table, Array, Array]:
    """With its quarters in order, and how many requests are read by the end of each."""
    plan = pa.concat_tables(
        _plan(place, name, traffic[name], after[name]) for place, name in enumerate(traffic)
    ).sort_by("quarter")
    rows = (plan["requests"].to_numpy() / plan["stride"].to_numpy()).cumsum()
    return plan, plan["quarter"].to_numpy(), rows


def _plan(place: int, pipeline: str, traffic: Counts, after: Position) -> pa.Table:
    wanted = traffic.quarter >= after.time // QUARTER
    return pa.table(
        {
            "place": np.full(wanted.sum(), place, np.int16),
            "pipeline": pa.repeat(pipeline, wanted.sum()),
            "quarter": traffic.quarter[wanted],
            "requests": traffic.requests[wanted],
            "stride": traffic.strides()[wanted].astype(np.uint32),
        }
    )


def _columns(db: Database, table: pa.Table) -> Sample:
    def column(name: str, kind: type) -> Array:
        values: Array = table[name].to_numpy().astype(kind, copy=False)
        return values

    docs = _matrix(table["docs"], np.uint32(0), DEPTH)
    copy_rank = column("copy_rank", np.intp)
    texts = table["query"].cast(pa.large_string()).combine_chunks()
    _, offsets, letters = texts.buffers()
    stages = ("retrieval_latency_ms", "generation_latency_ms", "total_latency_ms")
    segments = _matrix(table["segments"], np.uint32(0))
    return Sample(
        seq=column("seq", np.int64),
        time=column("time", np.int64),
        stride=column("stride", np.int32),
        query=column("query_hash", np.uint32),
        wording=wording.sketches(
            np.frombuffer(letters, np.uint8), np.frombuffer(offsets, np.int64, len(texts) + 1)
        ),
        docs=docs,
        sources=_matrix(table["sources"], np.uint32(0), TOP),
        words=_word_matches(db, table),
        found=column("found", np.int16),
        scores=_single(_matrix(table["scores"], np.float64("nan"), TOP)),
        copies=docs[np.arange(len(docs)), copy_rank - 1] * (copy_rank > 0),
        winner=column("winner", np.uint32),
        latency=_single(np.stack([column(stage, np.float64) for stage in stages], axis=1)),
        feedback=column("feedback", np.int8),
        model=column("model", np.uint32),
        segments=segments[:, segments.any(axis=0)],
    )


def _word_matches(db: Database, table: pa.Table) -> Array:
    matches = np.full(len(table), np.nan, np.float32)
    hashes = _matrix(table["texts"], np.uint64(0), TOP)
    with_texts = np.flatnonzero(hashes.any(axis=1))
    for start in range(0, len(with_texts), _TEXT_ROWS_AT_ONCE):
        rows = with_texts[start : start + _TEXT_ROWS_AT_ONCE]
        stored = drift_requests.texts(db, pa.array(np.unique(hashes[rows])))
        texts = {key: text.lower() for key, text in stored.items()}
        asked = zip(table["query"].take(rows).to_pylist(), hashes[rows].tolist(), strict=True)
        matches[rows] = [
            word_match(question, [texts[key] for key in keys if key in texts])
            for question, keys in asked
        ]
    return matches


def _single(values: Array) -> Array:
    """In single precision. Some stores pad with the largest float, which is no measurement."""
    return np.where(np.abs(values) < 1e30, values, np.nan).astype(np.float32)


def _matrix(lists: pa.ChunkedArray, padding: np.generic, width: int = 0) -> Array:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    matrix = np.full((len(lengths), width or lengths.max()), padding)
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = pc.list_flatten(lists).to_numpy()
    return matrix
