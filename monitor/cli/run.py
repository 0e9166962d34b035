"""`ragmon run`."""

import typer

from monitor.cli.common import settings

app = typer.Typer()


@app.command()
def run() -> None:
    """Run the daemon: ingest, metrics, pages, scheduled jobs and alerts."""
    from monitor.daemon import serve

    serve(settings())
