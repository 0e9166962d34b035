"""The period and the values that a question means."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from monitor.comparison.results import Question
from monitor.comparison.tags import MOST_VALUES, count_values
from monitor.errors import InputError
from monitor.pipelines import choose_pipeline
from monitor.records import EARLIEST, LATEST
from monitor.store.database import Row
from monitor.store.traffic import browsing, comparing, rollups
from monitor.store.traffic.comparing import Tagged
from monitor.tabular.cut_text import without_surrogates
from monitor.text import shorten
from monitor.workspace import Workspace

DEFAULT_DAYS = 28
MOST_COMPARED = 8

_USUAL_BASELINES = ("control", "baseline", "default", "current", "old", "off", "false")
_MOST_LISTED = 12


@dataclass(frozen=True)
class Scope:
    tagged: Tagged
    since: date
    until: date
    values: list[Row]
    """As `comparing.values` gives them, the baseline first."""
    requests: int
    """Of the period, whatever their tags."""


def scope_of(ws: Workspace, question: Question, now: datetime) -> Scope:
    pipeline = choose_pipeline(ws, question.pipeline)
    since, until = _days(ws, pipeline, question, now)
    tagged = Tagged(pipeline, without_surrogates(question.tag), *_instants(ws, since, until))
    requests = rollups.request_count(ws.db, pipeline, tagged.start, tagged.end)
    period = f"from {since} to {until}"
    if not requests:
        raise InputError(f"{pipeline} has no requests {period}.")
    values = _values(ws, tagged, question)
    if not values:
        others = list(count_values(ws.db, pipeline, tagged.start, tagged.end))
        raise InputError(
            f"No stored request {period} has the tag {_quoted(tagged.tag)}. "
            + (
                f"The tags in use are {_listed(others)}."
                if others
                else 'Log each request with one, as in "tags": {"variant": "b"}.'
            )
        )
    if len(values) == 1:
        raise InputError(
            f"There is nothing to compare: {period}, the tag {_quoted(tagged.tag)} has only the "
            f"value {_quoted(values[0]['value'])}. Tag the other variant's requests too, or choose "
            "a period in which both ran."
        )
    first = _baseline(ws, values, question.baseline)
    values.sort(key=lambda row: (row is not first, row["value"]))
    return Scope(tagged, since, until, values, requests)


def comparable_tags(ws: Workspace, question: Question, now: datetime) -> list[str]:
    """Those that have several values in the question's period, the most used first."""
    pipeline = choose_pipeline(ws, question.pipeline)
    tags = count_values(ws.db, pipeline, *_instants(ws, *_days(ws, pipeline, question, now)))
    return [name for name, values in tags.items() if 1 < values <= MOST_VALUES]


def parse_day(text: str | None) -> date | None:
    try:
        return None if text is None else date.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a day. Write it like 2026-12-07.") from None


def _days(ws: Workspace, pipeline: str, question: Question, now: datetime) -> tuple[date, date]:
    since, until = question.since, question.until
    if question.week:
        if since or until:
            raise InputError("Give a week or days, and not both.")
        since, until = question.week.monday, question.week.monday + timedelta(days=6)
    if not all(EARLIEST.date() <= day < LATEST.date() for day in (since, until) if day):
        raise InputError("Days must be in the years 2000 to 2099.")
    if since and until and since > until:
        raise InputError(f"The period ends on {until}, before it begins on {since}.")
    if not until:
        seen = (each.last_at for each in browsing.activity(ws.db, now) if each.name == pipeline)
        newest = (next(seen, None) or now).astimezone(ws.settings.schedule.timezone).date()
        until = max(newest, since or newest)
    return since or until - timedelta(days=DEFAULT_DAYS - 1), until


def _instants(ws: Workspace, since: date, until: date) -> tuple[datetime, datetime]:
    midnight = time(tzinfo=ws.settings.schedule.timezone)
    return datetime.combine(since, midnight), datetime.combine(until + timedelta(1), midnight)


def _values(ws: Workspace, tagged: Tagged, question: Question) -> list[Row]:
    baseline = [question.baseline] if question.baseline else []
    named = list(dict.fromkeys(map(without_surrogates, [*baseline, *question.values])))
    if question.values and not 1 < len(named) <= MOST_COMPARED:
        raise InputError(f"Name 2 to {MOST_COMPARED} different values, the baseline included.")
    if question.values:
        found = comparing.values(ws.db, tagged, named, MOST_COMPARED)
    else:
        found = _busiest(ws, tagged)
        if found and named and all(row["value"] != named[0] for row in found):
            found[MOST_COMPARED - 1 :] = comparing.values(ws.db, tagged, named, 1)
    missing = [value for value in named if all(row["value"] != value for row in found)]
    if missing and (others := found if not question.values else _busiest(ws, tagged, refuse=False)):
        raise InputError(
            f"No request in the period has the value {_quoted(missing[0])} for the tag "
            f"{_quoted(tagged.tag)}. Its commonest are {_listed(row['value'] for row in others)}."
        )
    return found


def _busiest(ws: Workspace, tagged: Tagged, *, refuse: bool = True) -> list[Row]:
    is_id = refuse and comparing.early_values(ws.db, tagged) > MOST_VALUES
    found = [] if is_id else comparing.values(ws.db, tagged, (), MOST_COMPARED)
    if is_id or (refuse and found and found[0]["values"] > MOST_VALUES):
        raise InputError(
            f"The tag {_quoted(tagged.tag)} has over {MOST_VALUES:,} values, like an id.",
            in_terminal="Name those to compare, each with --value.",
            in_browser="Choose a tag that names a few variants.",
        )
    return found


def _baseline(ws: Workspace, values: Sequence[Row], asked: str | None) -> Row:
    """One with a usual name, or else the first by the day that it appeared and by name."""
    zone = ws.settings.schedule.timezone
    return min(
        values,
        key=lambda row: (
            row["value"] != asked,
            row["value"].lower() not in _USUAL_BASELINES,
            row["first_at"].astimezone(zone).date(),
            row["value"],
        ),
    )


def _quoted(text: str) -> str:
    return repr(shorten(text, 60))


def _listed(names: Iterable[str]) -> str:
    quoted = list(map(_quoted, names))
    return ", ".join(quoted[:_MOST_LISTED]) + (", ..." if quoted[_MOST_LISTED:] else "")
