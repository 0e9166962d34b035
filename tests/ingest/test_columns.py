"""Reading whole columns gives what reading each record with pydantic gives."""

import csv
import io
import json
from dataclasses import fields
from datetime import UTC, datetime
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from pydantic_core import core_schema, to_json

from monitor.config.settings import Settings
from monitor.ingest import batching, blocks, cell_columns, tables
from monitor.ingest.column_checks import CLEAN, check_for
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.records import RESULT_FIELDS, LogRecord
from monitor.tabular import cell_blocks, reader
from tests.support.odd_records import NUMBERS, TEXTS, TIMES, odd_line, odd_record, sound_record
from tests.support.workspace import configured, record, store

NOW = datetime(2026, 3, 3, tzinfo=UTC)
REDACTING = {"privacy": {"redact": ["email", "phone", "card"]}}


def read(source, settings, in_columns, monkeypatch):
    """Each table's rows, and the share of the records that pydantic was given whole."""
    monkeypatch.setattr(batching, "FEWEST_FOR_COLUMNS", 1)
    parser, parsed = RecordParser(settings), []
    parser.batches_without_columns = 0 if in_columns else 10**9
    parse = parser.parse
    parser.parse = lambda payload: parsed.append(payload) or parse(payload)
    batches = [batching.build_batch(block, parser, NOW) for block in source()]
    batch = batches[0].join(batches)
    rows = {table.name: getattr(batch, table.name).to_pylist() for table in fields(batch)}
    return rows, len(parsed) / len(batch)


def assert_both_ways_agree(source, settings, monkeypatch):
    expected, _ = read(source, settings, False, monkeypatch)
    found, one_by_one = read(source, settings, True, monkeypatch)
    for name, rows in expected.items():
        # As text, so that -0.0 is not 0.0.
        for row, same in zip(rows, found[name], strict=True):
            assert repr(same) == repr(row)
    assert len(expected["requests"]) > len(expected["rejects"]) > 0
    return one_by_one


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def renamed(record):
    return {RENAMED.get(name, name): value for name, value in record.items()}


def as_langchain(logged):
    ids, texts = logged.get("retrieved_doc_ids"), logged.get("retrieved_texts")
    if type(ids) is not list or type(texts) is not list:
        return logged
    docs = [{"id": one, "page_content": text} for one, text in zip(ids, texts, strict=False)]
    return without(logged, *RESULT_FIELDS) | {"found": docs}


RENAMED = {"query": "asked", "retrieved_doc_ids": "hits", "total_latency_ms": "took"}
SHAPES = {
    "clean": (dict, {}),
    "unknown fields": (lambda r: {"user_id": 7, **r, "log": {"level": "INFO", "t": 0.5}}, {}),
    "texts only": (lambda r: without(r, "retrieved_doc_ids"), {}),
    "null ids": (lambda r: r | {"retrieved_doc_ids": [None] * 3 if r.get("query") else []}, {}),
    "redacted": (lambda r: r | {"user_id": r.get("llm_model")}, REDACTING),
    "dropped": (
        lambda r: r | {"log": {"level": "INFO", "ip": "ann@example.org", "by": "bo@example.org"}},
        {"privacy": REDACTING["privacy"] | {"drop": ["answer", "log.ip", "tags.tenant"]}},
    ),
    "texts dropped": (
        lambda r: without(r, "retrieved_doc_ids") if len(r) % 2 else r,
        {"privacy": {"drop": ["retrieved_texts", "query"]}},
    ),
    "unidentified": (lambda r: without(r, "request_id", "timestamp"), {}),
    "mapped": (renamed, {"mapping": RENAMED | {"latency_unit": "s"}}),
}


JSON = SHAPES | {
    "recognised": (as_langchain, {}),
    "recognised and dropped": (as_langchain, {"privacy": {"drop": ["found[*].page_content"]}}),
    "recognised and mapped": (as_langchain, {"mapping": {"user_id": "pipeline"}}),
}


@pytest.mark.parametrize("shape", JSON)
def test_json_records_agree(shape, monkeypatch, seed=0):
    random, (reshaped, settings) = Random(f"{shape}{seed}"), JSON[shape]
    lines = []
    for number in range(1250):
        logged, chance = sound_record(random, number), random.random()
        if chance < 0.08:
            lines.append(odd_line(random, reshaped(logged)))
        else:
            logged = odd_record(random, logged) if chance < 0.35 else logged
            lines.append(json.dumps(reshaped(logged), ensure_ascii=number % 2).encode())
    some = [
        Payloads("file", lines[at : at + 250], str, hash, refused={3: "no"}, skip_blank=True)
        for at in range(0, len(lines), 250)
    ]
    monkeypatch.setattr(batching, "_BATCHES_WITHOUT_COLUMNS", 0)
    assert assert_both_ways_agree(lambda: some, Settings(**settings), monkeypatch) < 0.6


