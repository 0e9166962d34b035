"""`ragmon run`."""

import typer

from monitor import allocators
from monitor.cli.common import settings

app = typer.Typer()


@app.command()
def run() -> None:
    """Run the daemon: ingest, metrics, pages, scheduled jobs and alerts."""
    allocators.configure()
    from monitor.daemon import serve

    serve(settings())
