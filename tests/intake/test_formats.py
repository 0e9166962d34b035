"""`ragmon ingest` of JSON documents, CSV and Parquet."""

import gzip
import io
import json
import subprocess
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.ingest import MappingSettings
from monitor.ingest import cells
from monitor.ingest.json_document import is_document, split_document
from monitor.ingest.posted import split_body
from tests.support.commands import RAGMON
from tests.support.workspace import record

RECORDS = [
    {
        "query": 'say "]}," größer',
        "retrieved_doc_ids": ["007", "b"],
        "retrieval_scores": [0.5, None],
    },
    {"query": "again", "retrieved_doc_ids": [], "retrieval_scores": None},
    {"query": "again", "retrieved_doc_ids": [], "retrieval_scores": None},
]
CSV = 'Query,Retrieved Doc IDs,retrieval_scores\n"say ""]},"" größer",007|b,0.5|\tnan'
CSV += "\nagain,,\nagain,[],"


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=2)
    return file.getvalue()


FORMS = {
    "array": json.dumps(RECORDS).encode(),
    "indented array": json.dumps(RECORDS, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
    "indented objects": "\n".join(json.dumps(one, indent=1) for one in RECORDS).encode(),
    "csv": CSV.encode(),
    "csv from Excel": f"Export of Monday\n\n{CSV}\n,,\n".encode("utf-16"),
    "parquet": parquet(pa.Table.from_pylist(RECORDS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_requests_once(load, select, form):
    assert load(FORMS[form]).json == {"stored": 3, "duplicates": 0, "rejected": 0}
    assert load(gzip.compress(FORMS[form])).json == {"stored": 0, "duplicates": 3, "rejected": 0}
    assert select(", ".join(RECORDS[0])) == [tuple(one.values()) for one in RECORDS]


def test_parquet_is_read_from_a_pipe():
    command = [*RAGMON, "ingest", "-", "--json"]
    done = subprocess.run(command, input=FORMS["parquet"], capture_output=True, check=True)
    assert json.loads(done.stdout)["stored"] == 3


def test_parquet_types_become_the_records(load, select):
    result = pa.struct({"id": pa.int64(), "score": pa.decimal128(4, 2)})
    hits = [[{"id": 123456789012345678, "score": Decimal("0.25")}]]
    table = {
        "query": pa.array(["q"]).dictionary_encode(),
        "timestamp": pa.array([1772452800_000001999], pa.timestamp("ns", "Asia/Tokyo")),
        "hits": pa.array(hits, pa.list_(result)),
        "tags": pa.array([[("tenant", "acme")]], pa.map_(pa.string(), pa.string())),
        "blob": [b"\xff"],
        "extra": ['{"user": 7}'],
    }
    config = '[mapping]\nretrieved_doc_ids = "hits[].id"\nretrieval_scores = "hits[].score"'
    load(parquet(pa.table(table)), config=config)
    instant = datetime(2026, 3, 2, 12, 0, 0, 1, tzinfo=UTC).isoformat()
    assert select("timestamp, retrieved_doc_ids, retrieval_scores, tags, extra") == [
        (instant, ["123456789012345678"], [0.25], {"tenant": "acme"}, {"blob": "ff", "user": 7})
    ]


def test_a_bad_or_cut_off_item_costs_only_itself(load, select):
    good = json.dumps(record())
    deep = '{"query": "q", "retrieved_doc_ids": [], "x": ' + "[" * 30 + "]" * 30 + "}"
    outcome = load(f'[{good}, {{"query": oops}}, 7, {deep}, {good[:20]}')
    assert outcome.json == {"stored": 2, "duplicates": 0, "rejected": 3}
    assert "item 5: the JSON is cut off" in outcome.err


def test_an_item_over_the_size_limit_costs_only_itself(load):
    array = json.dumps([record(), record(answer="x" * 9 * 2**20), record()])
    assert load(array).json == {"stored": 2, "duplicates": 0, "rejected": 1}
    assert len(split_body(array.encode())) == 3


def test_a_stray_quote_stops_an_array_at_its_item_and_keeps_those_before(load, select):
    good = json.dumps(record())
    outcome = load(f'[\n{good},\n{{"query": "5" disk"}},\n{good}\n]')
    assert outcome.status == 2
    assert "from item 2 on" in outcome.err
    assert select("count(*)", "requests") == [1]


@pytest.mark.parametrize(
    "first", ["Starting up", "[INFO] up", '{"query": "cut', '{"query": [', "{"]
)
def test_json_lines_are_still_json_lines_after_a_bad_first_line(load, first):
    lines = [first, json.dumps(record()), json.dumps(record())]
    assert load("\n".join(lines)).json == {"stored": 2, "duplicates": 0, "rejected": 1}


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a"\\[]{},\n é'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('"}k'), inner, max_size=3),
)


@given(
    st.lists(st.fixed_dictionaries({"v": VALUES})), st.sampled_from([None, 2]), st.integers(1, 40)
)
def test_an_array_splits_into_its_items_wherever_the_pieces_end(items, indent, size):
    text = json.dumps(items, indent=indent, ensure_ascii=False).encode()
    pieces = [text[at : at + size] for at in range(0, len(text), size)]
    assert is_document(text)
    assert [json.loads(item) for item in split_document(pieces)] == items


@pytest.mark.parametrize(
    ("field", "text", "expected"),
    [
        *(
            ("retrieved_doc_ids", text, ["007", "b"])
            for text in (
                *('["007", "b"]', "['007', 'b']", "['007' 'b']", "[007, b]", "{007,b}"),
                *("('007', 'b')", "007, b", "007;b;", "007|b", "007\nb"),
                "[np.str_('007'), np.str_('b')]",
            )
        ),
        ("retrieved_doc_ids", "['a, b', None, \"it's\"]", ["a, b", None, "it's"]),
        ("retrieved_doc_ids", "a, b;c", ["a, b", "c"]),
        ("retrieved_doc_ids", "[ 12   7 130]", ["12", "7", "130"]),
        ("retrieved_doc_ids", "none", []),
        *(
            ("retrieval_scores", text, [0.5, 0.25])
            for text in (
                *("[0.5, 0.25]", "0.5,0.25", "0,5;0,25", "0,5, 0,25", "[0.5  0.25]", "0.5 | .25"),
                "[np.float32(0.5), np.float32(0.25)]",
            )
        ),
        ("retrieval_scores", "[nan, 0.5]", [None, 0.5]),
        ("retrieval_scores", "0.5;;0.25", [0.5, None, 0.25]),
        ("retrieved_texts", "One, two; three.", ["One, two; three."]),
        ("retrieved_texts", "[1] See [2]", ["[1] See [2]"]),
        ("retrieved_texts", "['One,\\ntwo', \"it's (so)\"]", ["One,\ntwo", "it's (so)"]),
        ("total_latency_ms", "12,5", 12.5),
        ("total_latency_ms", "1,234.5", 1234.5),
        ("total_latency_ms", "1.234,5", 1234.5),
        ("total_latency_ms", "N/A", None),
        ("timestamp", "2.3.2026 9:05", "2026-03-02T09:05"),
        ("timestamp", "Mar 2, 2026 12:05:09 AM", "2026-03-02T00:05:09"),
        ("timestamp", "2026/03/02 1:05 pm +01:00", "2026-03-02T13:05+01:00"),
        ("tags", "{'tenant': 'acme'}", {"tenant": "acme"}),
        ("tags", "tenant=acme; language=de", {"tenant": "acme", "language": "de"}),
    ],
)
def test_cells_are_read_as_people_and_programs_write_them(field, text, expected):
    assert cells.readers(MappingSettings())[field](text) == expected


def test_ambiguous_cells_get_a_message_and_are_replayed_once_settled(
    load, select, ragmon, tmp_path
):
    table = (
        "query;retrieved_doc_ids;timestamp;total_latency_ms;retrieval_scores\n"
        "date;a;01/02/2026 10:00;;\nlatency;a;2026-03-02;1,234;\nscore;a;2026-03-02;;0,5\n"
    )
    outcome = load(table)
    assert outcome.json["rejected"] == 3
    assert "row 2: timestamp: the order of day and month in 01/02/2026" in outcome.err
    assert outcome.err.count("mapping.decimal_mark") == 2
    config = '[mapping]\ntimestamp_format = "%d/%m/%Y %H:%M"\ndecimal_mark = ","'
    load(table, "--dry-run", config=config)
    assert ragmon("--config", tmp_path / "ragmon.toml", "rejects", "replay").status == 0
    expected = [("02-01", None, None), ("03-02", 1.234, None), ("03-02", None, 0.5)]
    assert select("strftime(timestamp, '%m-%d'), total_latency_ms, top_score") == expected
    assert load(table, config=config).json == {"stored": 0, "duplicates": 3, "rejected": 0}


def test_rows_that_are_not_requests_are_never_counted_as_misses(load, select):
    rows = [
        "request_id,query,retrieved_doc_ids,feedback,tags.tenant",
        "007,q,a,,acme",
        "007,,,down,",
        "8,shifted,a,b,c,d",
        "1.23457E+17,q,a,,",
        "Total: 4,,,,",
        "9,cut off",
    ]
    outcome = load("\n".join(rows))
    assert outcome.json == {"stored": 2, "duplicates": 0, "rejected": 4}
    assert "rounded" in outcome.err
    assert select("request_id, feedback, tags") == [("007", "down", {"tenant": "acme"})]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04" + bytes(50), "ZIP archive or a workbook"),
        (b"PAR1 cut off", "cannot be read as Parquet"),
        ('{"query": "q"}'.encode("utf-16"), "JSON in UTF-16"),
        (b"GET /index.html 200\n" * 5000, "no header row"),
        (b"{'query': 'printed by Python'}\n" * 5000, "Invalid JSON"),
        (b'{"question": "q", "hits": [{"id": 1}]}\n' * 5000, 'retrieved_doc_ids = "hits[].id"'),
        (b"Question,Doc IDs\n" + b"q,a\n" * 5000, 'query = "Question"'),
        (b'{"query": "q", "retrieved_doc_ids": [{"id": 1}]}\n' * 5000, '"retrieved_doc_ids[].id"'),
    ],
    ids=range(8),
)
def test_a_wholly_wrong_file_gets_one_error_and_no_rejects(load, select, content, cause):
    outcome = load(content)
    assert outcome.status == 2
    assert cause in outcome.err
    assert select("count(*)", "rejects") == [0]


def test_a_dry_run_shows_the_reading_and_touches_nothing(load, data_dir):
    lines = [record(user="u"), record(request_id=7), {"query": "q"}, {"query": "q"}]
    content = "\n".join(map(json.dumps, lines))
    seen = load(content, "--dry-run", "--json").json
    assert (seen["stored"], seen["requests"], seen["rejected"]) == (0, 2, 2)
    filled = {name: count for name, count in seen["fields"].items() if count}
    assert filled == {"query": 2, "retrieved_doc_ids": 2, "request_id": 1, "extra": 1}
    assert seen["examples"][1]["request_id"] == "7"
    shown = load(content, "--dry-run").out
    assert "2 rejected, first at" in shown
    assert '["a", "b"]' in shown
    assert not data_dir.exists()


def test_a_miss_whose_question_was_not_kept_loads_from_parquet(load, select, tmp_path):
    path = tmp_path / "archive.parquet"
    pq.write_table(pa.table({"query": ["", ""], "retrieved_doc_ids": [[], ["a"]]}), path)
    load(path.read_bytes())
    assert select("retrieved_doc_ids") == [[], ["a"]]
