"""Makes, lists, revokes and recognises tokens."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime

from monitor.errors import InputError
from monitor.store.state import tokens as store
from monitor.store.state.tokens import Token
from monitor.web.access.roles import Role
from monitor.workspace import Workspace

LONGEST_NAME = 80


@dataclass(frozen=True)
class NewToken:
    name: str
    role: str
    token: str
    link: str | None


def create_token(ws: Workspace, name: str, role: Role, now: datetime) -> NewToken:
    token = Token(checked_name(name), role.value, now)
    secret = new_secret()
    with ws.db.transaction():
        store.add(ws.db, hashed(secret), token)
        link = None if role == Role.INGEST else create_link(ws, token.name, now)
    return NewToken(token.name, token.role, secret, link)


def create_link(ws: Workspace, name: str, now: datetime) -> str:
    """With a secret of its own, which can end while the token goes on working."""
    roles = {token.name: token.role for token in store.every(ws.db) if not token.revoked_at}
    if roles.get(name) == Role.INGEST:
        raise InputError(f"The token {name!r} is for sending logs, and cannot sign in.")
    secret = new_secret()
    store.add_link(ws.db, hashed(secret), name, now)
    # Browsers never send what follows "#", so it reaches no proxy's log and no Referer.
    return f"{ws.settings.http.base_url}/sign-in#{secret}"


def list_tokens(ws: Workspace) -> list[Token]:
    return store.every(ws.db)


def revoke_token(ws: Workspace, name: str, now: datetime) -> None:
    store.revoke(ws.db, name.strip(), now)


def recognise(ws: Workspace, secret: str) -> Token | None:
    return store.active(ws.db).get(hashed(secret))


def checked_name(name: str) -> str:
    name = name.strip()
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise InputError(f"A name must have 1 to {LONGEST_NAME} printable characters.")
    return name


def new_secret() -> str:
    return f"ragmon_{secrets.token_hex(24)}"


def hashed(secret: str) -> str:
    """A fast hash is enough: with 192 random bits there is nothing to guess."""
    return hashlib.sha256(secret.encode()).hexdigest()
