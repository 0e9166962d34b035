"""The --week of the commands that work on a week."""

import shlex
from typing import Annotated

import typer

from monitor.weeks import Week

LastWeekOption = Annotated[
    str | None, typer.Option("--week", help="Such as 2026-W50. By default, last week.")
]


def parse_week(week: str | None) -> Week | None:
    return None if week is None else Week.parse(week)


def pastable(words: str, pipeline: str | None, week: Week) -> str:
    """A command that can be pasted, also where there are several pipelines."""
    named = "" if pipeline is None else f" --pipeline {shlex.quote(pipeline)}"
    return f"ragmon {words} --week {week}{named}"
