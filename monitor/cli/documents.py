"""`ragmon documents`."""

import typer

from monitor.cli.common import JsonOption, PipelineOption, now, open_session, print_json
from monitor.cli.week_option import LastWeekOption, parse_week

app = typer.Typer()


@app.command()
def documents(
    week: LastWeekOption = None, pipeline: PipelineOption = None, as_json: JsonOption = False
) -> None:
    """Rank source documents: thumbed down, irrelevant, missed, duplicated or never retrieved."""
    from monitor.cli.documents_view import say_documents
    from monitor.insights.default_week import choose_week
    from monitor.insights.documents.operations import weekly_documents

    with open_session() as session:
        name, chosen = session.call(choose_week, pipeline, parse_week(week), now())
        found = session.call(weekly_documents, name, chosen)
    if as_json:
        print_json(found)
    else:
        say_documents(found)
