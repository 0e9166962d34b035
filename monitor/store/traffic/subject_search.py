"""Finds the requests that erasures cover, among stored, incoming or archived ones alike."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from monitor.limits import MIB
from monitor.store.database import Database
from monitor.store.state.erasures import Erasure
from monitor.store.traffic.batch import INSTANT
from monitor.subjects import DIGEST_PREFIX, PIPELINE, REQUEST, SESSION, SOURCE, TAG, USER

COLUMNS = ("request_id", "pipeline", "tags", "extra", "retrieved_doc_ids", "retrieved_sources")
"""What a row needs to be searched, beside `key` and `dated`."""

# Where people have logged them without a mapping, as tags or as fields that went to `extra`.
_SPELLINGS = {
    USER: ("user_id", "user.id", "enduser.id", "userId", "user"),
    SESSION: ("session_id", "session.id", "gen_ai.conversation.id", "sessionId", "session"),
}
_BATCH_BYTES = 4 * MIB
_TERMS = pa.schema(
    {
        "erasure": pa.string(),
        "erased_at": INSTANT,
        "fields": pa.int64(),
        "field": pa.string(),
        "digest": pa.uint64(),
        "length": pa.int64(),
    }
)
# Sources are in `extra` where 0.1.0 stored them, or they were not one name for each result.
_SOURCES = """
    list_concat(
        flatten([
            CASE WHEN retrieved_sources[rank] IS NULL THEN [id, pipeline || chr(10) || id]
                ELSE [retrieved_sources[rank]] END
            FOR id, rank IN retrieved_doc_ids
        ]),
        CASE WHEN contains(extra, '"retrieved_sources"') THEN [
            json_extract_string(part, '$') FOR part IN list_append(
                json_extract(extra, '$.retrieved_sources..*'),
                json_extract(extra, '$.retrieved_sources')
            ) IF json_type(part) = 'VARCHAR'
        ] END
    )
"""

# A passage without a source is from the document that has its text, or else stands for itself.
SOURCED_PASSAGES = """
    SELECT * REPLACE (
        coalesce(source, min(source) OVER (PARTITION BY text_hash), doc_id) AS source
    ) FROM passages
"""


def digest_of(value: str) -> str:
    """`subjects.digest` in SQL."""
    return f"('0x' || sha256('{DIGEST_PREFIX}' || {value})[:16])::UBIGINT"


class SubjectSearch:
    def __init__(
        self, erasures: Sequence[Erasure], mapped: dict[str, Sequence[str]] | None = None
    ) -> None:
        """`mapped` has further paths of users and sessions, for records stored without them."""
        rows = [
            {"erasure": one.id, "erased_at": one.erased_at, **term._asdict()}
            | {"field": _folded(term.field), "fields": len({_folded(t.field) for t in one.terms})}
            for one in erasures
            for term in one.terms
        ]
        self._terms = pa.Table.from_pylist(rows, _TERMS)
        self._fields = {term.field for one in erasures for term in one.terms}
        self._mapped = mapped or {}

    def add_passages_of_sources(self, db: Database) -> None:
        """So that a request which names no source is known by its passages' ids."""
        if SOURCE not in self._fields:
            return
        named = db.arrow(
            f"""
            SELECT DISTINCT erasure, erased_at, fields, field, {digest_of("name")} AS digest,
                length(name) AS length
            FROM (SELECT *, concat_ws(chr(10), pipeline, doc_id) AS name FROM ({SOURCED_PASSAGES}))
            JOIN terms ON field = '{SOURCE}' AND digest = {digest_of("source")}
            """,
            terms=self._terms,
        )
        self._terms = pa.concat_tables([self._terms, named.cast(_TERMS)])

    def among(self, db: Database, rows: str, **tables: pa.Table) -> pa.Table:
        """The `key` of each row of the query that is covered, with its `erasure`.

        An erasure covers only what is `dated` no later than itself.
        """
        names, params = self._names()
        return db.arrow(
            f"""
            WITH named AS (SELECT key, dated, unnest({names}, max_depth := 2) FROM ({rows})),
            hashed AS (
                SELECT key, dated, field, {digest_of("value")} AS digest FROM named
                WHERE list_contains($lengths, length(value))
            ),
            covered AS (
                SELECT key, erasure FROM hashed JOIN terms USING (field, digest)
                WHERE dated <= erased_at GROUP BY key, erasure, fields
                HAVING count(DISTINCT field) = fields
            )
            SELECT key, min(erasure) AS erasure FROM covered GROUP BY key ORDER BY key
            """,
            params | {"lengths": self._terms["length"].unique().to_pylist()},
            terms=self._terms,
            **{name: _in_small_batches(table) for name, table in tables.items()},
        )

    def _names(self) -> tuple[str, dict[str, Any]]:
        """A list of each (field, value) of a row, for the fields that some erasure names."""
        values = {REQUEST: "[request_id]", PIPELINE: "[pipeline]", SOURCE: _SOURCES}
        params: dict[str, Any] = {}
        for field in self._fields & _SPELLINGS.keys():
            spellings = _SPELLINGS[field]
            params[field] = [*_json_paths([*spellings, *self._mapped.get(field, ())])]
            as_tags = ", ".join(f"tags['{name}']" for name in spellings)
            values[field] = f"list_concat(json_extract_string(extra, ${field}), [{as_tags}])"
        lists = [
            f"[{{'field': '{field}', 'value': v}} FOR v IN {values[field]} IF v IS NOT NULL]"
            for field in self._fields & values.keys()
        ]
        if self._fields - values.keys():
            field = f"'{TAG}' || regexp_replace(lower(t.key), '[^\\pL\\pN]', '', 'g')"
            for value, wanted in (
                ("t.value", ""),
                ("trim(t.value)", "IF t.value != trim(t.value)"),
            ):
                tag = f"{{'field': {field}, 'value': {value}}}"
                lists.append(f"[{tag} FOR t IN map_entries(tags) {wanted}]")
        return f"list_concat({', '.join(lists)})", params


def _folded(field: str) -> str:
    """A tag's name in any case and spacing: a store may hold both `tenant` and `TENANT`."""
    name = field.removeprefix(TAG)
    return field if name == field else TAG + "".join(filter(str.isalnum, name.lower()))


def _in_small_batches(table: pa.Table) -> pa.Table:
    """DuckDB parses up to 2,048 rows of a batch at once, however wide they are."""

    def halved(batch: pa.RecordBatch) -> list[pa.RecordBatch]:
        if len(batch) < 2 or batch.nbytes <= _BATCH_BYTES:
            return [batch]
        return halved(batch[: len(batch) // 2]) + halved(batch[len(batch) // 2 :])

    parts = [part for batch in table.to_batches() for part in halved(batch)]
    return pa.Table.from_batches(parts, table.schema)


def _json_paths(paths: Sequence[str]) -> set[str]:
    """Each as one key with dots in it, as nested keys, and inside `metadata`."""
    pointers = set()
    for path in paths:
        escaped = path.replace("~", "~0").replace("/", "~1")
        nested = escaped.replace("[", ".").replace("]", "").replace(".", "/")
        pointers |= {f"/{escaped}", f"/{nested}", f"/metadata/{escaped}"}
    return pointers
