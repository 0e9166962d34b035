"""Requests that ragmon exported or archived, which have their unknown fields under `extra`."""

from typing import Any

from monitor.records import EXTRA_FIELDS, LogRecord

_OF_EVERY_EXPORT = {"seq", "received_at"}
_SET_AT_INGEST = (*_OF_EVERY_EXPORT, "top_score")
_COLUMNS = {*LogRecord.model_fields, *EXTRA_FIELDS, *_SET_AT_INGEST, "extra"}


def spread_if_exported(record: dict[str, Any]) -> None:
    """For JSON, where a logger's own field may be called `extra` too. That has others beside it."""
    if "extra" in record and (record.keys() <= _COLUMNS or record.keys() >= _OF_EVERY_EXPORT):
        spread_extra(record, record["extra"])


def spread_extra(record: dict[str, Any], fields: Any) -> None:
    """`fields` is what the record's `extra` holds. It stays there if any of them is taken."""
    if fields in (None, ""):
        fields = {}
    if type(fields) is not dict:
        return
    is_whole = record.keys() >= _OF_EVERY_EXPORT
    # `requests` shows these both in `extra` and in columns of their own.
    replaced = {name for name in EXTRA_FIELDS if str(record.get(name)) == str(fields.get(name))}
    replaced |= {name for name in EXTRA_FIELDS if is_whole and record.get(name) in (None, "")}
    replaced |= {"extra", *(_SET_AT_INGEST if is_whole else ())}
    # A log's own field of this name, which did not fit the results, was kept in `extra`.
    if "retrieved_sources" in fields and record.get("retrieved_sources") is None:
        replaced.add("retrieved_sources")
    scores, logged = record.get("answer_scores"), fields.get("answer_scores")
    # The column has the late scores too, and `extra` those that were no numbers.
    if type(scores) is dict:
        replaced.add("answer_scores")
        fields = fields | {"answer_scores": logged | scores if type(logged) is dict else scores}
    if (fields.keys() - replaced).isdisjoint([*record, *LogRecord.model_fields]):
        for name in replaced:
            record.pop(name, None)
        record |= fields
