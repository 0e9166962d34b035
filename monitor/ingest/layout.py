"""What the columns of a CSV or Parquet file mean, and a row of it as a JSON record."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

from monitor.config.field_paths import mapped_paths
from monitor.config.ingest import MappingSettings
from monitor.errors import InputError
from monitor.ingest import cells
from monitor.ingest.cell_columns import as_json
from monitor.ingest.exported import spread_extra
from monitor.passages.presets import recognised
from monitor.records import EXTRA_FIELDS, LogRecord
from monitor.tabular.lists import structure
from monitor.tabular.rows import column_name, tag_in_header

MAPPABLE = ("results", *LogRecord.model_fields, *EXTRA_FIELDS)
REQUIRED = (("query",), ("retrieved_doc_ids", "retrieved_texts", "results"))


class Layout:
    """Columns with the record's own names are typed here. The mapping types those that it moves,
    so that a rejected row can be replayed under another mapping."""

    def __init__(self, headers: Sequence[str], name: str, mapping: MappingSettings) -> None:
        readers, mapped = cells.readers(mapping), mapped_columns(mapping, MAPPABLE)
        keys: dict[str, None] = {}
        # A preset's columns follow the same rules of case and space as the record's own.
        tool = recognised("record", dict.fromkeys(map(column_name, headers), ""))
        presets = (*mapping.preset, tool) if tool else mapping.preset
        known = {*readers, *mapped_columns(MappingSettings(preset=presets), MAPPABLE)}
        with_tool = mapping.model_copy(update={"preset": presets})
        for number, header in enumerate(headers, 1):
            own = column_name(header) in known and header not in mapped
            key = column_name(header) if own else header
            if own and key in keys:
                raise InputError(f"{name} has the column {key} twice. Rename or delete one.")
            keys[key if key and key not in keys else f"column_{number}"] = None
        self.keys = list(keys)
        self._unnamed = [key for key, header in zip(keys, headers, strict=True) if not header]
        self._spreads_extra = "extra" not in mapped
        unmapped = [key for key in keys if key not in mapped]
        self._typed: list[tuple[str, Callable[[str], Any]]] = [
            (key, readers[key]) for key in unmapped if key in readers
        ]
        self._entry_readers = cells.entry_readers(mapping)
        self._entries = {key: entry for key in unmapped if (entry := _entry_in_header(key))}
        for entry, count in Counter(self._entries.values()).items():
            if count > 1:
                column = ".".join(entry)
                raise InputError(f"{name} has the column {column} twice. Rename or delete one.")
        self.has_tag_columns = any(field == "tags" for field, _ in self._entries.values())
        special = {*known, *mapped, *self._unnamed, *self._entries, "extra"}
        self.unknown = {key for key in keys if key not in special}
        """The keys whose cells go to `extra` as they are."""
        required = [
            keys.keys() & {*either[:2], *mapped_columns(with_tool, either)} for either in REQUIRED
        ]
        self._texts_only = required[1] == {"retrieved_texts"} and not mapping.retrieved_doc_ids
        self._required = set.union(*required) if all(required) else set()

    def record(self, values: Sequence[Any]) -> bytes:
        record = dict(zip(self.keys, values, strict=False))
        # Such a row is late feedback or a footer, and not a request that found nothing.
        if all(record.get(key) in (None, "") for key in self._required):
            record = {key: value for key, value in record.items() if key not in self._required}
        return self.part(record)

    def part(self, record: dict[str, Any]) -> bytes:
        """Some of a row's cells, by their keys."""
        for key in self._unnamed:
            if record.get(key) == "":
                del record[key]
        for key, read in self._typed:
            if type(record.get(key)) is str:
                record[key] = read(record[key])
        # Without a column of ids, it is an empty cell of texts that says nothing was found.
        if self._texts_only and "query" in record and record.get("retrieved_texts") is None:
            record["retrieved_texts"] = []
        for key, (field, name) in self._entries.items():
            value, others = record.pop(key, None), record.get(field) or {}
            value = self._entry_readers[field](value) if type(value) is str else value
            if value is not None and type(others) is dict:
                record[field] = others | {name: value}
        if record.get("answer_scores") in (None, ""):
            record.pop("answer_scores", None)
        if "extra" in record and self._spreads_extra:
            extra = record["extra"]
            spread_extra(record, structure(extra) if type(extra) is str else extra)
        return as_json(record)


def _entry_in_header(header: str) -> tuple[str, str] | None:
    """The field and the name, of a column that holds one tag or one answer score."""
    if tag := tag_in_header(header):
        return "tags", tag
    field, _, name = header.partition(".")
    is_score = column_name(field) == "answer_scores" and name.strip()
    return ("answer_scores", name.strip()) if is_score else None


def mapped_columns(mapping: MappingSettings, fields: Collection[str]) -> list[str]:
    """The headers that the paths of these fields may mean: a whole path, or its first key."""
    return [
        column
        for field, paths in mapped_paths(mapping).items()
        if field.partition(".")[0] in fields
        for path in paths
        for column in (path, path.replace("[", ".").partition(".")[0])
    ]
