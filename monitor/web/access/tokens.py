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
    secret = f"ragmon_{secrets.token_hex(24)}"
    store.add(ws.db, _hash(secret), token)
    # Browsers never send what follows "#", so it reaches no proxy's log and no Referer.
    link = None if role == Role.INGEST else f"{ws.settings.http.base_url}/sign-in#{secret}"
    return NewToken(token.name, token.role, secret, link)


def list_tokens(ws: Workspace) -> list[Token]:
    return store.every(ws.db)


def revoke_token(ws: Workspace, name: str, now: datetime) -> None:
    store.revoke(ws.db, name.strip(), now)


def recognise(ws: Workspace, secret: str) -> Token | None:
    return store.active(ws.db).get(_hash(secret))


def checked_name(name: str) -> str:
    name = name.strip()
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise InputError(f"A name must have 1 to {LONGEST_NAME} printable characters.")
    return name


def _hash(secret: str) -> str:
    """A fast hash is enough: with 192 random bits there is nothing to guess."""
    return hashlib.sha256(secret.encode()).hexdigest()
