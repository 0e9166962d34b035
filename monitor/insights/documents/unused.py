"""Imported documents that no request of the week retrieved."""

import pyarrow as pa

from monitor.insights.documents.model import LISTED, NeverRetrieved, UnusedDocument
from monitor.insights.documents.names import named
from monitor.store.database import Database
from monitor.store.traffic import documents
from monitor.store.traffic.documents import Scope

# Below this share of results, the logs name passages otherwise than the imported file does.
_LEAST_MATCHED = 0.2
_LEAST_EXAMINED = 0.95


def never_retrieved(
    db: Database, scope: Scope, sample: pa.Table, examined: int, requests: int
) -> NeverRetrieved:
    if not documents.has_corpus(db, scope.pipeline):
        return _unknown(
            "the logs show only what was retrieved. `ragmon docs import` loads the rest"
        )
    if examined < _LEAST_EXAMINED * requests:
        return _unknown("only a part of the week's requests was examined")
    matched = documents.share_in_corpus(db, scope.pipeline, sample)
    if matched is None:
        return _unknown("no request of the week has a known result")
    if matched < _LEAST_MATCHED:
        return _unknown(
            f"only {matched:.0%} of results share an id, a text or a source with the imported "
            "passages. `ragmon docs import --replace` loads the present index"
        )
    rows = documents.corpus_use(db, scope, LISTED)
    totals, unused = rows[0], [row for row in rows if not row["retrieved"]]
    note = None
    if unused and examined < totals["documents"]:
        note = "The week has fewer requests than there are documents, so many go unused by chance."
    listed = [
        UnusedDocument(**vars(name), passages=row["passages"])
        for row, name in zip(unused, named(db, unused), strict=True)
    ]
    return NeverRetrieved(totals["unused"], totals["documents"], note, listed)


def _unknown(reason: str) -> NeverRetrieved:
    return NeverRetrieved(None, None, f"Unknown: {reason}.", [])
