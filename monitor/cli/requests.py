"""`ragmon requests`."""

from typing import Annotated

import typer

from monitor.cli.common import JsonOption, call, local_clock, now, print_json, print_table, say
from monitor.errors import InputError, describe_invalid
from monitor.text import shorten

app = typer.Typer()
commands = typer.Typer(invoke_without_command=True)
app.add_typer(commands, name="requests")


@commands.callback()
def requests(
    context: typer.Context,
    q: Annotated[
        str, typer.Option("--query", "-q", help='Words or a "phrase" of the question, or an id.')
    ] = "",
    pipeline: Annotated[str, typer.Option(help="Only this pipeline's requests.")] = "",
    passage: Annotated[str, typer.Option(help="The id of a passage that was retrieved.")] = "",
    document: Annotated[str, typer.Option(help="A source in the final top five.")] = "",
    tag: Annotated[str, typer.Option(help="As in tenant=acme.")] = "",
    user: Annotated[str, typer.Option(help="Who asked.")] = "",
    session: Annotated[str, typer.Option(help="In which conversation.")] = "",
    only: Annotated[str, typer.Option(help="down for thumbs down, empty for no results.")] = "",
    since: Annotated[str, typer.Option(help="The first day, as in 2026-12-07.")] = "",
    until: Annotated[str, typer.Option(help="The last day.")] = "",
    before: Annotated[str, typer.Option(help="Go on from where a search stopped.")] = "",
    limit: Annotated[int, typer.Option(help="At most so many, up to 1,000.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """Search stored requests, the newest first."""
    if context.invoked_subcommand:
        return
    from pydantic import ValidationError

    from monitor.operate.request_search import RequestSearch, find_requests

    try:
        search = RequestSearch.model_validate(context.params)
    except ValidationError as error:
        raise InputError(f"--{describe_invalid(error, 1)}.") from None
    found = call(find_requests, search, now())
    if as_json:
        print_json(found)
        return
    when = local_clock()
    rows = [
        (r.seq, when(r.timestamp), r.pipeline, r.results, r.top_score, shorten(r.query, 80))
        for r in found.requests
    ]
    if rows:
        print_table(["Seq", "Time", "Pipeline", "Results", "Top-1", "Question"], rows)
    if found.next:
        say(f"Searched back to {when(found.searched_to)}. To go on, add: --before {found.next}")
    elif not rows:
        say("No request matches.")


@commands.command()
def show(
    seq: Annotated[int, typer.Argument(help="As `ragmon requests` lists it.")],
    as_json: JsonOption = False,
) -> None:
    """Show a request with its passages."""
    from monitor.operate.request_detail import read_request

    request = call(read_request, seq)
    if as_json:
        print_json(request)
        return
    say(f"{request.request_id}, {request.pipeline}, {local_clock()(request.timestamp)}")
    say(f"Question: {request.query}")
    if request.answer:
        say(f"Answer: {request.answer}")
    rows = [(p.doc_id, p.score, p.source, shorten(p.text or "", 200)) for p in request.passages]
    print_table(["Passage", "Score", "Source", "Text"], rows)
