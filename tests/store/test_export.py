"""`ragmon sql -o`."""

import csv
import json
import signal
import subprocess
import threading
from datetime import UTC, datetime

import pyarrow.csv
import pyarrow.parquet
import pytest

from monitor.operate import export, query
from monitor.store.engines.embedded.connection import open_to_read
from monitor.store.traffic import text_copy, user_sql
from monitor.store.traffic.export_columns import for_file
from tests.support.commands import RAGMON
from tests.support.daemon import eventually
from tests.support.workspace import configured, record, store, write_records

AWKWARD = [
    "=1+1",
    "'=quoted",
    " @SUM(A1)",
    "\u00a0-2+3",
    "\tx",
    'a,"b"\r\nc;d',
    "-5",
    "日本語 😀",
    "007",
]
RECORDS = [
    record(
        request_id=f"{text}{n}".strip(),
        timestamp=f"2026-03-02T10:00:0{n}{'.25' * (n % 2)}+02:00",
        query=text,
        answer=text if n else None,
        retrieved_doc_ids=["007", f"{text}!"] if n else [],
        retrieved_texts=[text, None] if n else None,
        retrieved_sources=["a, b.pdf", None] if n else None,
        retrieval_scores=[0.1 + 0.2, None] if n else None,
        tags={"tenant": f"<{text}>"} if n % 2 else None,
        feedback="down" if n % 2 else None,
        total_latency_ms=1.0,
        plan={"seats": [n]},
        answer_scores={"helpful": 0.5} if n % 2 else None,
        user_id=f"u{n}",
    )
    for n, text in enumerate(AWKWARD)
]
TYPES = """
    SELECT 1 AS a, 2 AS a, sum(3) AS "it's a ""sum"" too", 'nan'::DOUBLE AS nan,
        [1.5, 'inf'::DOUBLE] AS l, MAP {'k': [TIMESTAMPTZ '2026-03-02 10:00+02']} AS m,
        {'x': 'nan'::DOUBLE, 'y': (1, 'b')} AS s,
        '{"j": [1]}'::JSON AS j, INTERVAL 90 SECONDS AS i, TIMESTAMPTZ '2026-03-02 10:00+02' AS t
"""
AS_JSON = {"a": 1, "a_1": 2, 'it\'s a "sum" too': 3, "nan": None, "l": [1.5, None]}
AS_JSON |= {"m": {"k": ["2026-03-02T08:00:00.000000Z"]}, "s": {"x": None, "y": {"1": 1, "2": "b"}}}
AS_JSON |= {"j": {"j": [1]}, "i": 90, "t": "2026-03-02T08:00:00.000000Z"}


class InProcess:
    def __init__(self, ws):
        self.settings, self._ws = ws.settings, ws

    def call(self, operation, *arguments):
        return operation(self._ws, *arguments)


def exported(ws, sql, path):
    export.export_query(InProcess(ws), sql, path)
    return path


