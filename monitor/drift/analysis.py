"""Brings the findings up to date with the store, doing only the work that new records call for."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache, partial

from monitor.drift import reading
from monitor.drift.incidents import ledger
from monitor.drift.leases import GENERAL, pipelines_leased
from monitor.drift.model import Finding
from monitor.drift.reading import Quarters
from monitor.drift.reference import SHORTEST_EPOCH
from monitor.drift.sample import DAY, to_datetime, to_time
from monitor.drift.signals import rejects, volume
from monitor.store.state import drift_arrivals, drift_state
from monitor.store.state.drift_state import START, Kept, Position, Progress
from monitor.store.traffic import drift_requests, rollups
from monitor.store.traffic.cursor import complete_through
from monitor.store.traffic.rollups import QUARTER
from monitor.uptime import times_down
from monitor.workspace import Workspace

# Each holds a detector in memory, unless it is too small to have one.
_PIPELINES_AT_ONCE, _SMALL_AT_ONCE = 50, 500
_MOST_A_ROUND = 300_000
_PROMPT = timedelta(minutes=15)
# The daemon goes back over more requests than this no more than once an hour.
_CHEAP_REWIND, _REWIND_EVERY = 200_000, timedelta(hours=1)
_VOLUME = "volume"


def analyse(ws: Workspace, now: datetime, *, in_rounds: bool = False) -> list[str]:
    """A round is this replica's share of the work, less what another is doing.

    Returns the pipelines that it took on.
    """
    db, own = ws.db, ws.membership
    if own.leads or not in_rounds:
        with db.lease(GENERAL):
            _note_arrivals(ws, now)
            rejects.review(ws, now)
    is_stale = drift_arrivals.pipelines(db)
    names = [name for name in (own.share_of(is_stale) if in_rounds else is_stale) if is_stale[name]]
    analysed: list[str] = []
    for some in _groups(ws, names):

        def show(share: float, before: int = len(analysed), size: int = len(some)) -> None:
            ws.show_progress(int(100 * (before + share * size)), 100 * len(names))

        with pipelines_leased(db, some, wait=not in_rounds) as taken:
            if stale := taken and _take_arrivals(ws, taken):
                _refresh(ws, stale, now, in_rounds, show)
            analysed += taken
    return analysed


def note_silence(ws: Workspace, now: datetime) -> None:
    """Counts the time up to `now` against the live pipelines that have sent nothing lately."""
    settled = to_time(now - timedelta(minutes=2)) // QUARTER * QUARTER

    def quiet() -> dict[str, Progress]:
        return {
            name: one
            for name, one in drift_state.progress(ws.db).items()
            if one.live
            and not one.unread
            and max(_time(one.analysed_through), _time(one.silent_through)) < settled
        }

    if not (found := quiet()):
        return
    names = [n for n in ws.membership.share_of(drift_arrivals.pipelines(ws.db)) if n in found]
    for some in _groups(ws, names):
        with pipelines_leased(ws.db, some, wait=False) as taken:
            if silent := list(filter(None, map(quiet().get, taken))):
                _count_silence(ws, silent, settled, now)


def _groups(ws: Workspace, names: Sequence[str]) -> Iterator[list[str]]:
    """The pipelines that are analysed together."""
    traffic = rollups.pipelines(ws.db) if len(names) > _PIPELINES_AT_ONCE else []
    small = {one.name for one in traffic if one.requests < SHORTEST_EPOCH}
    for is_small, most in ((False, _PIPELINES_AT_ONCE), (True, _SMALL_AT_ONCE)):
        alike = [name for name in names if (name in small) == is_small]
        yield from (alike[start : start + most] for start in range(0, len(alike), most))


def _count_silence(ws: Workspace, silent: Sequence[Progress], settled: int, now: datetime) -> None:
    since = {one.pipeline: _time(one.analysed_through) - volume.HISTORY for one in silent}
    traffic = reading.counts(
        ws.db, {n: at - volume.HISTORY for n, at in since.items()}, to_time(now)
    )
    for one in silent:
        one.silent_through = to_datetime(settled)
        one.live = settled - _time(one.analysed_through) < volume.HISTORY
    _record_stops(ws, silent, drift_state.kept(ws.db, list(since), ""), traffic, since, now)
    drift_state.save_progress(ws.db, silent)


def _note_arrivals(ws: Workspace, now: datetime) -> None:
    """Notes each pipeline's earliest request that is new or newly rated."""
    marks = drift_state.marks(ws.db)
    last = complete_through(ws.db, now, after=marks["requests"])
    last_feedback = drift_requests.last_feedback(ws.db)
    if (last, last_feedback) == (marks["requests"], marks["feedback"]):
        return
    rows = drift_requests.arrivals(ws.db, marks["requests"], last, now + timedelta(days=1))
    if last_feedback > marks["feedback"]:
        known = {*drift_arrivals.pipelines(ws.db), *(row["pipeline"] for row in rows)}
        rows += [
            {"pipeline": name, "earliest": time, "newest": None, "received_at": None}
            for name, time in drift_requests.rated_late(ws.db, marks["feedback"]).items()
            if name in known
        ]
    with ws.db.transaction():
        drift_arrivals.add(ws.db, rows)
        drift_state.set_marks(ws.db, last, last_feedback)


