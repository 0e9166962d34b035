"""The --week of the commands that start work on a week."""

from typing import Annotated

import typer

LastWeekOption = Annotated[
    str | None, typer.Option("--week", help="Such as 2026-W50. By default, last week.")
]
