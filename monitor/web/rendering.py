"""The templates, and how figures and times are written in them."""

from datetime import datetime, timedelta, tzinfo
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from zlib import crc32

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from monitor.quality.intervals import interval
from monitor.review.wording import metric_notes
from monitor.text import CUT, direction, duration, shorten, start_of
from monitor.weeks import Week

UNKNOWN = "\N{EN DASH}"
_LINE_LENGTH = 50
# The tone chooses both a colour and a symbol.
VERDICTS = {
    "no_data": ("No data", "quiet"),
    "incomplete": ("Review incomplete", "quiet"),
    "learning": ("Learning the baseline", "info"),
    "ok": ("Steady", "good"),
    "possible_drop": ("Possible drop", "warn"),
    "drop": ("Drop", "bad"),
}


@cache
def assets() -> dict[str, str]:
    folder = Path(__file__).with_name("static")
    return {path.name: path.read_text(encoding="utf-8") for path in folder.glob("[a-z]*")}


def asset_url(name: str) -> str:
    return f"/static/{name}?v={crc32(assets()[name].encode()):x}"


def url(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def figure(value: float | None, places: int = 2) -> str:
    return UNKNOWN if value is None else f"{value:,.{places}f}"


def number(value: float | None) -> str:
    """About three digits, for a measure of any size."""
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def exact(value: float | None) -> str:
    """As it was logged."""
    return UNKNOWN if value is None else repr(value).removesuffix(".0")


def opening(text: str, most: int) -> str:
    """The start of a text, with its line breaks and indentation. Many short lines count as long."""
    lines = text.split("\n", most // _LINE_LENGTH)
    start = start_of("\n".join(lines[: most // _LINE_LENGTH]), most)
    return start + CUT if text[len(start) :].strip() else text


def percent(share: float | None, places: int = 0) -> str:
    return UNKNOWN if share is None else f"{share:.{places}%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def local_time(instant: datetime, zone: tzinfo) -> str:
    local = instant.astimezone(zone)
    return f"{local.day} {local:%b %Y, %H:%M %Z}"


def week_days(week: Week) -> str:
    sunday = week.monday + timedelta(days=6)
    return f"{week.monday.day} {week.monday:%b} to {sunday.day} {sunday:%b %Y}"


@pass_context
def _when(context: Context, instant: datetime) -> str:
    return local_time(instant, context["zone"])


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    url=url, assets=assets, asset_url=asset_url, VERDICTS=VERDICTS, UNKNOWN=UNKNOWN
)
_templates.filters.update(
    {shown.__name__: shown for shown in (figure, number, percent, counted, duration, week_days)},
    direction=direction,
    exact=exact,
    interval=interval,
    metric_notes=metric_notes,
    opening=opening,
    shorten=shorten,
    # Jinja's own cuts at the last space, which may be all of a Japanese text.
    truncate=shorten,
    when=_when,
)


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)
