"""Access tokens. Only their hashes are stored."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from weakref import WeakKeyDictionary

from monitor.errors import InputError
from monitor.store.database import Database


@dataclass(frozen=True)
class Token:
    name: str
    role: str
    created_at: datetime
    revoked_at: datetime | None = None


# One process owns a store, so every change passes through this module and the copy stays true.
_active: WeakKeyDictionary[Database, dict[str, Token]] = WeakKeyDictionary()
_changing = threading.RLock()


def active(db: Database) -> Mapping[str, Token]:
    """By the hash of the secret. Only the first call reads the database."""
    if db not in _active:
        with _changing:
            rows = db.rows("FROM tokens WHERE revoked_at IS NULL")
            _active[db] = {row.pop("secret_hash"): Token(**row) for row in rows}
    return _active[db]


def every(db: Database) -> list[Token]:
    """Oldest first, with the revoked ones."""
    rows = db.rows("SELECT * EXCLUDE (secret_hash) FROM tokens ORDER BY created_at, name")
    return [Token(**row) for row in rows]


def add(db: Database, secret_hash: str, token: Token) -> None:
    with _changing:
        known = active(db)
        if any(other.name == token.name for other in known.values()):
            raise InputError(
                f"There is already a token named {token.name!r}. Revoke it, or choose another name."
            )
        db.insert("tokens", [{"secret_hash": secret_hash, **vars(token)}])
        _active[db] = {**known, secret_hash: token}


def revoke(db: Database, name: str, now: datetime) -> None:
    with _changing:
        known = active(db)
        kept = {secret_hash: token for secret_hash, token in known.items() if token.name != name}
        if len(kept) == len(known):
            raise InputError("No token in use has that name. `ragmon token list` shows them.")
        db.execute(
            "UPDATE tokens SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL", [now, name]
        )
        _active[db] = kept
