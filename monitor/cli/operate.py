"""`ragmon check`, `status`, `settings`, `backup`, `restore`, `move`, `repair` and `prune`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.common import (
    JsonOption,
    call,
    local_clock,
    now,
    open_session,
    print_json,
    print_table,
    say,
    settings,
    warn,
)
from monitor.errors import InputError, StoreDamaged, StoreUnavailable

app = typer.Typer()


@app.command()
def check(
    send_test: Annotated[
        bool, typer.Option("--send-test", help="Post a test alert to each channel.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Validate the settings and try each service that they name. Exits 2 if any fails."""
    from monitor.cli.status_view import say_checks
    from monitor.operate.check import run_checks
    from monitor.web.server import listen

    checks = run_checks(settings(), listen, now(), send_test)
    failed = [one.name for one in checks if one.outcome == "failed"]
    if as_json:
        print_json({"ok": not failed, "checks": checks})
    else:
        say_checks(checks)
    if failed:
        raise InputError(f"These checks failed: {', '.join(failed)}.")


@app.command()
def status(as_json: JsonOption = False) -> None:
    """Show whether ragmon is working, and how each pipeline is doing."""
    from monitor.cli.status_view import say_status
    from monitor.operate.replies import status_reply
    from monitor.operate.status import Status, read_status
    from monitor.store.opening import looked_in, store_exists

    own = settings()
    place, setting = looked_in(own)
    found = Status([f"Nothing is stored in {place}. Start `ragmon run`, or check {setting}."])
    try:
        if store_exists(own):
            with open_session() as session:
                own, found = session.settings, session.call(read_status, session.with_daemon, now())
    except (StoreDamaged, StoreUnavailable) as fault:
        found = Status([str(fault)])
    if as_json:
        print_json(status_reply(found, own))
    else:
        say_status(found, own, now())


@app.command("settings")
def show_settings(
    history: Annotated[bool, typer.Option("--history", help="Show every change.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show the shared settings that the store follows, and since when."""
    from monitor.shared_settings import changes, in_force, shown

    found = call(changes) if history else list(call(in_force).values())
    if as_json:
        print_json(found)
        return
    when = local_clock()
    rows = [(one.name, shown(one.value), when(one.since) or "the default") for one in found]
    print_table(["Setting", "Value", "Since"], rows)


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The file to write, or - for standard output.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Copy everything that is stored into one file. The daemon can keep running."""
    from monitor.operate.backup import back_up
    from monitor.text import readable_size

    if str(file) == "-":
        _stream_backup(as_json)
        return
    made = back_up(settings(), file, overwrite)
    if as_json:
        print_json(made)
    else:
        say(f"Backed up {made.requests:,} requests to {file} ({readable_size(made.size_bytes)}).")


def _stream_backup(as_json: bool) -> None:
    from monitor.operate.backup import stream

    if as_json or sys.stdout.isatty():
        raise InputError("With -, redirect standard output to a file and leave out --json.")
    warn(f"Backed up {stream(settings(), sys.stdout.buffer):,} requests.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A backup, or - for standard input.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Set aside the store that is there. It is kept.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check a backup and make it the store. Stop the daemon first."""
    from monitor.operate.restore import restore

    source = Path("/dev/stdin") if str(file) == "-" else file
    restored = restore(settings(), source, replace, now())
    if not restored.carried_over:
        warn(
            "The store that was there is damaged, so tokens that were revoked in it and people who "
            "were forgotten may be back. Check `ragmon token list`, and repeat `ragmon forget`."
        )
    if as_json:
        print_json(restored)
        return
    place = "the shared store" if settings().store.is_shared else settings().data_dir
    say(f"Restored {restored.requests:,} requests to {place}.")
    if restored.replaced:
        say(f"The store that was there is now {restored.replaced}.")
    _say_where_kept(restored.replaced_schema)


@app.command()
def move(
    folder: Annotated[
        Path | None, typer.Argument(help="The embedded store's data folder, if not --data-dir.")
    ] = None,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Set aside the shared store that is there. It is kept."),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Copy an embedded store to the shared one. Stop the daemon first. Run it again to resume."""
    from monitor.store import opening

    origin = folder or settings().data_dir
    moved = opening.move(settings(), origin, replace, now())
    if as_json:
        print_json(moved)
        return
    if moved.changed:
        say(f"Copied again what had changed since the move began: {', '.join(moved.changed)}.")
    requests = moved.rows["requests"]
    say(
        f"Moved {requests:,} requests and {sum(moved.rows.values()) - requests:,} other rows, and "
        "found the two stores equal. You can start the replicas."
    )
    say(f"The store in {origin} is left whole. `forget` no longer reaches it, so delete it soon.")
    _say_where_kept(moved.replaced_schema)


def _say_where_kept(schema: str | None) -> None:
    if schema:
        say(
            f"The store that was there is now the Postgres schema {schema}, with its own lake. "
            "`forget` reaches neither, so delete both once you can do without them."
        )


@app.command()
def repair(as_json: JsonOption = False) -> None:
    """Rebuild a damaged store from what can still be read. Stop the daemon first."""
    from monitor.store import opening

    opening.require_store(settings(), "repair")
    repaired = opening.repair(settings(), now())
    if as_json:
        print_json(repaired)
        return
    if not repaired.found:
        say("The store is intact. Nothing was changed.")
        return
    say(f"Repaired the store, in which {repaired.found}.")
    for kind, rows in repaired.lost_rows.items():
        say(f"Up to {rows:,} {kind} could not be read, and are left out.")
    if repaired.lost_last_writes:
        say(
            "Its last writes are lost. Kafka is read again from before them. Send the latest posts "
            "again, and repeat any labelling, `token revoke` or `forget` from that time."
        )
    say(f"The damaged store is now {repaired.replaced}.")


@app.command()
def prune(as_json: JsonOption = False) -> None:
    """Delete what is older than retention.days, and free its room. It works on a full disk."""
    from monitor.operate import room
    from monitor.text import readable_size

    pruned, freed = call(room.prune, now())
    if as_json:
        print_json(vars(pruned) | {"freed_bytes": freed})
        return
    say(
        f"Deleted {pruned.requests:,} requests, {pruned.rejects:,} rejects and "
        f"{pruned.feedback:,} late thumbs or scores from before {pruned.before:%Y-%m-%d}, "
        f"and {pruned.texts:,} passage texts that nothing uses. "
        f"That freed {readable_size(freed)}."
    )
    if (pruned.requests or pruned.rejects) and (folder := settings().retention.archive_dir):
        say(f"The requests and rejects are archived in {folder}.")
