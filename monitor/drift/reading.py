"""Reads the traffic of several pipelines in one pass, thinned where there is a lot of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.drift.detect.word_match import word_match
from monitor.drift.sample import DAY, DEPTH, TOP, Array, RequestColumns, to_datetime
from monitor.passages.texts import is_near_copy, letters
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
# So few requests apart from the rest are strays, and no stream.
STRAYS = 10
# Texts are compared in full only if they begin or end alike for so many characters.
_EDGE = 16


@dataclass(frozen=True)
class Quarters:
    """A pipeline's quarters of an hour that had traffic."""

    quarter: Array
    requests: Array
    first_at: Array
    last_at: Array

    def up_to(self, now: int) -> "Quarters":
        """Without strays dated in the future, which would make all real traffic look late."""
        past = max(int(np.searchsorted(self.first_at, now + QUARTER)), 1)
        if self.requests[past:].sum() <= STRAYS:
            return self.through(int(self.quarter[past - 1]))
        # A whole stream may be ahead, as when local time is logged as UTC.
        leaps = np.flatnonzero(np.diff(self.quarter[past - 1 :]) > _LONGEST_GAP)
        return self.through(int(self.quarter[past - 1 + leaps[0]])) if len(leaps) else self

    def through(self, quarter: int) -> "Quarters":
        end = max(self.quarter.searchsorted(quarter, side="right"), 1)
        return Quarters(*(column[:end] for column in vars(self).values()))

    def strides(self) -> Array:
        """For each quarter, from the day before it, so that it is known when the quarter starts."""
        running = np.append(0, self.requests.cumsum())
        day_before = (
            running[:-1] - running[self.quarter.searchsorted(self.quarter - QUARTERS_A_DAY)]
        )
        by_volume = np.sqrt(day_before // _SAMPLING_UNIT).astype(np.int64)
        strides: Array = np.maximum(by_volume, 1 + self.requests // _MOST_A_QUARTER)
        return strides

    def to_read(self, after: Position) -> float:
        return float((self.requests / self.strides())[self.last_at > after.time].sum())


def counts(db: Database, since: dict[str, int], now: int) -> dict[str, Quarters]:
    """Each pipeline's, from its own time on."""
    found = {}
    for row in drift_requests.quarters(db, since, to_datetime(min(since.values()))):
        name, columns = row.pop("pipeline"), np.array(list(row.values()))
        found[name] = Quarters(*columns[:, columns[0] * QUARTER >= since[name]]).up_to(now)
    return found


def read(
    db: Database,
    traffic: dict[str, Quarters],
    after: dict[str, Position],
    show: Callable[[float], None],
) -> Iterator[tuple[str, RequestColumns]]:
    """Each pipeline's requests past its position, in order, a bounded number at a time."""
    if not (pipelines := list(traffic)):
        return
    plan, quarters, rows = _whole_plan(traffic, after)
    start = 0
    while start < len(plan):
        last = quarters[min(rows.searchsorted(rows[start] + _ROWS_AT_ONCE), len(plan) - 1)]
        end = int(quarters.searchsorted(last, side="right"))
        some = plan[start:end]
        span = to_datetime(pc.min(some["since"]).as_py()), to_datetime((last + 1) * QUARTER)
        table = drift_requests.sample(db, some, *span, DEPTH, TOP)
        show(rows[start] / rows[-1])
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


def read_texts(db: Database, hashes: Array) -> dict[int, str]:
    return drift_requests.texts(db, pa.array(hashes))


def reach(traffic: dict[str, Quarters], since: dict[str, int], most: int) -> int | None:
    """The quarter of an hour by which `most` requests will have been read; None if never."""
    after = {name: Position(time + QUARTER, 0) for name, time in since.items()}
    _, quarters, rows = _whole_plan(traffic, after)
    return next(iter(quarters[rows >= most].tolist()), None)


def _whole_plan(
    traffic: dict[str, Quarters], after: dict[str, Position]
) -> tuple[pa.Table, Array, Array]:
    """With its quarters in order, and how many requests are read by the end of each."""
    plan = pa.concat_tables(
        _plan(place, name, traffic[name], after[name]) for place, name in enumerate(traffic)
    ).sort_by("quarter")
    rows = (plan["requests"].to_numpy() / plan["stride"].to_numpy()).cumsum()
    return plan, plan["quarter"].to_numpy(), rows


def _plan(place: int, pipeline: str, traffic: Quarters, after: Position) -> pa.Table:
    wanted = traffic.quarter >= after.time // QUARTER
    return pa.table(
        {
            "place": np.full(wanted.sum(), place, np.int16),
            "pipeline": pa.repeat(pipeline, wanted.sum()),
            "quarter": traffic.quarter[wanted],
            "since": np.maximum(traffic.quarter[wanted] * QUARTER, after.time),
            "requests": traffic.requests[wanted],
            "stride": traffic.strides()[wanted].astype(np.uint32),
        }
    )


def _columns(db: Database, table: pa.Table) -> RequestColumns:
    def column(name: str, kind: type) -> Array:
        values: Array = table[name].to_numpy().astype(kind, copy=False)
        return values

    ids = _matrix(table["ids"], np.uint32(0), DEPTH)
    texts = _matrix(table["texts"], np.uint64(0), DEPTH)
    found, copy_rank = column("found", np.float32).copy(), column("copy_rank", np.int8).copy()
    # A result with neither an id nor a text is unknown, and so is the list that holds it.
    unknown = ((ids != 0) | (texts != 0)).sum(axis=1) < np.minimum(found, DEPTH)
    ids[unknown], texts[unknown], found[unknown] = 0, 0, np.nan
    words = np.full(len(table), np.nan, np.float32)
    for row, question, passages in _with_texts(db, table, texts[:, :TOP]):
        words[row] = word_match(question, list(filter(None, passages)))
        copy_rank[row] = copy_rank[row] or _near_copy_rank(passages)
    stages = ("retrieval_latency_ms", "generation_latency_ms", "total_latency_ms")
    sources = _matrix(table["sources"], np.uint32(0), TOP)
    return RequestColumns(
        seq=column("seq", np.int64),
        time=column("time", np.int64),
        stride=column("stride", np.int32),
        query=column("query_hash", np.uint32),
        ids=ids,
        texts=texts if texts.any() else texts[:, :0],
        sources=sources if sources.any() else sources[:, :0],
        found=found,
        scores=_single(_matrix(table["scores"], np.float64("nan"), TOP)),
        words=words,
        copy_rank=copy_rank,
        winner_rank=column("winner_rank", np.int8),
        latency=_single(np.stack([column(stage, np.float64) for stage in stages], axis=1)),
        feedback=column("feedback", np.int8),
        model=column("model", np.uint32),
        segments=_matrix(table["segments"], np.uint32(0)),
    )


def _with_texts(
    db: Database, table: pa.Table, hashes: Array
) -> Iterator[tuple[int, str, list[str]]]:
    """The rows that have texts, with their questions and passages in lower case."""
    with_texts = np.flatnonzero(hashes.any(axis=1))
    for start in range(0, len(with_texts), _TEXT_ROWS_AT_ONCE):
        rows = with_texts[start : start + _TEXT_ROWS_AT_ONCE]
        stored = read_texts(db, np.unique(hashes[rows]))
        texts = {key: text.lower() for key, text in stored.items()}
        questions = table["query"].take(rows).to_pylist()
        for row, question, keys in zip(
            rows.tolist(), questions, hashes[rows].tolist(), strict=True
        ):
            yield row, question, [texts.get(key, "") for key in keys]


def _near_copy_rank(passages: list[str]) -> int:
    for rank, (one, other) in enumerate(pairwise(passages), start=2):
        alike = one[:_EDGE] == other[:_EDGE] or one[-_EDGE:] == other[-_EDGE:]
        if one and alike and is_near_copy(letters(one), letters(other)):
            return rank
    return 0


def _single(values: Array) -> Array:
    """In single precision. Some stores pad with the largest float, which is no measurement."""
    return np.where(np.abs(values) < 1e30, values, np.nan).astype(np.float32)


def _matrix(lists: pa.ChunkedArray, padding: np.generic, width: int = 0) -> Array:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    matrix = np.full((len(lengths), width or lengths.max()), padding)
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = pc.list_flatten(lists).to_numpy()
    return matrix
