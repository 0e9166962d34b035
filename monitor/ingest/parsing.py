"""Turns one raw record into a validated one."""

import codecs
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails, to_json

from monitor.config.field_paths import TEXT_IN_RESULTS, dropped_paths, mapped_paths
from monitor.config.ingest import MappingSettings
from monitor.config.settings import Settings
from monitor.errors import InputError, describe_problem
from monitor.ingest import cells
from monitor.ingest.exported import spread_if_exported
from monitor.ingest.json_object import as_logged, as_object
from monitor.ingest.mapping import FieldMapping, with_tool
from monitor.ingest.privacy import Privacy
from monitor.passages.empty_results import named_as_results, recognise_empty
from monitor.passages.ids import are_distinct
from monitor.passages.recognition import Recognised, recognise
from monitor.records import NAMED_FIELDS, RESULT_FIELDS, LateFeedback, LogRecord
from monitor.tabular.cut_text import mended_json
from monitor.tabular.paths import FieldPath
from monitor.tabular.rows import column_name

_VALIDATOR = LogRecord.__pydantic_validator__
_validate: Callable[[dict[str, Any]], LogRecord] = _VALIDATOR.validate_python
_SOURCES = "retrieved_sources"
_NAMING_RESULTS = ("retrieved_doc_ids", "retrieved_texts")
# How the names of a request's own fields usually end.
_OF_A_REQUEST = ("query", "question", "prompt", "input", "text", "ids", "results", "docs", "hits")
_PROBLEMS_SHOWN = 3
_TOOLS_REMEMBERED = 16


class RecordParser:
    def __init__(self, settings: Settings) -> None:
        mapping, self.privacy = settings.mapping, Privacy(settings)
        self.settings = settings
        self._mapping = FieldMapping(mapping) if mapping != MappingSettings() else None
        self.reshapes = self._mapping is not None or self.privacy.drops
        """Whether `reshaped` may give a record otherwise than it was logged."""
        self.batches_without_columns = 0
        """Counted down by `build_batch`, while this source's records gain nothing from columns."""
        self._paths = mapped_paths(mapping)
        self._dropped = dropped_paths(settings)
        self._dropped_in_results = [
            FieldPath.parse(path)
            for path in self._dropped
            for results in self._paths.get("results", ())
            if path.startswith((f"{results}.", f"{results}["))
        ]
        self._dropped_in_extra = [
            FieldPath.parse(path) for path in self._dropped if path.partition(".")[0] == "extra"
        ]
        self._by_tool: dict[Recognised, RecordParser] = {}
        self._unread_lists: set[str] = set()
        unchanged = not (self._mapping or self.privacy.is_on)
        self.parse: Callable[[bytes], LogRecord] = (
            _VALIDATOR.validate_json if unchanged else self._parse_prepared
        )
        """Runs for every record, so it must be quick. Raises ValidationError."""

    def with_mapping(self, changes: Mapping[str, object]) -> "RecordParser":
        try:
            mapping = MappingSettings.model_validate({**dict(self.settings.mapping), **changes})
        except ValidationError as error:
            raise InputError(f"{describe_problem(error.errors()[0])}.") from None
        return RecordParser(self.settings.model_copy(update={"mapping": mapping}))

    def opened(self, payload: bytes) -> dict[str, Any] | None:
        """The record as it was logged, out of any envelope. None if it is no JSON object."""
        record = as_object(payload)
        return self._mapping.unwrapped(record) if record and self._mapping else record

    def reshaped(self, payload: bytes) -> dict[str, Any] | None:
        """Mapped and without the dropped fields, but neither redacted nor validated."""
        record = self.opened(payload) if self._mapping else as_logged(payload)
        if record and self.reshapes:
            self._reshape(record, self.privacy.drops)
        if self._by_tool and record and all(record.get(name) is None for name in _NAMING_RESULTS):
            # It is sure to fail, so this is where `second_look` would end up.
            logged = (self.opened(payload) or {}) if self.reshapes else record
            parser = self._by_tool.get(tool) if (tool := recognise(logged)) else None
            if not (parser and parser._mapping):
                return None
            parser._reshape(logged, self.privacy.drops)
            return logged
        return record

    def record_in(self, payload: bytes) -> LogRecord | None:
        try:
            return self.parse(payload)
        except ValidationError as error:
            return (
                found if isinstance(found := self.second_look(payload, error), LogRecord) else None
            )

    def second_look(self, payload: bytes, error: ValidationError) -> LogRecord | LateFeedback | str:
        """What a payload that failed `parse` is after all, or the reason to reject it."""
        record = self.opened(payload)
        if record is None:
            return self._reason(error)
        # Before any tool is looked for, since odd sources may be a tool's objects.
        if record.get(_SOURCES) is not None:
            try:
                return self._validated(self.opened(payload) or {})
            except ValidationError as failure:
                error = failure
        parser = self._for_tool(record) or self
        if parser is not self or mended_json(payload.removeprefix(codecs.BOM_UTF8)) != payload:
            try:
                return parser._validated(record)
            except ValidationError as failure:
                error = failure
        for known in self._readers_of_misses(record) if parser is self else ():
            with suppress(ValidationError):
                found = known._validated(self.opened(payload) or {})
                if found.query and not found.retrieved_doc_ids:
                    return found
        return parser._reason(error)

    def _readers_of_misses(self, record: dict[str, Any]) -> Iterator["RecordParser"]:
        """An empty list is a miss where a tool's results have stood before, or by its name."""
        yield from [parser for tool, parser in self._by_tool.copy().items() if tool.preset]
        if any(getattr(self.settings.mapping, field) for field in ("results", *_NAMING_RESULTS)):
            return
        # Where full lists wait for a mapping, so do the empty ones, or all would seem to be misses.
        full = (key for key, value in named_as_results(record).items() if value)
        self._unread_lists.update(islice(full, max(_TOOLS_REMEMBERED - len(self._unread_lists), 0)))
        if (empty := recognise_empty(record)) and empty.list_at not in self._unread_lists:
            yield self._with_tool(empty)

    def _for_tool(self, record: dict[str, Any]) -> "RecordParser | None":
        """A parser with the mapping of the tool that wrote the record."""
        return self._with_tool(tool) if (tool := recognise(record)) else None

    def _with_tool(self, tool: Recognised) -> "RecordParser":
        if (parser := self._by_tool.get(tool)) is None:
            mapping = with_tool(self.settings.mapping, tool)
            parser = RecordParser(self.settings.model_copy(update={"mapping": mapping}))
            if len(self._by_tool) < _TOOLS_REMEMBERED:
                self._by_tool[tool] = parser
                self.batches_without_columns = 0
        return parser

    def _reason(self, error: ValidationError) -> LateFeedback | str:
        problems = error.errors(include_url=False)
        lacks = lacking(error)
        record = lacks["query"] if len(lacks) == 2 else {}
        if record.get("feedback") is not None or _is_late_scores(record):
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
        if not self.privacy.is_on or (record := as_object(payload)) is None:
            return self.privacy.keepable(payload)
        if self._mapping:
            # In a record that is cut off, there is no telling where the dropped fields are.
            record = self._mapping.unwrapped(record, keep_unread=not self._dropped)
        parser = self._for_tool(record) or self
        if TEXT_IN_RESULTS.intersection(parser._dropped):
            for path in parser._paths.get("results", ()):
                FieldPath.parse(path).remove(record)
        return parser.privacy.keepable(to_json(record))

    def _parse_prepared(self, payload: bytes) -> LogRecord:
        record = self.opened(payload)
        if record is None:
            return LogRecord.model_validate_json(payload)  # Fails, and says why.
        return self._validated(record)

    def _validated(self, record: dict[str, Any]) -> LogRecord:
        self._reshape(record, self.privacy.is_on)
        self.privacy.redact(record)
        return _as_record(record)

    def _reshape(self, record: dict[str, Any], for_privacy: bool) -> None:
        for path in self._dropped_in_results:
            path.remove(record)
        if self._mapping:
            self._mapping.apply(record)
        if for_privacy:
            if "extra" in record:
                for path in self._dropped_in_extra:
                    path.remove(record)
                spread_if_exported(record)
            _name_results(record)
            self.privacy.drop(record)

    def _ask_for(self, field: str) -> str:
        fields = ("results", *_NAMING_RESULTS) if field in _NAMING_RESULTS else (field,)
        if mapped := [name for name in fields if name in self._paths]:
            tried = mapped if self.settings.mapping.preset else mapped[:1]
            paths = " or ".join(path for name in tried for path in self._paths[name])
            return f"{field}: nothing at {paths} (mapping.{mapped[0]})"
        return f"{field}: missing. If it is logged under another name, set mapping.{field}"


