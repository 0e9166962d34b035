"""Plays the weeks up to now: healthy ones, a failed re-index, and a review left half done."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from monitor.alerts.events import firing
from monitor.demo import reviewers
from monitor.demo.traffic import LOST_SECTIONS, PIPELINE, Record, Traffic
from monitor.drift import operations as drift
from monitor.ingest.batching import build_batch
from monitor.ingest.loading import store_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.replay.known_answers import watch_known_answers
from monitor.review.history import WeekResult
from monitor.review.sampling import draw_sample
from monitor.store.traffic import passages
from monitor.weeks import Week
from monitor.workspace import Workspace

HEALTHY_WEEKS = 6
_PER_HOUR = 40
_REVIEWED_OF_LAST_WEEK = 30
_MONDAY_MORNING = timedelta(hours=9)
_REINDEXED_AFTER = timedelta(hours=11)
_WATCHED_EVERY = timedelta(hours=1)


def send(ws: Workspace, records: Iterable[Record], now: datetime) -> None:
    data = [json.dumps(record).encode() for record in records]
    payloads = Payloads("http", data, lambda number: f"simulated request {number + 1}")
    store_batch(ws, build_batch(payloads, RecordParser(ws.settings), now))


class Story:
    def __init__(self, now: datetime) -> None:
        self.traffic = Traffic()
        self.open_week = Week.containing(now, UTC).shift(-1)
        self.broken_week = self.open_week.shift(-1)
        self._first_week = self.broken_week.shift(-HEALTHY_WEEKS)
        self._clock, self._now = self._first_week.start(UTC), now

    def play(self, ws: Workspace) -> Iterator[str]:
        """Yields a line on each step as it is done."""
        articles = self.traffic.corpus.articles
        passages.put(ws.db, articles, self._clock)
        yield f"Indexed {len(articles)} help-centre articles. Users and reviewers are simulated."
        for number in range(HEALTHY_WEEKS):
            yield self._review(ws, self._first_week.shift(number))

        self._run_until(ws, self.broken_week.start(UTC) + _REINDEXED_AFTER)
        self.traffic.break_index()
        yield (
            f"{self._clock:%a %d %b %H:%M} UTC: a re-index fails and loses "
            f"{len(articles) - len(self.traffic.retriever.articles)} articles "
            f"({', '.join(LOST_SECTIONS)}). Nobody tells ragmon."
        )
        while self._clock < self.broken_week.end(UTC) and not self._incident_is_firing(ws):
            self._run_until(ws, self._clock + _WATCHED_EVERY)
            drift.watch(ws, self._clock, listening=False)
        yield self._review(ws, self.broken_week)

        self.traffic.announce_feature()
        self._run_until(ws, self._now)
        drawn = draw_sample(ws, PIPELINE, self.open_week, self._now)
        answers = self.traffic.answers
        begun = reviewers.begin_week(ws, self.open_week, answers, _REVIEWED_OF_LAST_WEEK, self._now)
        watch_known_answers(ws)
        drift.watch(ws, self._now, listening=False)
        yield _line(drawn.requests, begun)

    def _review(self, ws: Workspace, week: Week) -> str:
        self._run_until(ws, week.end(UTC) + _MONDAY_MORNING)
        drawn = draw_sample(ws, PIPELINE, week, self._clock)
        return _line(
            drawn.requests, reviewers.review_week(ws, week, self.traffic.answers, self._clock)
        )

    def _run_until(self, ws: Workspace, end: datetime) -> None:
        send(ws, self.traffic.between(self._clock, end, _PER_HOUR), end)
        self._clock = end

    def _incident_is_firing(self, ws: Workspace) -> bool:
        return any(alert.key.startswith("incident/") for alert in firing(ws))


def _line(requests: int, result: WeekResult) -> str:
    recall = f"recall@5 {result.recall.value:.2f}" if result.recall else ""
    reviewed = f"{result.reviewed} of {result.sampled} reviewed"
    return f"  {result.week}  {requests:,} requests  {reviewed:>19}  {recall:13}  {result.verdict}"
