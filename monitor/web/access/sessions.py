"""A browser's session, from signing in to signing out.

No page can take its own address out of the browser's history. So a session remembers the links
that its browser has opened, and they end with it.
"""

from datetime import datetime, timedelta
from typing import Literal

from monitor.store.state import tokens as store
from monitor.web.access.tokens import hashed, new_secret, recognise
from monitor.workspace import Workspace

SESSION_LENGTH = timedelta(days=90)

LinkState = Literal["none", "ended", "working"]
"""What has become of the links in a browser's history."""


def begin_session(ws: Workspace, secret: str, cookie: str, opened: bool, now: datetime) -> str:
    """Takes over from the session in `cookie`. A secret that was pasted was not `opened`."""
    session = new_secret()
    with ws.db.transaction():
        links = {*_opened_links(ws, cookie), *([hashed(secret)] if opened else [])}
        store.add_session(ws.db, hashed(session), hashed(secret), sorted(links), now)
        store.end_sessions(ws.db, hashed(cookie), begun_before=now - SESSION_LENGTH)
    return session


def end_session(ws: Workspace, cookie: str) -> LinkState:
    # Anyone may ask to sign out, and must not cause a write.
    if not recognise(ws, cookie):
        return "none"
    links = _opened_links(ws, cookie)
    store.end_secrets(ws.db, [hashed(cookie), *links])
    # A link that holds the token itself cannot end without it.
    if any(link in store.active(ws.db) for link in links):
        return "working"
    return "ended" if links else "none"


def _opened_links(ws: Workspace, cookie: str) -> list[str]:
    links = store.opened_links(ws.db, hashed(cookie))
    if links is None and recognise(ws, cookie):
        # Before there were sessions, the cookie held the link's own token.
        return [hashed(cookie)]
    return links or []