def with_tag_columns(logged):
    return without(logged, "tags") | {"tags.Tenant": logged.get("tags") and "acme", "": ""}


def with_results(logged):
    ids = logged.get("retrieved_doc_ids")
    results = [{"id": one, "score": 0.5} for one in ids] if type(ids) is list else ids
    return without(logged, "retrieved_doc_ids") | {"docs": results}


TABLES = SHAPES | {
    "mapped as it is": (renamed, {"mapping": RENAMED | {"llm_model": "plan", "user_id": "answer"}}),
    "tag columns": (with_tag_columns, {}),
    "archive": (lambda r: r | {"extra": '{"plan": "pro"}', "seq": 1, "received_at": "now"}, {}),
    "results": (with_results, {"mapping": {"results": "docs"}}),
    "decimal comma": (dict, {"mapping": {"decimal_mark": ",", "timestamp_format": "%d/%m/%Y"}}),
}
LISTS = [
    json.dumps,
    repr,
    lambda items: json.dumps(items, ensure_ascii=False, separators=",:"),
    lambda items: f"[{', '.join(map(str, items))}]",
    *(lambda items, gap=gap: gap.join(map(str, items)) for gap in (";", "; ", "|", ",", ", ")),
]


def table_rows(random, reshaped, count):
    rows = (sound_record(random, number) for number in range(count))
    return [reshaped(odd_record(random, row) if random.random() < 0.3 else row) for row in rows]


def as_csv(random, rows):
    keys, text = list(dict.fromkeys(key for row in rows for key in row)), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(keys)
    for number, row in enumerate(rows):
        if number % 100 == 0:
            spellings = {key: random.choice(LISTS[: 3 if "texts" in key else None]) for key in keys}
        cells = [
            spellings[key](value) if type(value := row.get(key)) is list else value for key in keys
        ]
        writer.writerow(random.choice([cells] * 200 + [cells[:-3], [*cells, "more"]]))
    return text.getvalue().encode()


def as_parquet(random, rows):
    """A column has one type, so a value of another is left out."""
    kinds = {
        "timestamp": random.choice([pa.string(), pa.timestamp("ns"), pa.timestamp("ms", "+02:00")]),
        "tags": random.choice([None, pa.map_(pa.string(), pa.string())]),
        "retrieval_scores": pa.large_list(random.choice([pa.float32(), pa.float64()])),
        "pipeline": pa.dictionary(pa.int32(), pa.string()),
    }
    columns = {}
    for key in dict.fromkeys(key for row in rows for key in row):
        values = [row.get(key) for row in rows]
        usual = [value for value in values if value and key != "plan"][:20] or ["a"]
        kind = kinds.get(key) or max(types := [*map(type_of, usual)], key=types.count)
        columns[key] = pa.concat_arrays([typed(value, kind) for value in values])
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def type_of(value):
    try:
        return pa.infer_type([value])
    except pa.ArrowException:
        return pa.string()


def typed(value, kind):
    try:
        if pa.types.is_timestamp(kind):
            value = datetime.fromisoformat(value)
        return pa.array([value], kind)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        return pa.nulls(1, kind)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(cell_blocks, "BLOCK_LENGTH", 30_000)
    monkeypatch.setattr(reader, "_PIECE_BYTES", 1_000)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)
    monkeypatch.setattr(tables, "_PARQUET_ROWS", 100)
    monkeypatch.setattr(batching, "_BATCHES_WITHOUT_COLUMNS", 0)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("shape", TABLES)
def test_rows_of_tables_agree(shape, monkeypatch, seed=0):
    random, (reshaped, given) = Random(f"{shape}{seed}"), TABLES[shape]
    rows, settings = table_rows(random, reshaped, 300), Settings(**given)
    for write, read_blocks in ((as_csv, tables.read_csv), (as_parquet, tables.read_parquet)):
        data = write(random, rows)

        def source(data=data, read_blocks=read_blocks):
            return read_blocks(io.BytesIO(data), "f", settings.mapping)

        assert assert_both_ways_agree(source, settings, monkeypatch) < 0.6


