"""Proposes a mapping for logs that use other names. It is shown, and never applied by itself."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from monitor.passages.results import PASSAGE_ID, PASSAGE_TEXT, SCORE, SOURCE
from monitor.records import RESULT_FIELDS
from monitor.tabular.lists import structure
from monitor.tabular.rows import column_name

ALIASES = {
    "request_id": ("request_id", "req_id", "trace_id", "id", "uuid"),
    "timestamp": ("timestamp", "ts", "time", "created_at", "start_time", "datetime", "date"),
    "query": ("query", "question", "user_query", "query_text", "user_input", "input", "prompt"),
    "answer": ("answer", "response", "completion", "output"),
    "retrieved_doc_ids": (
        *("retrieved_doc_ids", "doc_ids", "chunk_ids", "document_ids", "retrieved_ids", "ids"),
        *("results", "hits", "documents", "docs", "chunks", "sources"),
    ),
    "retrieval_scores": ("retrieval_scores", "scores", "similarities", "distances"),
    "retrieved_texts": ("retrieved_texts", "texts", "contexts", "retrieved_contexts", "passages"),
    "retrieved_sources": ("retrieved_sources",),
}
_IN_A_RESULT = dict(zip(RESULT_FIELDS, (PASSAGE_ID, SCORE, PASSAGE_TEXT, SOURCE), strict=True))
_DEEPEST = 5
_FIELDS_SHOWN = 20


def mapping_hint(records: Sequence[dict[str, Any]]) -> str:
    """The fields that these records have, and the settings that would probably read them."""
    paths = list(dict.fromkeys(path for record in records for path in _paths(record, "", 0)))
    shown = ", ".join(path[:60] for path in paths[:_FIELDS_SHOWN])
    found = {field: _best(field, paths) for field in ALIASES}
    found["query"] = found["query"] or "PATH"
    if not (found["retrieved_doc_ids"] or found["retrieved_texts"]):
        found["retrieved_doc_ids"] = "PATH"
    lines = [
        f"{field} = {json.dumps(path)}"
        for field, path in found.items()
        if path not in (None, field)
    ]
    more = ", ..." if len(paths) > _FIELDS_SHOWN else ""
    hint = f"Its fields are {shown}{more}."
    if not lines:
        return hint
    return "\n".join(
        [f"{hint} Name them in the settings file, perhaps like this:", "", "[mapping]", *lines]
    )


def _paths(value: Any, path: str, depth: int) -> Iterator[str]:
    value = structure(value) if type(value) is str else value
    if type(value) is dict and depth < _DEEPEST:
        for key, item in value.items():
            yield from _paths(item, f"{path}.{key}" if path else key, depth + 1)
    elif type(value) is list and value and type(value[0]) is dict:
        yield from _paths(value[0], f"{path}[]", depth + 1)
    elif value not in ([], "", None):
        yield path


def _best(field: str, paths: list[str]) -> str | None:
    in_results = [path for path in paths if "[]" in path]
    outside = sorted(set(paths) - set(in_results), key=lambda path: (path.count("."), path))
    for names, candidates in ((_IN_A_RESULT.get(field, ()), in_results), (ALIASES[field], outside)):
        for name in names:
            for path in candidates:
                if column_name(path.rpartition(".")[2]) == name or path == f"{name}.text":
                    return path
    return None