def _take_arrivals(ws: Workspace, names: Sequence[str]) -> list[Progress]:
    """Marks each pipeline as stale from its earliest arrival. Returns those that are stale."""
    with ws.db.transaction():
        stored = drift_state.progress(ws.db)
        progress = {name: stored.get(name, Progress(name)) for name in names}
        arrivals = drift_arrivals.take(ws.db, names)
        for row in arrivals:
            one = progress[row["pipeline"]]
            if row["newest"] and _time(row["newest"]) >= _time(one.analysed_through):
                one.live = row["received_at"] - row["newest"] < _PROMPT
            one.stale_from = min(row["earliest"], one.stale_from or row["earliest"])
            one.unread = True
        if arrivals:
            drift_state.save_progress(ws.db, list(progress.values()))
    return [one for one in progress.values() if one.stale_from]


def _refresh(
    ws: Workspace,
    stale: Sequence[Progress],
    now: datetime,
    in_rounds: bool,
    show: Callable[[float], None],
) -> None:
    """`show` is told what share of their requests has been read."""
    # Imported here, so that a daemon with nothing to analyse does not hold SciPy.
    from monitor.drift.run import DetectorRun, checkpoint_format
    from monitor.drift.scan_workers import scan_shared_out

    form = checkpoint_format(ws)
    kept = drift_state.kept(ws.db, [one.pipeline for one in stale], form)

    @cache
    def tally(since: datetime) -> tuple[Counter[str], Counter[str]]:
        counted = drift_requests.counted_since(ws.db, kept, since)
        return counted, drift_requests.stored_since(ws.db, kept, since)

    starts = {
        one.pipeline: _choose_start(one, kept[one.pipeline].checkpoints, tally, now, in_rounds)
        for one in stale
    }
    due = [one for one in stale if one.unread or not one.stale_from]
    if not due:
        return
    since = {one.pipeline: starts[one.pipeline].time for one in due}
    learnt_from = {name: time - volume.HISTORY - DAY for name, time in since.items()}
    traffic = reading.counts(ws.db, learnt_from, to_time(now))
    done = {one.pipeline: _time(one.analysed_through) for one in due}
    reach = reading.reach(traffic, done, _MOST_A_ROUND) if in_rounds else None
    for one in due:
        traffic[one.pipeline] = _take_on(one, traffic[one.pipeline], reach)
    runs = {name: DetectorRun(ws, name, kept[name], starts[name], form) for name in since}
    # A pipeline that cannot fill its first epoch has nothing to be judged by.
    judged = {
        n: one for n, one in traffic.items() if since[n] or one.requests.sum() >= SHORTEST_EPOCH
    }
    scanned = scan_shared_out(
        {name: run.load() for name, run in runs.items()},
        {name: one.to_read(starts[name]) for name, one in judged.items()},
        reading.read(ws.db, judged, starts, show),
        partial(reading.read_texts, ws.db),
    )
    found = drift_requests.names(ws.db, set().union(*(one.witnesses for one in scanned.values())))
    for name, run in runs.items():
        run.save(scanned[name], found)
    _record_stops(ws, due, kept, traffic, since, now)
    # After a crash before this, the next run does the same work again.
    drift_state.save_progress(ws.db, due)


