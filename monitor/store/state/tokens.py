"""Access tokens, and the links and sessions that stand in for them. Only hashes are stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from monitor.errors import InputError
from monitor.store.database import Database

_SECRETS = """
    WITH secrets AS (
        SELECT secret_hash, secret_hash AS token_hash FROM tokens
        UNION ALL SELECT secret_hash, token_hash FROM token_secrets
    )
"""


@dataclass(frozen=True)
class Token:
    name: str
    role: str
    created_at: datetime
    revoked_at: datetime | None = None


def active(db: Database) -> Mapping[str, Token]:
    """By the hash of each secret. Cached, since every posted record is checked against it."""

    def read() -> dict[str, Token]:
        rows = db.rows(
            f"""
            {_SECRETS} SELECT t.* REPLACE (s.secret_hash AS secret_hash)
            FROM tokens t JOIN secrets s ON s.token_hash = t.secret_hash WHERE revoked_at IS NULL
            """
        )
        return {row.pop("secret_hash"): Token(**row) for row in rows}

    return db.cached("tokens", read)


def lately_active(db: Database, seconds: float) -> Mapping[str, Token] | None:
    """From memory, where they were read within that time."""
    known: Mapping[str, Token] | None = db.cached_lately("tokens", seconds)
    return known


def every(db: Database) -> list[Token]:
    """Oldest first, with the revoked ones."""
    rows = db.rows("SELECT * EXCLUDE (secret_hash) FROM tokens ORDER BY created_at, name")
    return [Token(**row) for row in rows]


def add(db: Database, secret_hash: str, token: Token) -> None:
    with db.transaction():
        if db.row("FROM tokens WHERE name = ? AND revoked_at IS NULL", [token.name]):
            raise InputError(
                f"There is already a token named {token.name!r}. Revoke it, or choose another name."
            )
        db.insert("tokens", [{"secret_hash": secret_hash, **vars(token)}])
        db.invalidate("tokens")


def revoke(db: Database, name: str, now: datetime) -> None:
    sql = "UPDATE tokens SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL"
    with db.transaction():
        if not db.value(sql, [now, name]):
            raise _no_such_token()
        db.invalidate("tokens")


def add_link(db: Database, secret_hash: str, name: str, now: datetime) -> None:
    sql = """
        INSERT INTO token_secrets SELECT ?, secret_hash, 'link', ?, NULL
        FROM tokens WHERE name = ? AND revoked_at IS NULL
    """
    with db.transaction():
        if not db.value(sql, [secret_hash, now, name]):
            raise _no_such_token()
        db.invalidate("tokens")


def add_session(
    db: Database, secret_hash: str, shown_hash: str, links: Sequence[str], now: datetime
) -> None:
    """For the token that the secret which was shown stands for."""
    sql = f"""
        INSERT INTO token_secrets {_SECRETS} SELECT ?, token_hash, 'session', ?, ?
        FROM secrets WHERE secret_hash = ?
    """
    with db.transaction():
        db.execute(sql, [secret_hash, now, links, shown_hash])
        db.invalidate("tokens")


def opened_links(db: Database, session_hash: str) -> list[str] | None:
    """None where there is no such session."""
    row = db.row("FROM token_secrets WHERE secret_hash = ?", [session_hash])
    return row["opened_links"] if row else None


def end_sessions(db: Database, secret_hash: str, begun_before: datetime) -> None:
    """That one, and any that have run out."""
    sql = "DELETE FROM token_secrets WHERE kind = 'session' AND (secret_hash = ? OR created_at < ?)"
    with db.transaction():
        db.execute(sql, [secret_hash, begun_before])
        db.invalidate("tokens")


def end_secrets(db: Database, hashes: Sequence[str]) -> None:
    with db.transaction():
        db.execute("DELETE FROM token_secrets WHERE list_contains(?, secret_hash)", [hashes])
        db.invalidate("tokens")


def _no_such_token() -> InputError:
    return InputError("No token in use has that name. `ragmon token list` shows them.")
