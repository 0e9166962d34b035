"""Moves a team's own fields to where the record has them."""

from typing import Any

from monitor.config.field_paths import mapped_paths
from monitor.config.ingest import MappingSettings
from monitor.ingest import cells
from monitor.tabular.paths import FieldPath

DISPLACED = "original_"
"""Put before the name of a field whose place a mapped one has taken."""

_MILLISECONDS = {"s": 1e3, "ms": 1, "us": 1e-3, "ns": 1e-6}


class FieldMapping:
    def __init__(self, settings: MappingSettings) -> None:
        self._sources = [
            (field, [FieldPath.parse(path) for path in paths])
            for field, paths in mapped_paths(settings).items()
        ]
        self._readers = cells.readers(settings)
        self._scale = _MILLISECONDS[settings.latency_unit]
        self._latencies = [name for name in self._readers if name.endswith("_ms")]
        self._tags = [field for field, _ in self._sources if field.startswith("tags.")]
        # These settings also hold for a field that is logged under the record's own name.
        self._respelled = ["timestamp"] if settings.timestamp_format else []
        if settings.decimal_mark:
            self._respelled += [*self._latencies, "retrieval_scores"]

    def apply(self, record: dict[str, Any]) -> None:
        """A field that none of its paths finds keeps the value that it has under its own name."""
        found = self._take(record)
        tags = {field[5:]: found.pop(field) for field in self._tags if field in found}
        for field in self._respelled:
            if type(record.get(field)) is str:
                record[field] = self._readers[field](record[field])
        for field, value in found.items():
            if field in record:
                _displace(record, field)
            record[field] = self._readers.get(field, str)(value) if type(value) is str else value
        if self._scale != 1:
            for field in self._latencies:
                if field in found and type(record[field]) in (int, float):
                    record[field] = _scaled(record[field], self._scale)
        if tags:
            _add_tags(record, tags)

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


def _displace(record: dict[str, Any], field: str) -> None:
    """A log's own `original_query` keeps its meaning."""
    name = DISPLACED + field
    record[DISPLACED + name if name in record else name] = record[field]


def _scaled(latency: float, scale: float) -> float | None:
    return round(latency * scale, 6) if abs(latency) < 1e300 else None


def _add_tags(record: dict[str, Any], tags: dict[str, Any]) -> None:
    logged = record.get("tags") or {}
    if type(logged) is not dict:
        _displace(record, "tags")
        logged = {}
    record["tags"] = logged | {name: tag for name, tag in tags.items() if tag != ""}
