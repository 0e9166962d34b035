"""The golden commands."""

import typer

app = typer.Typer()
