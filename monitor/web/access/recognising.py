"""Recognises tokens in the event loop, which must never wait for Postgres."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from monitor.errors import StoreUnavailable
from monitor.store.state import tokens as store
from monitor.store.state.tokens import Token
from monitor.web.access.tokens import hashed
from monitor.workspace import Workspace

TRUSTED_SECONDS = 2
"""A token that another process revokes works here for at most this long."""

_PATIENCE_SECONDS = 10


class Recogniser:
    def __init__(self, ws: Workspace) -> None:
        self._db = ws.db
        # Its own, since the loop's threads may all be parsing.
        self._thread = ThreadPoolExecutor(1, "tokens")
        self._reading: asyncio.Future[Mapping[str, Token]] | None = None

    async def __call__(self, secret: str) -> Token | None:
        """Raises `StoreUnavailable` where it cannot tell."""
        if not secret:
            return None
        key, known = hashed(secret), store.lately_active(self._db, TRUSTED_SECONDS)
        if known is not None and (key in known or not self._db.is_shared):
            return known.get(key)
        # A reading that is under way may be from before the token was made.
        is_under_way = self._reading and not self._reading.done()
        if is_under_way and (token := (await self._read()).get(key)):
            return token
        return (await self._read()).get(key)

    async def _read(self) -> Mapping[str, Token]:
        """All who ask at once share one query, so wrong tokens cannot crowd the store."""
        if not self._reading or self._reading.done():
            self._reading = asyncio.wrap_future(self._thread.submit(store.active, self._db))
        try:
            return await asyncio.wait_for(asyncio.shield(self._reading), _PATIENCE_SECONDS)
        except (StoreUnavailable, TimeoutError):
            # Its own message names the database, and the caller may be anyone.
            raise StoreUnavailable("Tokens cannot be checked just now. Try again.") from None
