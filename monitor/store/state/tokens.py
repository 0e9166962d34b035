"""Access tokens. Only their hashes are stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from monitor.errors import InputError
from monitor.store.database import Database


@dataclass(frozen=True)
class Token:
    name: str
    role: str
    created_at: datetime
    revoked_at: datetime | None = None


def active(db: Database) -> Mapping[str, Token]:
    """By the hash of the secret. Cached, since every posted record is checked against it."""

    def read() -> dict[str, Token]:
        rows = db.rows("FROM tokens WHERE revoked_at IS NULL")
        return {row.pop("secret_hash"): Token(**row) for row in rows}

    return db.cached("tokens", read)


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
            raise InputError("No token in use has that name. `ragmon token list` shows them.")
        db.invalidate("tokens")
