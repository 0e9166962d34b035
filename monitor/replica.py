"""A daemon's part among the replicas of a shared store. Postgres counts them, and picks the leader.

Leases keep work from overlapping. Who leads, and each one's rank, only say who attempts it.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Self

from monitor import shared_settings
from monitor.errors import StoreUnavailable
from monitor.store import ALIVE
from monitor.workspace import Membership, Workspace

log = logging.getLogger(__name__)

WORKING = "working"

_IDLE = Membership(replicas=0, leads_until=-math.inf)
_TURN_SECONDS, _RETRY_SECONDS = 2, 0.5
# Less than Postgres waits before it gives a silent replica's leases to the others.
_LEADS_FOR_SECONDS = 7
_PATIENCE_SECONDS = 15


class Replica:
    """Keeps `ws.membership` and the shared settings current, in a thread that holds the leases."""

    def __init__(self, ws: Workspace) -> None:
        assert ws.db.cluster
        self.on_leading: Callable[[], object] = lambda: None
        self._ws, self._cluster, self._own = ws, ws.db.cluster, ws.settings
        self._recorded = False
        self._lacking: str | None = None
        self._failure: str | None = None
        self._answered_at = time.monotonic()
        self._started, self._ending = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="replica", daemon=True)
        ws.membership = _IDLE

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self._thread.join(_PATIENCE_SECONDS)

    @property
    def has_started(self) -> bool:
        return self._started.is_set()

    def _run(self) -> None:
        while not self._ending.is_set():
            try:
                with self._cluster.attending(ALIVE):
                    self._record_settings()
                    self._attend()
            except Exception as error:
                expected = isinstance(error, StoreUnavailable)
                if self._failure != str(error):
                    log.error("This replica is out of work: %s", error, exc_info=not expected)
                self._failure = str(error)
                self._ending.wait(_RETRY_SECONDS)

    def _record_settings(self) -> None:
        """Once it counts as alive, so that no command records others over them."""
        if not self._recorded:
            shared_settings.record_daemons(self._ws, datetime.now(UTC))
            self._ws.db.objection, self._recorded = self._objection, True

    def _attend(self) -> None:
        while not self._ending.is_set():
            if self._may_work():
                with self._cluster.attending(WORKING):
                    self._work()
            else:
                self._started.set()
                self._ending.wait(_TURN_SECONDS)

    def _work(self) -> None:
        ws, leads = self._ws, False
        with ExitStack() as held:
            held.callback(setattr, ws, "membership", _IDLE)
            while True:
                asked_at, led = time.monotonic(), leads
                leads = led or self._take_lead(held)
                until = asked_at + _LEADS_FOR_SECONDS if leads else -math.inf
                ws.membership = Membership(*self._cluster.attendance(WORKING), until)
                if leads and not led:
                    held.callback(setattr, ws, "membership", _IDLE)
                    log.info("This replica now leads")
                    self.on_leading()
                self._started.set()
                if self._ending.wait(_TURN_SECONDS) or not self._may_work():
                    return

    def _take_lead(self, held: ExitStack) -> bool:
        with ExitStack() as attempt:
            if taken := attempt.enter_context(self._ws.db.lease("leader", wait=False)):
                held.push(attempt.pop_all())
            return taken

    def _may_work(self) -> bool:
        ws, rules = self._ws, shared_settings.in_force(self._ws)
        ws.settings = shared_settings.followed(rules, self._own)
        lacking = shared_settings.lacking_privacy(rules, self._own)
        if lacking and lacking != self._lacking:
            log.error("%s", lacking)
        if self._failure:
            log.info("This replica has reached Postgres again")
        self._lacking, self._failure, self._answered_at = lacking, None, time.monotonic()
        return not (lacking or ws.stopping.is_set())

    def _objection(self) -> str | None:
        if self._ws.db.in_transaction:
            return shared_settings.lacking_privacy(shared_settings.in_force(self._ws), self._own)
        if time.monotonic() - self._answered_at > _PATIENCE_SECONDS:
            return self._failure or f"Postgres has not answered for {_PATIENCE_SECONDS} s."
        return self._lacking
