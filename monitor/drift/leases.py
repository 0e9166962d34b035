"""A pipeline is analysed under a lease of its own. All else in drift detection shares one.

That one is always taken first, and the pipelines' in order of name, so no two wait for each other.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from monitor.store.database import Database
from monitor.store.state import drift_arrivals

GENERAL = "drift"


@contextmanager
def pipelines_leased(db: Database, names: Iterable[str], *, wait: bool) -> Iterator[list[str]]:
    """Gives those that it got."""
    with ExitStack() as held:
        yield [n for n in sorted(names) if held.enter_context(db.lease(f"drift {n}", wait=wait))]


@contextmanager
def analysis_paused(db: Database, pipeline: str | None = None) -> Iterator[None]:
    """Waits for the analysis of that pipeline, or of all, and keeps any other from starting."""
    # New pipelines become known only under the general lease.
    with db.lease(GENERAL):
        names = [pipeline] if pipeline else drift_arrivals.pipelines(db)
        with pipelines_leased(db, names, wait=True):
            yield
