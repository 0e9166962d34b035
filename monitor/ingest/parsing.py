"""Turns one raw record into a validated one."""

import codecs
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.config.field_paths import mapped_paths
from monitor.config.ingest import MappingSettings
from monitor.config.settings import Settings
from monitor.errors import describe_problem
from monitor.ingest import cells
from monitor.ingest.json_object import as_object
from monitor.ingest.mapping import FieldMapping
from monitor.ingest.privacy import Privacy
from monitor.passages.ids import are_distinct
from monitor.records import RESULT_FIELDS, LateFeedback, LogRecord

_VALIDATOR = LogRecord.__pydantic_validator__
_NAMING_RESULTS = ("retrieved_doc_ids", "retrieved_texts")
_PROBLEMS_SHOWN = 3


class RecordParser:
    def __init__(self, settings: Settings) -> None:
        mapping, self._privacy = settings.mapping, Privacy(settings)
        self._mapping = FieldMapping(mapping) if mapping != MappingSettings() else None
        self._paths = mapped_paths(mapping)
        as_logged = not (self._mapping or self._privacy.is_on)
        self.parse: Callable[[bytes], LogRecord] = (
            _VALIDATOR.validate_json if as_logged else self._parse_prepared
        )
        """Runs for every record, so it must be quick. Raises ValidationError."""

    def second_look(self, payload: bytes, error: ValidationError) -> LogRecord | LateFeedback | str:
        """What a payload that failed `parse` is after all, or the reason to reject it."""
        try:
            if payload.startswith(codecs.BOM_UTF8):
                payload = payload.removeprefix(codecs.BOM_UTF8)
                return self.parse(payload)
        except ValidationError as without_mark:
            error = without_mark
        problems = error.errors(include_url=False)
        lacks = lacking(error)
        if len(lacks) == 2 and (record := lacks["query"]).get("feedback") is not None:
            try:
                return LateFeedback.model_validate(record)
            except ValidationError as not_feedback:
                problems = not_feedback.errors(include_url=False)
                lacks = {}
        reasons = [*map(self._ask_for, lacks)]
        reasons += [_explain(one) for one in problems if not (lacks and one["type"] == "missing")]
        return "; ".join(reasons[:_PROBLEMS_SHOWN])

    def keepable(self, payload: bytes) -> bytes:
        """What may be stored of a rejected record."""
        return self._privacy.keepable(payload)

    def _parse_prepared(self, payload: bytes) -> LogRecord:
        record = as_object(payload)
        if record is None:
            return LogRecord.model_validate_json(payload)  # Fails, and says why.
        if self._mapping:
            self._mapping.apply(record)
        if self._privacy.is_on:
            _name_results(record)
            self._privacy.clean(record)
        parsed: LogRecord = _VALIDATOR.validate_python(record)
        return parsed

    def _ask_for(self, field: str) -> str:
        if field in self._paths:
            return f"{field}: nothing at {' or '.join(self._paths[field])} (mapping.{field})"
        return f"{field}: missing. If it is logged under another name, set mapping.{field}"


def lacking(error: ValidationError) -> dict[str, Any]:
    """The required fields that a record is without, each with that record."""
    record = next((one["input"] for one in error.errors() if one["type"] == "missing"), None)
    if not isinstance(record, dict):
        return {}
    absent = {
        "query": "query" not in record,
        "retrieved_doc_ids": all(record.get(name) is None for name in _NAMING_RESULTS),
    }
    return {field: record for field in absent if absent[field]}


def _name_results(record: dict[str, Any]) -> None:
    """Ids are derived before a text is redacted or dropped, to equal those of the retriever's."""
    texts, ids = record.get("retrieved_texts"), record.get("retrieved_doc_ids")
    if texts is None or (ids and type(ids) is list and are_distinct(list(map(_as_id, ids)))):
        return
    with suppress(ValidationError):
        parts = {name: record.get(name) for name in RESULT_FIELDS}
        named = _VALIDATOR.validate_python({"query": "", **parts})
        record |= {name: getattr(named, name) for name in RESULT_FIELDS}


def _as_id(value: object) -> str:
    return "" if value is None else str(value)


def _explain(problem: ErrorDetails) -> str:
    field = str(problem["loc"][0]) if problem["loc"] else ""
    advice = problem["type"] == "unreadable" and cells.advice(field, problem["input"])
    return f"{field}: {advice}" if advice else describe_problem(problem)
