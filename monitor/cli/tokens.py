"""`ragmon token`."""

from typing import Annotated

import typer

from monitor.cli.common import (
    JsonOption,
    call,
    now,
    open_session,
    print_json,
    print_table,
    say,
    warn,
)
from monitor.web.access.roles import Role

app = typer.Typer()
token = typer.Typer(no_args_is_help=True, help="Let senders and people reach the daemon.")
app.add_typer(token, name="token")


@token.command()
def create(
    name: Annotated[str, typer.Argument(help="Whose it is. Labels and actions carry this name.")],
    role: Annotated[
        Role,
        typer.Option(
            case_sensitive=False,
            help="ingest sends logs, viewer reads the pages and the API, reviewer reaches the "
            "review pages, admin does everything.",
        ),
    ],
    as_json: JsonOption = False,
) -> None:
    """Make a token. Prints the token for a sender, or a sign-in link for a person, once."""
    from monitor.web.access.tokens import create_token

    with open_session() as session:
        made = session.call(create_token, name, role, now())
    if as_json:
        print_json(made)
        return
    say(made.link or made.token)
    if made.link:
        warn(f"Send this link to {made.name} alone: whoever opens it is signed in as {made.role}.")
        if role == Role.VIEWER:
            warn(f"For the API, send the header 'Authorization: Bearer {made.token}'.")
    else:
        warn("Send it with each request, in the header 'Authorization: Bearer TOKEN'.")
    warn("It is stored only as a hash, so it cannot be shown again.")
    http = session.settings.http
    if made.link and http.tokens_required and not http.public_url:
        warn("Set http.public_url if people reach the daemon at another address than this link's.")


@token.command()
def link(
    name: Annotated[str, typer.Argument(help="The token's name.")], as_json: JsonOption = False
) -> None:
    """Print another sign-in link for a person, such as one who has signed out."""
    from monitor.web.access.tokens import create_link

    made = call(create_link, name.strip(), now())
    if as_json:
        print_json({"name": name.strip(), "link": made})
    else:
        say(made)


@token.command("list")
def list_all(as_json: JsonOption = False) -> None:
    """List the tokens, without their secrets."""
    from monitor.web.access.tokens import list_tokens

    tokens = call(list_tokens)
    if as_json:
        print_json(tokens)
    elif tokens:
        rows = [
            (one.name, one.role, one.created_at.date(), one.revoked_at and one.revoked_at.date())
            for one in tokens
        ]
        print_table(["Name", "Role", "Created", "Revoked"], rows)
    else:
        say("There are no tokens. Make one with: ragmon token create NAME --role ROLE")


@token.command()
def revoke(
    name: Annotated[str, typer.Argument(help="The token's name.")], as_json: JsonOption = False
) -> None:
    """Stop a token, its links and its sessions from working, at once. Its labels stay."""
    from monitor.web.access.tokens import revoke_token

    call(revoke_token, name, now())
    if as_json:
        print_json({"revoked": name})
    else:
        say(f"Revoked {name}.")
