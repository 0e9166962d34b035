"""Proposes a mapping for logs that use other names. It is tried on them, shown, and not applied."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from monitor.errors import InputError
from monitor.ingest.parsing import RecordParser
from monitor.passages.empty_results import A_RESULT, NOT_RETRIEVED, RESULTS
from monitor.passages.results import PASSAGE_ID, PASSAGE_TEXT, SCORE, SOURCE, tool_of
from monitor.records import LogRecord
from monitor.tabular.lists import structure
from monitor.tabular.reprs import UNREADABLE, shows_an_object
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
    "reranked_doc_ids": ("reranked_doc_ids",),
}
_IDS, _TEXTS = "retrieved_doc_ids", "retrieved_texts"
# Tried after the names above.
_PATTERNS = {
    "query": r"(\w+_)?(query|question)(_text|_str)?|q|user_message",
    "answer": r"(generated|model|llm|rag|final|bot)_(answer|response|output)",
    _IDS: rf"(\w+_)?({A_RESULT}s?|retrieved|top_?k)_ids|{RESULTS}",
    "retrieval_scores": r"\w+_(scores|distances|similarities)",
    _TEXTS: rf"(\w+_)?({A_RESULT}s?|retrieved)_(text|content)s?|{RESULTS}",
    "reranked_doc_ids": r"reranked\w*",
}
_IN_A_RESULT = {
    _IDS: (PASSAGE_ID, rf"{A_RESULT}_id"),
    "retrieval_scores": (SCORE, r"\w+_(score|distance)"),
    _TEXTS: (PASSAGE_TEXT, r"\w+_(text|content)|snippet|excerpt"),
    "retrieved_sources": ((*SOURCE, "file", "title"), ""),
}
_OF_RESULTS = re.compile(rf"{A_RESULT}|retriev|match|point|citation|reference|candidate|evidence")
_NOTHING_WORKS = (
    "No mapping that was tried finds a question and a list of ids or texts in them. "
    "If they are there, set mapping.query and mapping.retrieved_doc_ids to their paths"
)
_DEEPEST = 5
_FIELDS_SHOWN = 20
_TRIED = 4

Lines = dict[str, str]
Values = dict[str, list[Any]]
"""What the records hold at each path."""


def mapping_hint(payloads: Sequence[bytes], parser: RecordParser) -> str:
    """The fields that these records have, and settings under which they were read, if any."""
    values = _values(payloads, parser)
    shown = ", ".join(path[:60] for path in list(values)[:_FIELDS_SHOWN])
    hint = f"Its fields are {shown}{', ...' if len(values) > _FIELDS_SHOWN else ''}."
    lines = _envelope(values)
    lines = _best(payloads, parser, lines, _values(payloads, parser.with_mapping(lines)))
    if not lines:
        printed = (
            path
            for path, own in values.items()
            if shows_an_object(str(own[0])[:300]) and type(own[0]) is str
        )
        cause = next((f"{path} {UNREADABLE}" for path in printed), _NOTHING_WORKS)
        return f"{hint} {cause}."
    return "\n".join(
        [
            f"{hint} It can be read with this in the settings file; check each line:",
            *("", "[mapping]"),
            *(f"{field} = {json.dumps(path, ensure_ascii=False)}" for field, path in lines.items()),
        ]
    )


def _envelope(values: Values) -> Lines:
    if any(path.startswith("message.") for path in values) and "source_type" in values:
        return {"preset": "vector"}
    return {"preset": "fluent-bit"} if any(path.startswith("log.") for path in values) else {}


def _best(payloads: Sequence[bytes], parser: RecordParser, base: Lines, values: Values) -> Lines:
    def read(lines: Lines) -> list[LogRecord]:
        try:
            trial = parser.with_mapping(lines)
        except InputError:  # A key that no path can spell.
            return []
        records = filter(None, map(trial.record_in, payloads))
        return [record for record in records if any(record.retrieved_doc_ids or ())]

    questions = [{}, *({"query": path} for path in _named("query", values))]
    results = [{}, *({"results": path} for path in _lists_of_tools(values))]
    results += [{field: path} for field in (_IDS, _TEXTS) for path in _named(field, values)]
    # Some logs name only the documents.
    results += [{_IDS: path} for path in _named("retrieved_sources", values) if "[]" in path]
    trials = (base | question | found for question, found in product(questions, results))
    lines = max(trials, key=lambda lines: len(read(lines)))
    if not (count := len(read(lines))):
        return {}
    holder = lines.get(_IDS, lines.get(_TEXTS, "")).rpartition("[]")[0]
    for field in [field for field in ALIASES if field not in (*lines, "query", _IDS)]:
        for path in _named(field, values):
            if path in lines.values() or path.rpartition("[]")[0] not in ("", holder):
                continue
            records = [] if path == field else read(lines | {field: path})
            ids = {record.request_id for record in records}
            # Requests with one id would be taken for resends.
            is_shared = field == "request_id" and len(ids) < len({one.query for one in records})
            if len(records) >= count and not is_shared:
                lines[field] = path
            if field in lines or path == field:
                break
    return lines


def _values(payloads: Sequence[bytes], parser: RecordParser) -> Values:
    values: Values = defaultdict(list)
    for record in filter(None, map(parser.opened, payloads)):
        for path, value in _leaves(record, "", 0):
            values[path].append(value)
    return values


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    value = structure(value) if type(value) is str else value
    if type(value) is dict and depth < _DEEPEST:
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else key, depth + 1)
    elif type(value) is list and value and tool_of(value[0]):
        yield path, value
    elif type(value) is list and value and type(value[0]) is dict:
        yield from _leaves(value[0], f"{path}[]", depth + 1)
    elif type(value) is list and value and type(value[0]) is list and len(value[0]) == 2:
        yield from ((f"{path}[][{place}]", item) for place, item in enumerate(value[0]))
    elif value not in ([], "", None):
        yield path, value


def _lists_of_tools(values: Values) -> list[str]:
    lists = (path for path, own in values.items() if type(own[0]) is list and tool_of(own[0][0]))
    return sorted(lists, key=lambda path: "rerank" in path.lower())[:_TRIED]


def _named(field: str, values: Values) -> list[str]:
    """The paths that could hold the field, the likeliest first."""
    ranks = {path: _rank(field, path, values) for path in values}
    found = [path for path in values if ranks[path] is not None and _suits(field, path, values)]
    return sorted(found, key=lambda p: ("[]" not in p, ranks[p], p.count(".")))[:_TRIED]


def _rank(field: str, path: str, values: Values) -> int | None:
    holder, in_a_list, rest = path.rpartition("[]")
    name = column_name(rest.removesuffix("" if in_a_list else ".text").rpartition(".")[2])
    names, pattern = ALIASES[field], _PATTERNS.get(field, "")
    if in_a_list:
        scored = any(f"{holder}[].{score}" in values for score in SCORE)
        if field not in _IN_A_RESULT or not (scored or _OF_RESULTS.search(holder.lower())):
            return None
        if rest.startswith("["):
            is_score = type(values[path][0]) is float
            return (
                0 if is_score == (field == "retrieval_scores") and "source" not in field else None
            )
        names, pattern = _IN_A_RESULT[field]
    if name in names:
        return names.index(name)
    return len(names) if pattern and re.fullmatch(pattern, name) else None


def _suits(field: str, path: str, values: Values) -> bool:
    """A count, a label and a passage would each pass validation as an id, and an id as a text."""
    if field not in _IN_A_RESULT or path == field:
        return True
    own = [item for one in values[path] for item in (one if type(one) is list else [one])]
    if NOT_RETRIEVED.search(column_name(path)) or any(type(item) is dict for item in own):
        return False
    if field not in (_IDS, _TEXTS) or ("[]." in path):
        return True
    if column_name(path).endswith(("_id", "ids")):
        return field == _IDS
    is_count = all(type(one) is not list and str(one).isdigit() for one in values[path])
    is_prose = any(re.search(r"(\w+ ){3}\w", str(item)) for item in own)
    is_text = is_prose or column_name(path.rpartition(".")[2]) in ALIASES[_TEXTS]
    return ("[]" in path or not is_count) and is_text == (field == _TEXTS)
