"""What `ragmon check` and `ragmon status` print."""

from datetime import datetime, timedelta

from monitor.cli.common import print_table, say
from monitor.config.settings import Settings
from monitor.drift.reference import WARM_UP
from monitor.operate.check import Check
from monitor.operate.status import PipelineStatus, Status
from monitor.text import duration, moment, readable_size

_PIPELINES_SHOWN, _WAYS_SHOWN, _ALERTS_SHOWN = 6, 3, 3


def say_checks(checks: list[Check]) -> None:
    width = max(len(check.name) for check in checks)
    for check in checks:
        outcome = check.outcome.upper() if check.outcome == "failed" else check.outcome
        say(f"{outcome:7}  {check.name:{width}}  {' '.join(check.detail.splitlines())}")


def say_status(status: Status, settings: Settings, now: datetime) -> None:
    say("ragmon needs attention:" if status.problems else "ragmon is working.")
    for problem in status.problems:
        say(f"  {problem}")
    if status.store_bytes is None:
        return
    zone = settings.schedule.timezone
    lag = status.kafka.lag if status.kafka else {}
    channels = ", ".join(f"{one.channel} ({one.waiting} waiting)" for one in status.channels)
    facts = {
        "Pages": status.url,
        "Replicas": status.replicas and f"{status.replicas} running",
        "Store": f"{readable_size(status.store_bytes)} in {_place(status, settings)}",
        "Backup": status.newest_backup_at and _ago(now - status.newest_backup_at),
        "Kafka": ", ".join(f"{count:,} records behind on {topic}" for topic, count in lag.items()),
        "Rejected": status.rejected and f"{status.rejected:,} records; the view `rejects` says why",
        "Alerts to": channels or "the log and the pages only",
        "Next": ", ".join(f"{job} {moment(at, zone)}" for job, at in _soonest(status)),
    }
    say()
    for name, fact in facts.items():
        if fact:
            say(f"{name:10} {fact}")
    say()
    _say_pipelines(status.pipelines, now)
    if (unseen := status.no_retrieval) and not unseen.is_all_there_is:
        for line in (f"{unseen.TITLE}:", *(f"  {line}" for line in unseen.lines)):
            say(line)
    for alert in status.firing[:_ALERTS_SHOWN]:
        say(f"{alert.severity.upper()} since {moment(alert.since, zone)}: {alert.message.title}")
    if len(status.firing) > _ALERTS_SHOWN:
        say(f"and {len(status.firing) - _ALERTS_SHOWN} more, which `ragmon alerts` lists.")
    elif not status.firing:
        say("No alert is firing.")


def _place(status: Status, settings: Settings) -> str:
    if status.disk_free_bytes is None:
        return f"Postgres and {settings.store.lake_url}"
    return f"{settings.data_dir}, {readable_size(status.disk_free_bytes)} free{_outlook(status)}"


def _outlook(status: Status) -> str:
    if status.disk_days_left is None:
        return ", not filling" if status.disk_filling is False else ""
    days = status.disk_days_left
    return ", enough for years" if days > 730 else f", full in {duration(timedelta(days=days))}"


def _soonest(status: Status) -> list[tuple[str, datetime]]:
    return sorted(status.next_runs.items(), key=lambda run: run[1])[:2] if status.url else []


def _say_pipelines(pipelines: list[PipelineStatus], now: datetime) -> None:
    if not pipelines:
        say("No requests yet. POST them to /v1/logs, or load a file with `ragmon ingest`.")
        return
    rows = [
        (
            one.name,
            f"{one.requests:,}",
            _ago(now - one.last_request_at) if one.last_request_at else "in the future",
            f"{_recall(one.recall)} {one.verdict}, {one.week}" if one.week else "not reviewed",
            one.open_incidents or ("learning" if one.learning else 0),
            one.to_review,
        )
        for one in pipelines[:_PIPELINES_SHOWN]
    ]
    print_table(["Pipeline", "Requests", "Latest", "Recall@5", "Incidents", "To review"], rows)
    more = len(pipelines) - _PIPELINES_SHOWN
    say(f"and {more} more, which --json lists." if more > 0 else "")
    if learning := [one.name for one in pipelines if one.learning]:
        needed = f"Changes are detected from about {WARM_UP:,} requests on."
        say(f"{_named(learning)}: Still learning what is normal. {needed}")
    _say_visibility(pipelines)


def _say_visibility(pipelines: list[PipelineStatus]) -> None:
    """Pipelines that log alike are named together, the blind ones first."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for one in sorted(pipelines, key=lambda one: not one.visibility.blind):
        spots = (f"  {spot.title}. {spot.detail}" for spot in one.visibility.cannot_see)
        alike.setdefault((one.visibility.sentence, *spots), []).append(one.name)
    for (sentence, *spots_seen), names in list(alike.items())[:_WAYS_SHOWN]:
        for line in (f"{_named(names)}: {sentence}", *spots_seen):
            say(line)
    if len(alike) > _WAYS_SHOWN:
        say("`ragmon check` says what is seen in the other pipelines.")


def _named(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _ago(age: timedelta) -> str:
    return "just now" if age < timedelta(minutes=1) else f"{duration(age)} ago"


def _recall(value: float | None) -> str:
    return "none" if value is None else f"{value:.2f}"