def _take_on(progress: Progress, traffic: Quarters, reach: int | None) -> Quarters:
    """The traffic for this run. Stopping short of an earlier one would drop its incidents."""
    earlier = max(_time(progress.analysed_through) // QUARTER, reach or 0)
    taken = traffic if reach is None else traffic.through(earlier)
    progress.analysed_through = to_datetime(taken.last_at[-1])
    progress.unread = len(taken.quarter) < len(traffic.quarter)
    if progress.unread:
        progress.stale_from = progress.stale_from or to_datetime(taken.last_at[-1] + 1)
    return taken


def _choose_start(
    progress: Progress,
    saved: list[Position],
    tally: Callable[[datetime], tuple[Counter[str], Counter[str]]],
    now: datetime,
    in_rounds: bool,
) -> Position:
    """The newest checkpoint before all that changed. If that is put off, `stale_from` stays.

    `tally` gives the pipelines' requests since a time: those ever counted, and those still stored.
    """
    stale_from, progress.stale_from = progress.stale_from, None
    if saved and saved[0].time < _time(stale_from):
        return saved[0]
    if progress.analysed_through is None:
        return START
    wanted = next((at for at in saved if at.time < _time(stale_from)), START)
    for start in [wanted, *(at for at in saved[::-1] if at > wanted)]:
        whole = to_datetime((start.time // QUARTER + 1) * QUARTER)
        count, stored = (counts[progress.pipeline] for counts in tally(whole))
        recently = progress.rewound_at and now < progress.rewound_at + _REWIND_EVERY
        if saved and in_rounds and recently and count > _CHEAP_REWIND and start not in saved[:2]:
            progress.stale_from = stale_from
        # Where retention has removed requests, what was found in them could not be found again.
        elif stored >= count:
            if count > _CHEAP_REWIND and start not in saved[:2]:
                progress.rewound_at = now
            return start
    # With nothing to go back to, it starts afresh after the last request that it saw.
    return saved[0] if saved else Position(_time(progress.analysed_through) + 1, 0)


def _record_stops(
    ws: Workspace,
    pipelines: Sequence[Progress],
    kept: dict[str, Kept],
    traffic: dict[str, Quarters],
    since: dict[str, int],
    now: datetime,
) -> None:
    """Replaces each one's stops detected after `since`, and ends earlier ones that are over."""
    zone, down = ws.settings.schedule.timezone, times_down(ws.db, to_datetime(0), now, now)
    for one in pipelines:
        name, cutoff = one.pipeline, to_datetime(since[one.pipeline])
        derived = volume.stops(traffic[name], _time(one.silent_through), zone, down)
        found = {
            key: stop
            for key, stop in derived.items()
            if stop.detected_at > cutoff and _is_outage(ws, name, stop, traffic[name])
        }
        stored = ledger.found_by(_VOLUME, kept[name].findings)
        for key, stop in stored.items():
            if stop.detected_at <= cutoff:
                resumed = derived[key].ended_at if key in derived else cutoff
                found[key] = stop.model_copy(update={"ended_at": stop.ended_at or resumed})
        if found != stored:
            ledger.record(ws, name, _VOLUME, found)


def _is_outage(ws: Workspace, pipeline: str, stop: Finding, traffic: Quarters) -> bool:
    """Where a backfill ends, with nothing after it or with live traffic, nothing has stopped."""

    def is_live(until: datetime) -> bool:
        last = traffic.first_at.searchsorted(to_time(until), side="right") - 1
        delay = drift_requests.delay(ws.db, pipeline, to_datetime(traffic.first_at[last]), until)
        return delay is not None and delay < _PROMPT

    later = traffic.requests[traffic.first_at > to_time(stop.began_at)].sum()
    return is_live(stop.began_at) or (
        later > reading.STRAYS and not is_live(stop.ended_at or stop.detected_at)
    )


def _time(moment: datetime | None) -> int:
    return to_time(moment) if moment else 0
