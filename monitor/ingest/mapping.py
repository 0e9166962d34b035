"""Moves a team's own fields to where the record has them."""

from collections.abc import Collection
from typing import Any

from monitor.config.field_paths import mapped_paths, paths_of
from monitor.config.ingest import MappingSettings
from monitor.errors import InputError
from monitor.ingest import cells
from monitor.passages.presets import PRESETS
from monitor.passages.recognition import Recognised
from monitor.passages.results import (
    Results,
    read_metadata,
    read_results,
    read_texts,
    result_items,
    tool_of,
)
from monitor.records import RESULT_FIELDS
from monitor.tabular.lists import structure
from monitor.tabular.paths import FieldPath
from monitor.tabular.reprs import UNREADABLE

DISPLACED = "original_"
"""Put before the name of a field whose place a mapped one has taken."""

_MILLISECONDS = {"s": 1e3, "ms": 1, "us": 1e-3, "ns": 1e-6}


class FieldMapping:
    def __init__(self, settings: MappingSettings) -> None:
        self._sources = [
            (field, [FieldPath.parse(path) for path in paths])
            for field, paths in mapped_paths(settings).items()
        ]
        self._envelopes = list(map(FieldPath.parse, paths_of(settings, "record")))
        presets = (PRESETS[name] for name in settings.preset)
        self._of_texts = next((preset for preset in presets if preset.text_prefix), None)
        self._readers = cells.readers(settings)
        self._scale = _MILLISECONDS[settings.latency_unit]
        self._latencies = [name for name in self._readers if name.endswith("_ms")]
        self._entries = [field for field, _ in self._sources if "." in field]
        self._entry_readers = cells.entry_readers(settings)
        # These settings also hold for a field that is logged under the record's own name.
        self._respelled = ["timestamp"] if settings.timestamp_format else []
        if settings.decimal_mark:
            self._respelled += [*self._latencies, "retrieval_scores"]

    def unwrapped(self, envelope: dict[str, Any], keep_unread: bool = True) -> dict[str, Any]:
        """The record inside, with those of the envelope's fields that it does not have itself."""
        for path in self._envelopes:
            inside = path.find(envelope)
            if type(record := structure(inside) if type(inside) is str else inside) is dict:
                path.remove(envelope)
                return envelope | record
            if not keep_unread:
                path.remove(envelope)
        return envelope

    def apply(self, record: dict[str, Any]) -> None:
        """A field that none of its paths finds keeps the value that it has under its own name."""
        found = self._take(record)
        entries = [(field, found.pop(field)) for field in self._entries if field in found]
        results = found.pop("results", None)
        texts = found.pop("retrieved_texts", None) if self._of_texts else None
        for field in self._respelled:
            if type(record.get(field)) is str:
                record[field] = self._readers[field](record[field])
        for field, value in found.items():
            if field in record:
                _displace(record, field)
            record[field] = self._readers.get(field, str)(value) if type(value) is str else value
        results = _opened_objects(record, found) or results
        if results is not None or texts not in (None, ""):
            self._add_results(record, results, texts)
        if self._scale != 1:
            for field in self._latencies:
                if field in found and type(record[field]) in (int, float):
                    record[field] = _scaled(record[field], self._scale)
        for entry, logged in entries:
            field, _, name = entry.partition(".")
            value = self._entry_readers[field](logged) if type(logged) is str else logged
            if value is not None:
                _add_entry(record, field, name, value)

    def _add_results(self, record: dict[str, Any], results: Any, texts: Any) -> None:
        """Gives the parts that the record lacks. What cannot be read is left to fail validation."""
        try:
            parts = (
                Results.of(read_texts(texts, self._of_texts)) if results is None else _read(results)
            )
        except InputError as error:
            mark = "printed" if UNREADABLE in str(error) else "not_results"
            record["retrieved_doc_ids"] = [{mark: ""}]
            return
        for field, part in zip(RESULT_FIELDS, parts, strict=False):
            if part is not None and not record.get(field):
                record[field] = part

    def _take(self, record: dict[str, Any]) -> dict[str, Any]:
        """Removes what it finds, so that no text is stored a second time as an extra field."""
        found, used = {}, []
        for field, paths in self._sources:
            for path in paths:
                value = path.find(record)
                if value is not None:
                    found[field] = value
                    used.append(path)
                    if value != "":
                        break
        for path in used:
            path.remove(record)
        return found


def with_tool(mapping: MappingSettings, tool: Recognised) -> MappingSettings:
    """The tool's paths come after those that the settings give."""
    added = tool.paths if tool.list_at or tool.reply_at else {"preset": (tool.preset,)}
    return mapping.model_copy(
        update={field: (*getattr(mapping, field), *more) for field, more in added.items()}
    )


def _read(results: Any) -> Results:
    items = [] if results == "" else result_items(results)
    # A string could be an id as well as a text.
    if items is None or any(type(item) is str for item in items):
        raise InputError("not a list of objects")
    return read_results(items)


def _opened_objects(record: dict[str, Any], mapped: Collection[str]) -> Any:
    """Reads sources that are given as metadata. Takes out results that stand for ids or texts."""
    results = None
    for field in ("retrieved_sources", "retrieved_doc_ids", "retrieved_texts"):
        items = record[field] if field in mapped else None
        if type(items) is not list or not items or type(items[0]) is str:
            continue
        if field != "retrieved_sources":
            results = record.pop(field) if tool_of(items[0]) else results
        elif all(one is None or (type(one) is dict and not cells.is_mark(one)) for one in items):
            record[field] = [read_metadata(one or {}).source for one in items]
    return results


def _displace(record: dict[str, Any], field: str) -> None:
    """A log's own `original_query` keeps its meaning."""
    name = DISPLACED + field
    record[DISPLACED + name if name in record else name] = record[field]


def _scaled(latency: float, scale: float) -> float | None:
    return round(latency * scale, 6) if abs(latency) < 1e300 else None


def _add_entry(record: dict[str, Any], field: str, name: str, value: Any) -> None:
    """Sets one tag or one answer score."""
    if type(record.get(field)) is not dict:
        if record.get(field):
            _displace(record, field)
        record[field] = {}
    record[field][name] = value
