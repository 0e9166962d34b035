"""Turns the rows of a CSV or Parquet file into JSON records."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from io import BufferedIOBase
from typing import IO, Any

import pyarrow as pa
from pydantic_core import to_json

from monitor.config.field_paths import mapped_paths
from monitor.config.ingest import MappingSettings
from monitor.errors import InputError
from monitor.ingest import cells
from monitor.ingest.blocks import Record
from monitor.ingest.suggestions import ALIASES
from monitor.limits import MIB
from monitor.passages.presets import PRESETS, recognised
from monitor.records import EXTRA_FIELDS, LogRecord
from monitor.tabular.lists import structure
from monitor.tabular.parquet import python_values
from monitor.tabular.reader import stream_table
from monitor.tabular.rows import column_name, tag_in_header

_PARQUET_BYTES = 4 * MIB
_PARQUET_ROWS = 2048
_MAPPABLE = ("results", *LogRecord.model_fields, *EXTRA_FIELDS)
_REQUIRED = (("query",), ("retrieved_doc_ids", "retrieved_texts", "results"))


def read_csv(stream: BufferedIOBase, name: str, mapping: MappingSettings) -> Iterator[Record]:
    mapped = _columns(mapping, _MAPPABLE)
    aliases = [alias for names in ALIASES.values() for alias in names]
    aliases += [key for preset in PRESETS.values() for key in preset.record.paths.get("query", ())]
    required = [either[0] for either in _REQUIRED]
    table = stream_table(stream, name, [*required, *LogRecord.model_fields, *mapped, *aliases])
    layout = _Layout(table.headers, name, mapping)
    for row in table.rows:
        written = _as_json(row.values)
        # A faulty row stays a list, so that no replay can take its shifted cells for a record.
        data = written if row.problem else layout.record(row.values)
        yield Record(f"row {row.number}", data, row.problem, written)


def read_parquet(file: IO[bytes], name: str, mapping: MappingSettings) -> Iterator[Record]:
    import pyarrow.parquet as pq

    number = 0
    try:
        parquet = pq.ParquetFile(file, buffer_size=MIB, pre_buffer=False)
        schema = parquet.schema_arrow
        layout = _Layout(schema.names, name, mapping)
        plain = [_plain_type(kind) for kind in schema.types]
        for batch in parquet.iter_batches(_rows_a_batch(parquet.metadata), use_threads=False):
            columns = [
                python_values(column.cast(kind, safe=False))
                for column, kind in zip(batch.columns, plain, strict=True)
            ]
            for values in zip(*columns, strict=True):
                number += 1
                yield Record(f"row {number}", layout.record(values), as_written=_as_json(values))
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(f"{name} cannot be read as Parquet after row {number}: {error}") from None


class _Layout:
    """Columns with the record's own names are typed here. The mapping types those that it moves,
    so that a rejected row can be replayed under another mapping."""

    def __init__(self, headers: Sequence[str], name: str, mapping: MappingSettings) -> None:
        readers, mapped = cells.readers(mapping), _columns(mapping, _MAPPABLE)
        keys: dict[str, None] = {}
        # A preset's columns follow the same rules of case and space as the record's own.
        tool = recognised("record", dict.fromkeys(map(column_name, headers), ""))
        presets = (*mapping.preset, tool) if tool else mapping.preset
        known = {*readers, *_columns(MappingSettings(preset=presets), _MAPPABLE)}
        with_tool = mapping.model_copy(update={"preset": presets})
        for number, header in enumerate(headers, 1):
            own = column_name(header) in known and header not in mapped
            key = column_name(header) if own else header
            if own and key in keys:
                raise InputError(f"{name} has the column {key} twice. Rename or delete one.")
            keys[key if key and key not in keys else f"column_{number}"] = None
        self._keys = list(keys)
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
        required = [
            keys.keys() & {*either[:2], *_columns(with_tool, either)} for either in _REQUIRED
        ]
        self._texts_only = required[1] == {"retrieved_texts"} and not mapping.retrieved_doc_ids
        self._required = set.union(*required) if all(required) else set()

    def record(self, values: Sequence[Any]) -> bytes:
        record = dict(zip(self._keys, values, strict=False))
        # Such a row is late feedback or a footer, and not a request that found nothing.
        if all(record.get(key) in (None, "") for key in self._required):
            record = {key: value for key, value in record.items() if key not in self._required}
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
            _spread_extra(record)
        return _as_json(record)


def _entry_in_header(header: str) -> tuple[str, str] | None:
    """The field and the name, of a column that holds one tag or one answer score."""
    if tag := tag_in_header(header):
        return "tags", tag
    field, _, name = header.partition(".")
    is_score = column_name(field) == "answer_scores" and name.strip()
    return ("answer_scores", name.strip()) if is_score else None


def _spread_extra(record: dict[str, Any]) -> None:
    """An archive has a request's unknown fields as JSON in one column, as `requests` does."""
    extra = record.pop("extra")
    fields = structure(extra) if type(extra) is str else extra
    if type(fields) is dict:
        # `requests` shows these both in `extra` and in columns of their own.
        repeated = {name for name in EXTRA_FIELDS if str(record.get(name)) == str(fields.get(name))}
        scores, logged = record.get("answer_scores"), fields.get("answer_scores")
        # The column has the late scores too, and `extra` those that were no numbers.
        if type(scores) is dict:
            repeated.add("answer_scores")
            fields["answer_scores"] = logged | scores if type(logged) is dict else scores
        if (fields.keys() - repeated).isdisjoint([*record, *LogRecord.model_fields]):
            record |= fields
            return
    if extra not in (None, ""):
        record["extra"] = extra


def _as_json(value: object) -> bytes:
    return to_json(value, bytes_mode="hex", fallback=str)


def _columns(mapping: MappingSettings, fields: Collection[str]) -> list[str]:
    """The headers that the paths of these fields may mean: a whole path, or its first key."""
    return [
        column
        for field, paths in mapped_paths(mapping).items()
        if field.partition(".")[0] in fields
        for path in paths
        for column in (path, path.replace("[", ".").partition(".")[0])
    ]


def _rows_a_batch(metadata: Any) -> int:
    size = sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups))
    return int(max(1, min(_PARQUET_ROWS, _PARQUET_BYTES * metadata.num_rows // max(size, 1))))


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """Python has no nanoseconds."""
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type)) for field in kind])
    return kind