def _as_record(fields: dict[str, Any]) -> LogRecord:
    """Sources that are not one name for each result are kept in `extra`, as unknown fields are."""
    try:
        parsed = _validate(fields)
    except ValidationError:
        if fields.get(_SOURCES) is None:
            raise
        parsed = _validate(fields | {_SOURCES: None})
        parsed.__pydantic_extra__ = (parsed.model_extra or {}) | {_SOURCES: fields[_SOURCES]}
    return parsed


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


def _is_late_scores(record: dict[str, Any]) -> bool:
    """A whole request that only lacks its mapping must be rejected, to be replayed later."""
    return record.get("answer_scores") is not None and not any(
        value and (column_name(name).endswith(_OF_A_REQUEST) or type(value) in (list, dict))
        for name, value in record.items()
        if name not in NAMED_FIELDS
    )


def _name_results(record: dict[str, Any]) -> None:
    """Ids are derived before a text is redacted or dropped, to equal those of the retriever's."""
    texts, ids = record.get("retrieved_texts"), record.get("retrieved_doc_ids")
    if texts is None or (ids and type(ids) is list and are_distinct(list(map(_as_id, ids)))):
        return
    with suppress(ValidationError):
        parts = {name: record.get(name) for name in RESULT_FIELDS}
        named = _as_record({"query": "", **parts})
        record |= {name: getattr(named, name) for name in RESULT_FIELDS} | (named.model_extra or {})


def _as_id(value: object) -> str:
    return "" if value is None else str(value)


def _explain(problem: ErrorDetails) -> str:
    field = str(problem["loc"][0]) if problem["loc"] else ""
    advice = problem["type"] == "unreadable" and cells.advice(field, problem["input"])
    return f"{field}: {advice}" if advice else describe_problem(problem)
