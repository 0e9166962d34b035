"""Turns one raw record into a validated one."""

import codecs
from collections.abc import Callable

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.config.ingest import MappingSettings
from monitor.config.settings import Settings
from monitor.errors import describe_problem
from monitor.ingest import cells
from monitor.ingest.json_object import as_object
from monitor.ingest.mapping import FieldMapping, mapped_paths
from monitor.ingest.privacy import Privacy
from monitor.records import LateFeedback, LogRecord

_VALIDATOR = LogRecord.__pydantic_validator__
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
        lacks = {p["loc"]: p["input"] for p in problems if p["type"] == "missing"}
        if len(lacks) == 2 and (record := lacks["query",]).get("feedback") is not None:
            try:
                return LateFeedback.model_validate(record)
            except ValidationError as not_feedback:
                problems = not_feedback.errors(include_url=False)
        return "; ".join(map(self._explain, problems[:_PROBLEMS_SHOWN]))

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
            self._privacy.clean(record)
        parsed: LogRecord = _VALIDATOR.validate_python(record)
        return parsed

    def _explain(self, problem: ErrorDetails) -> str:
        field = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "missing" and field in self._paths:
            return f"{field}: nothing at {' or '.join(self._paths[field])} (mapping.{field})"
        if problem["type"] == "missing":
            return f"{field}: missing. If it is logged under another name, set mapping.{field}"
        advice = problem["type"] == "unreadable" and cells.advice(field, problem["input"])
        return f"{field}: {advice}" if advice else describe_problem(problem)