@pytest.mark.parametrize(
    "field",
    [
        "request_id",
        "timestamp",
        "answer",
        "total_latency_ms",
        "retrieved_doc_ids",
        "retrieval_scores",
        "retrieved_texts",
    ],
)
def test_arrow_reads_a_cell_as_python_does(field, monkeypatch, seed=0):
    random, mapping = Random(f"{field}{seed}"), Settings().mapping
    pieces = [*"017.-e:,;' a_[(#", "E+", "00", *(text for text in TEXTS if len(text) < 9)]

    def item():
        made = "".join(random.choices(pieces, k=random.randint(1, 3)))
        if field == "timestamp":
            return random.choice(
                [*random.sample(TIMES, 3), "2026-03-02T10:00:00.25Z", made]
            ).replace("02-30", "02-28")
        number = round(random.uniform(-9, 9) * 10 ** random.randint(-7, 16), random.randrange(20))
        usual = number if field.endswith(("_ms", "scores")) else random.choice(["d-1", "a.pdf"])
        return random.choice([usual, usual, made, random.choice(NUMBERS)])

    for spell in LISTS if field.startswith("retriev") else [lambda items: str(items[0])] * 3:
        texts = pa.array(spell([item() for _ in range(random.randint(1, 3))]) for _ in range(400))
        values, unread = cell_columns.read_column(field, texts, mapping)
        with monkeypatch.context() as patch:
            patch.setattr(cell_columns, "_usual_spellings", lambda _: {})
            expected, failed = cell_columns.read_column(field, texts, mapping)
        # The checks find what is out of bounds, where pydantic refuses or tidies it at once.
        doubted = unread | check_for(CLEAN[field])(values)
        assert doubted[failed].all()
        for text, value, same in zip(
            *(a.filter(~doubted).to_pylist() for a in (texts, values, expected)), strict=True
        ):
            assert repr(value) == repr(same), text


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_rows_place_is_the_hash_of_the_cells_up_to_it(form):
    """As in 0.1.0, so that a file loaded then is not stored again."""
    rows = [[f"{chr(n % 200 + 1)}é{n}".strip() + "." * 100, "a"] for n in range(1000)]
    table, file = (
        pa.table(list(zip(*rows, strict=True)), ["query", "retrieved_doc_ids"]),
        io.BytesIO(),
    )
    (pq.write_table if form == "parquet" else pa.csv.write_csv)(table, file)
    done = 0
    read_blocks = getattr(tables, f"read_{form}")
    for number, block in enumerate(
        read_blocks(io.BytesIO(file.getvalue()), "f", Settings().mapping)
    ):
        done += len(block.data)
        if number % 3 != 1:
            lines = b"".join(to_json(row) + b"\n" for row in rows[:done])
            assert block.place(len(block.data) - 1) == xxhash.xxh3_64_intdigest(lines)
    assert number > 2


def test_a_time_that_python_cannot_hold_costs_only_its_row():
    times = pa.array([1790000000 * 10**6, 2**63 - 1], pa.timestamp("us", "UTC"))
    table = {"query": ["a", "b"], "retrieved_doc_ids": [["d"], ["d"]], "timestamp": times}
    pq.write_table(pa.table(table), file := io.BytesIO())
    [block] = tables.read_parquet(file, "f", Settings().mapping)
    batch = batching.build_batch(block, RecordParser(Settings()), NOW)
    assert batch.requests["query"].to_pylist() == ["a"]
    assert batch.rejects["reason"][0].as_py().startswith("timestamp: must be")
    assert json.loads(block.data[0])["timestamp"] == "2026-09-21T14:13:20Z"


@pytest.mark.parametrize(
    ("logged", "drop", "stored"),
    [
        ({"extra": {"plan": "pro"}}, [], {"plan": "pro"}),
        ({"extra": None, "seq": 4, "received_at": "then", "user_id": None}, [], None),
        ({"extra": {"seq": "own"}, "seq": 4, "received_at": "then"}, [], {"seq": "own"}),
        (
            {"extra": {"plan": "pro"}, "level": "INFO"},
            [],
            {"extra": {"plan": "pro"}, "level": "INFO"},
        ),
        ({"extra": {"a": 1, "b": 2, "c": 3}}, ["extra.a", "b"], {"c": 3}),
    ],
)
def test_the_extra_of_an_export_is_not_nested_but_a_loggers_own_is(ws, logged, drop, stored):
    store(configured(ws, privacy={"drop": drop}), [record(**logged)])
    assert json.loads(ws.db.value("SELECT extra FROM requests") or "null") == stored


def test_a_limit_without_a_check_is_refused():
    with pytest.raises(LookupError, match="str pattern"):
        check_for(core_schema.list_schema(core_schema.str_schema(pattern="a+")))


def test_the_checks_know_every_validator_of_the_record():
    validators = LogRecord.__pydantic_decorators__
    assert [*validators.model_validators, *validators.field_validators] == ["_line_up_results"]
