"""The passages, documents and tag values that only erased requests had."""

from collections.abc import Collection

import pyarrow as pa

from monitor.store.database import Database
from monitor.store.traffic import erased
from monitor.store.traffic.erasing import FOUND, span_of
from monitor.subjects import digest

_NAMES = """
    SELECT unnest(list_concat(
        retrieved_doc_ids, retrieved_sources, [t.key || '=' || t.value FOR t IN map_entries(tags)]
    )) AS name FROM request_log
"""


def note(db: Database, names: Collection[str], found: pa.Table) -> None:
    """Records which of the names belong to the requests that a search has found."""
    if names:
        had = db.column(
            f"FROM names SEMI JOIN ({_NAMES} WHERE {FOUND}) USING (name)",
            span_of(found),
            found=found,
            names=pa.table({"name": list(names)}),
        )
        erased.add_keys(db, set(map(digest, had)))


def among(db: Database, names: Collection[str]) -> set[str]:
    """Those that were noted, and that no stored request or passage has."""
    keys = erased.known_keys(db, set(map(digest, names)))
    noted = {name for name in names if digest(name) in keys}
    if not noted:
        return noted
    stored = f"{_NAMES} UNION ALL SELECT unnest([doc_id, source]) FROM passages"
    sql = f"SELECT DISTINCT name FROM ({stored}) WHERE name IN (FROM noted)"
    return noted - set(db.column(sql, noted=pa.table({"name": list(noted)})))
