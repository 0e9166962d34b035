from random import Random

import pyarrow as pa
import pytest

from monitor.store.engines.embedded.connection import open_to_read
from monitor.store.engines.embedded.folder import DATABASE_FILE
from monitor.store.traffic import user_sql
from monitor.store.traffic.text_copy import TextCopy
from tests.support.workspace import record, write_records


@pytest.fixture
def sql(ragmon, tmp_path):
    records = [
        record(request_id="1", retrieved_texts=["shared", None], plan={"name": "pro"}),
        record(request_id="2", retrieved_texts=["shared", "own"], tags={"tenant": "acme"}),
        record(request_id="3", query="[bold]\x1b[2Jx"),
    ]
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", records))
    return lambda query, *options: ragmon("sql", query, *options)


def test_texts_come_back_in_place_though_each_is_stored_once(sql):
    rows = sql("SELECT retrieved_texts AS t FROM requests ORDER BY request_id", "--json").json
    assert [row["t"] for row in rows] == [["shared", None], ["shared", "own"], None]
    assert sql("SELECT count(*) AS n FROM passage_texts", "--json").json == [{"n": 2}]


def test_unknown_fields_and_tags_can_be_queried(sql):
    query = "SELECT request_id, extra FROM requests WHERE (extra->>'$.plan.name') = 'pro'"
    assert sql(query, "--json").json == [{"request_id": "1", "extra": {"plan": {"name": "pro"}}}]
    query = "SELECT tags FROM requests WHERE tags['tenant'] = 'acme';"
    assert sql(query, "--json").json == [{"tags": {"tenant": "acme"}}]


def test_sorted_requests_have_the_same_late_thumbs_and_scores_as_unsorted(ragmon, tmp_path):
    random = Random(0)

    def said():
        scores = {random.choice("abc"): random.random()}
        both = {"feedback": random.choice(["up", "down"]), "answer_scores": scores}
        return dict(random.sample(list(both.items()), random.randint(1, 2)))

    records = [
        record(request_id=n // 2, pipeline="ab"[n % 2], **random.choice([{}, said()]))
        for n in range(120)
    ]
    for _ in range(150):
        whose = {"request_id": random.randrange(70), "pipeline": random.choice(["a", "b", None])}
        records.append(whose | said())
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", records))
    joined = sorted(ragmon("sql", "FROM requests", "--json").json, key=lambda row: -row["seq"])
    assert {row["feedback"] for row in joined} == {"up", "down", None}
    assert ragmon("sql", "FROM requests ORDER BY seq DESC", "--json").json == joined
    query = "SELECT seq FROM requests WHERE feedback = 'down' ORDER BY seq DESC LIMIT 9"
    downs = [{"seq": row["seq"]} for row in joined if row["feedback"] == "down"]
    assert ragmon("sql", query, "--json").json == downs[:9]


@pytest.mark.embedded_only
@pytest.mark.parametrize(
    ("query", "seqs", "looked_up"),
    [
        ("FROM requests WHERE seq % 50 = 0", [50, 100], 2),
        ("FROM Requests r WHERE abs(r.seq)::INT % 50 = 1 AND user_id IS NULL", [1, 51], 2),
        ("SELECT *, seq + 1 AS place FROM requests WHERE place % 50 = 0", [49, 99], 100),
        ("FROM requests WHERE retrieved_texts[1]::INT % 50 = 0", [50, 100], 100),
        ("FROM requests WHERE seq % 50 = 0 UNION FROM requests WHERE seq = 7", [7, 50, 100], None),
        ("FROM requests WHERE seq % 50 = (SELECT min(seq) FROM requests)", [1, 51], None),
        ("FROM requests WHERE seq % 50 = 0 AND random() < 2", [50, 100], 100),
    ],
)
def test_a_filter_comes_before_the_texts_where_that_cannot_change_the_rows(
    ragmon, data_dir, tmp_path, monkeypatch, query, seqs, looked_up
):
    records = [record(retrieved_texts=[str(n), None]) for n in range(1, 101)]
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", records))
    wanted, read = [], TextCopy.__call__
    monkeypatch.setattr(TextCopy, "__call__", lambda *call: wanted.append(call[1]) or read(*call))
    with open_to_read(data_dir / DATABASE_FILE, 256, tmp_path / "scratch", 0) as cursor:
        rows = user_sql.run(cursor, query)[0].read_all().sort_by("seq")
    assert rows["retrieved_texts"].to_pylist() == [[str(seq), None] for seq in seqs]
    assert looked_up in (None, len(pa.concat_arrays(wanted).drop_null()))


def test_every_kind_of_value_is_strict_json(sql):
    query = """SELECT 'nan'::DOUBLE a, ['inf'::DOUBLE] b, sum(2) c, 1.5 c, 'x\\xFF'::BLOB d,
        TIMESTAMPTZ '2026-01-01 01:00:00+01' e, INTERVAL 90 SECONDS f"""
    expected = {"a": None, "b": [None], "c": 2, "c_1": 1.5, "d": "x\\xff"}
    expected |= {"e": "2026-01-01T00:00:00+00:00", "f": "P0M0DT90.000000S"}
    assert sql(query, "--json").json == [expected]


def test_a_question_stays_text_in_the_terminal(sql):
    shown = sql("SELECT query FROM requests WHERE request_id = '3'").out
    assert "[bold]" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM request_log_padded",
        "WITH d AS (DELETE FROM request_log_padded RETURNING *) SELECT count(*) FROM d",
        "SELECT 1; DROP TABLE rejects",
        "EXPLAIN ANALYZE DELETE FROM request_log_padded",
        "SET memory_limit = '1MB'",
        "COPY requests TO '{folder}/staging/out.csv'",
        "FROM read_blob('{folder}/" + DATABASE_FILE + "')",
        "FROM query('FROM read_blob(''{folder}/" + DATABASE_FILE + "'')')",
        "FROM '{folder}/../logs.jsonl'",
        "CALL checkpoint()",
        "SELEC 1",
        "FROM nothing",
        "",
    ],
)
def test_anything_but_reading_the_store_is_refused(sql, data_dir, query):
    outcome = sql(query.format(folder=data_dir))
    assert (outcome.status, outcome.out) == (2, "")
    assert sql("SELECT count(*) AS n FROM requests", "--json").json == [{"n": 3}]


@pytest.mark.parametrize(
    ("query", "fault"),
    [("SELECT '\udcff'", "UTF-8"), ("SELECT 1" + "+1" * 900, "too deeply")],
    ids=["bytes", "depth"],
)
def test_a_query_that_cannot_be_parsed_is_named(ragmon, query, fault):
    assert fault in ragmon("sql", query).err


def test_a_query_without_end_is_stopped(sql, monkeypatch):
    monkeypatch.setenv("RAGMON_STORE__SQL_TIMEOUT_SECONDS", "0.2")
    outcome = sql("SELECT sum(hash(range)) FROM range(1000000000000)")
    assert outcome.status == 2
    assert "time limit of 0.2 s" in outcome.err
    assert "store.sql_timeout_seconds" in outcome.err


def test_a_result_without_end_is_refused(sql):
    outcome = sql("SELECT repeat('x', 10000) FROM range(1000000000)")
    assert outcome.status == 2
    assert "LIMIT" in outcome.err


def test_released_columns_keep_their_places(released, ragmon, tmp_path):
    released("ingest", write_records(tmp_path / "log.jsonl", [record()]))
    [before] = released("sql", "FROM requests", "--json").json
    [after] = ragmon("sql", "FROM requests", "--json").json
    assert list(after.items())[: len(before)] == list(before.items())
