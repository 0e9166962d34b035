"""Rows that are far wider than most. `benchmarks.limits` does the same at full size."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.settings import Settings
from monitor.limits import MIB
from monitor.review.export import export_queue
from monitor.review.sampling import draw_sample
from monitor.store import padding, repadding
from monitor.store.engines.embedded.folder import DATABASE_FILE
from monitor.weeks import Week
from monitor.workspace import open_workspace
from tests.support.spans import START, llm, retriever, send, span
from tests.support.workspace import record, store, write_records

pytestmark = pytest.mark.embedded_only

# Without padding, these do not fit in the least memory.
COUNT, WIDE = 1_000, "x" * 70_000
LONG_AGO = datetime.now(UTC) - timedelta(days=60)
_TEXTS = st.none() | st.integers(0, 9_000).map("é".__mul__)


@pytest.fixture(autouse=True)
def least_memory(monkeypatch):
    monkeypatch.setenv("RAGMON_STORE__MEMORY_LIMIT_MB", "128")


def wide_log(path, count=COUNT, **fields):
    records = (record(request_id=n, timestamp=LONG_AGO, **fields) for n in range(count))
    return write_records(path / "log.jsonl", records)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(_TEXTS, st.none() | st.lists(_TEXTS, max_size=3)), min_size=2))
def test_a_row_gets_a_slot_for_each_share_of_its_bytes(rows):
    texts, lists = zip(*rows, strict=True)
    maps = [items and {str(n): item for n, item in enumerate(items)} for items in lists]
    table = pa.table(
        {
            "seq": range(len(rows)),
            "text": pa.array(texts, pa.string()),
            "list": pa.array(lists, pa.list_(pa.string())),
            "map": pa.array(maps, pa.map_(pa.string(), pa.string())),
        }
    )[1:]
    padded = padding.padded("review_requests", table).to_pylist()
    for row in table.to_pylist():
        own, *rest = [one for one in padded if one["seq"] == row["seq"]]
        items = [len((item or "").encode()) + 16 for item in row["list"] or ()]
        size = len((row["text"] or "").encode()) + 2 * sum(items) + len(items)
        assert (own.pop("padding", None), own) == (None, row)
        spacer = dict.fromkeys(row) | {"seq": row["seq"], "padding": True}
        assert rest == [spacer] * (size // padding.SLOT_BYTES)


def test_wide_rows_with_late_feedback_are_sorted_in_little_memory(ragmon, tmp_path, monkeypatch):
    monkeypatch.setenv("RAGMON_STORE__SQL_MEMORY_MB", "384")
    late = {"request_id": 1999, "feedback": "down", "answer_scores": {"correct": 0}}
    ragmon("ingest", wide_log(tmp_path, 2000, trace=WIDE), write_records(tmp_path / "late", [late]))
    [latest, *_] = ragmon("sql", "FROM requests ORDER BY seq DESC LIMIT 10", "--json").json
    assert (latest["feedback"], latest["answer_scores"]) == ("down", {"correct": 0})


def test_a_released_store_of_wide_rows_is_shown_backed_up_and_pruned(
    released, ragmon, start_daemon, tmp_path, monkeypatch
):
    released("ingest", wide_log(tmp_path, trace=WIDE), store__memory_limit_mb=256)
    daemon = start_daemon()
    daemon.http.post("/v1/logs", json={"request_id": 7, "feedback": "down"}).raise_for_status()
    assert WIDE in daemon.http.get("/requests/8").text
    assert "/requests/8" in daemon.http.get("/requests?only=down").text
    assert daemon.http.get("/requests?user=nobody").status_code == 200
    assert ragmon("backup", tmp_path / "backup").status == 0
    daemon.stop()

    monkeypatch.setenv("RAGMON_DATA_DIR", str(tmp_path / "restored"))
    monkeypatch.setenv("RAGMON_RETENTION__DAYS", "21")
    monkeypatch.setenv("RAGMON_RETENTION__ARCHIVE_DIR", str(tmp_path / "archive"))
    assert ragmon("restore", tmp_path / "backup").status == 0
    assert ragmon("prune").status == 0
    archived = pq.read_table(list((tmp_path / "archive").glob("requests-*")), columns=["extra"])
    assert [json.loads(one.as_py()) for one in archived["extra"]] == [{"trace": WIDE}] * COUNT
    assert ragmon("sql", "FROM request_log_padded", "--json").json == []


def test_wide_rejects_are_replayed(ragmon, tmp_path, monkeypatch):
    ragmon("ingest", wide_log(tmp_path, query=None, question="why", trace=WIDE))
    monkeypatch.setenv("RAGMON_MAPPING__QUERY", "question")
    assert ragmon("rejects", "replay", "--json").json["stored"] == COUNT
    assert ragmon("sql", "FROM rejects_padded", "--json").json == []


def test_one_batch_of_the_longest_lists_and_texts_is_stored(data_dir):
    longest = [record(retrieved_doc_ids=["d"] * 10_000)] * 450
    texts = [record(retrieved_texts=[f"{n}{WIDE}", None]) for n in range(900)]
    with open_workspace(Settings(data_dir=data_dir, store={"memory_limit_mb": 128})) as ws:
        assert store(ws, longest + texts).stored == 1_350
        assert ws.db.value("SELECT count(DISTINCT hash(text)) FROM passage_texts") == 900
        assert ws.db.value("SELECT sum(len(retrieved_doc_ids)) FROM requests") == 4_501_800


def test_a_request_is_padded_for_its_long_passages():
    hashes = pa.array([[1], None, [1, 2, None, 1], [], [2]], pa.list_(pa.uint64()))
    rows = pa.table({"seq": range(5), "text_hashes": hashes})[1:]
    texts = pa.table({"text_hash": pa.array([1, 2], pa.uint64()), "text": [WIDE, "short"]})
    assert padding.padded("request_log", rows, texts)["seq"].to_pylist() == [1, *[2] * 9, 3, 4]


def test_a_late_answer_brings_its_padding(ws):
    send(ws, [span(2, 1, (0, 5), retriever())])
    send(ws, [span(3, 1, (5, 9), llm(WIDE)), span(1)])
    assert ws.db.rows("SELECT timestamp, answer FROM requests") == [
        {"timestamp": START, "answer": WIDE}
    ]
    for table in ("request_log_padded", "spans_padded"):
        assert ws.db.value(f"SELECT count(padding) FROM {table}") == len(WIDE) // 4_096


def test_an_upgrade_that_is_cut_off_goes_on_in_order(released, tmp_path, data_dir, monkeypatch):
    released("ingest", wide_log(tmp_path, 600, trace="x" * 5_000))
    before = released("sql", "FROM request_log", "--json").json
    monkeypatch.setattr(repadding, "_STEP_BYTES", MIB)
    steps = [padding.padded]
    with monkeypatch.context() as cut_off:
        cut_off.setattr(padding, "padded", lambda *given: steps.pop()(*given))
        with pytest.raises(IndexError), open_workspace(Settings(data_dir=data_dir)):
            pass
    with duckdb.connect(data_dir / DATABASE_FILE, read_only=True) as half_way:
        assert half_way.execute("SELECT count(*) FROM request_log").fetchall() == [(256,)]
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        after = ws.db.rows("SELECT seq, request_id, id_hash, extra FROM request_log")
    assert [row | {"extra": json.loads(row["extra"])} for row in after] == [
        {name: row[name] for name in after[0]} for row in before
    ]


def test_an_upgrade_does_not_begin_on_a_full_disk(released, small_disk, tmp_path, data_dir):
    released("ingest", wide_log(tmp_path, 3))
    copy = shutil.copytree(data_dir, small_disk.from_outside / "data") / DATABASE_FILE
    small_disk.fill()
    assert "The file was not changed. Free some room" in small_disk.ragmon("report").err
    assert copy.read_bytes() == (data_dir / DATABASE_FILE).read_bytes()


def test_a_sample_and_its_sheet_cut_long_texts(ws):
    store(ws, [record(timestamp=LONG_AGO, query=WIDE * 4, retrieved_texts=[WIDE, "short"])])
    week = Week.containing(LONG_AGO, UTC)
    draw_sample(ws, "default", week, datetime.now(UTC))
    rows = map(json.loads, export_queue(ws, "default", week, "jsonl").data.splitlines())
    lengths = {(len(row["query"]), len(row["passage"])) for row in rows}
    assert lengths == {(32_000, 32_000), (32_000, 5)}
    sql = "SELECT length(query) FROM requests UNION ALL SELECT length(query) FROM review_requests"
    assert ws.db.column(sql) == [280_000, 250_000]