def cells(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_each_form_is_ingested_again_as_the_same_requests(ragmon, tmp_path):
    fields = "* EXCLUDE (received_at, seq)"
    stored = f"SELECT {fields} FROM requests ORDER BY timestamp"
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", RECORDS))
    before = ragmon("sql", stored, "--json").json
    assert [row["retrieved_texts"] for row in before[1:]] == [[text, None] for text in AWKWARD[1:]]
    for form in ("csv", "parquet", "jsonl"):
        path, again = tmp_path / f"out.{form}", ("--data-dir", tmp_path / form)
        written = ragmon("sql", "FROM requests", "-o", path, "--json").json
        assert written == {"rows": len(RECORDS), "file": str(path)}
        assert ragmon(*again, "ingest", path, "--json").json["stored"] == len(RECORDS)
        assert ragmon(*again, "sql", stored, "--json").json == before, form


def test_values_keep_their_types(ws, tmp_path):
    assert json.loads(exported(ws, TYPES, tmp_path / "a.jsonl").read_text()) == AS_JSON
    at = datetime(2026, 3, 2, 8, tzinfo=UTC)
    [row] = pyarrow.csv.read_csv(exported(ws, TYPES, tmp_path / "a.csv")).to_pylist()
    assert row | {name: json.loads(row[name]) for name in "lmsj"} == AS_JSON | {"t": at}
    table = pyarrow.parquet.read_table(exported(ws, TYPES, tmp_path / "a.parquet"))
    [row] = table.to_pylist(maps_as_pydicts="strict")
    assert (row["m"], row["t"], row["l"], row["i"]) == ({"k": [at]}, at, [1.5, float("inf")], 90)
    assert table.schema.types[2] == pyarrow.int64()


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl"])
def test_every_type_of_duckdbs_can_be_written(ws, form):
    with ws.db.session() as cursor:
        every = cursor.sql("SELECT * EXCLUDE (hugeint, uhugeint) FROM test_all_types()")
        table = for_file(every, form).to_arrow_table()
    path = ws.settings.data_dir / f"every.{form}"
    export._write(path, form, int, query.QueryStream(table.schema, [], iter(table.to_batches())))
    read = {"csv": lambda path: cells(path)[1:], "parquet": pyarrow.parquet.read_table}.get(
        form, lambda path: [json.loads(line, parse_constant=pytest.fail) for line in path.open()]
    )
    assert len(read(path)) == 3


def test_a_spreadsheet_finds_no_formula_and_no_row_is_blank(ws, tmp_path):
    store(ws, RECORDS)
    sql = 'SELECT answer AS "=a" FROM requests ORDER BY seq'
    guarded = ["'=a", "", *(f"'{text}" for text in AWKWARD[1:5]), *AWKWARD[5:]]
    assert cells(exported(ws, sql, tmp_path / "a.csv")) == [[cell] for cell in guarded]


def test_rows_are_in_order_across_row_groups_and_outlast_the_interactive_limits(
    ragmon, tmp_path, monkeypatch
):
    monkeypatch.setenv("RAGMON_STORE__SQL_TIMEOUT_SECONDS", "0.001")
    monkeypatch.setattr(query, "MAX_RESULT_BYTES", 1)
    monkeypatch.setattr(export, "_ROW_GROUP_BYTES", 20_000)
    path = tmp_path / "a.parquet"
    assert "9,000 rows" in ragmon("sql", "FROM range(9000) ORDER BY 1 DESC", "-o", path).out
    assert pyarrow.parquet.read_table(path)[0].to_pylist() == list(range(8999, -1, -1))
    assert pyarrow.parquet.read_metadata(path).num_row_groups > 2


@pytest.mark.embedded_only
def test_records_too_wide_for_a_usual_batch_are_exported_in_smaller_ones(ws, tmp_path):
    store(ws, [record(answer="word " * 200_000) for _ in range(70)])
    small = configured(ws, store={"sql_memory_mb": 384})
    sql = "SELECT answer, answer, answer, answer, answer FROM requests"
    path = exported(small, sql, tmp_path / "a.parquet")
    assert pyarrow.parquet.read_metadata(path).num_rows == 70


def test_a_failure_leaves_the_earlier_file_and_nothing_else(ragmon, tmp_path, monkeypatch):
    (folder := tmp_path / "out").mkdir()
    (path := folder / "a.csv").write_text("earlier")
    late = "SELECT if(range < 300000, 1, error('too late')) FROM range(400000)"
    failed = {
        "too late": ragmon("sql", late, "-o", path),
        "must end in": ragmon("sql", "SELECT 1", "-o", folder / "a.xlsx"),
        "Cannot write": ragmon("sql", "SELECT 1", "-o", folder / "missing" / "a.csv"),
    }
    monkeypatch.setenv("RAGMON_STORE__EXPORT_TIMEOUT_SECONDS", "0.01")
    failed["store.export_timeout_seconds"] = ragmon("sql", "SELECT 1", "-o", path)
    for cause, outcome in failed.items():
        assert (outcome.status, cause in outcome.err) == (2, True), outcome.err
    assert {each.name: each.read_text() for each in folder.iterdir()} == {"a.csv": "earlier"}


def test_an_export_that_is_stopped_leaves_no_part_behind(tmp_path):
    (folder := tmp_path / "out").mkdir()
    slow = "SELECT md5(repeat(range::VARCHAR, 1000)) FROM range(100000000)"
    with subprocess.Popen([*RAGMON, "sql", slow, "-o", folder / "a.csv"]) as command:
        try:
            eventually(lambda: list(folder.glob("*/a.csv")))
        finally:
            command.send_signal(signal.SIGTERM)
    assert (command.returncode, list(folder.iterdir())) == (130, [])


@pytest.mark.embedded_only
def test_an_export_that_is_overtaken_starts_again_with_an_empty_file(ws, tmp_path):
    store(ws, [record()])
    attempts = []

    def compact_once(rows):
        attempts.append(rows)
        if len(attempts) == 1:
            ws.db.compact(threading.Event())

    path, sql = tmp_path / "a.jsonl", "SELECT query FROM requests, range(50000)"
    assert export.export_query(InProcess(ws), sql, path, compact_once) == 50_000
    assert attempts.count(attempts[0]) == 2
    assert len(path.read_text().splitlines()) == 50_000


@pytest.mark.parametrize("room", [10**9, 0])
def test_texts_are_the_same_from_their_copy_and_without_room_for_one(
    ragmon, data_dir, tmp_path, monkeypatch, room
):
    monkeypatch.setattr(text_copy, "LOOK_UPS_BEFORE_COPYING", 0)
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", RECORDS))
    with open_to_read(next(data_dir.glob("*.duckdb")), 256, tmp_path / "scratch", room) as cursor:
        reader, _ = user_sql.run(cursor, "SELECT retrieved_texts FROM requests ORDER BY seq")
        assert reader.read_all()[0].to_pylist() == [one["retrieved_texts"] for one in RECORDS]
