import gzip
import subprocess

import pytest

from monitor.ingest import loading
from monitor.limits import MAX_RECORD_BYTES
from monitor.store import BATCH_ROWS
from tests.support.commands import RAGMON
from tests.support.workspace import encoded, record, write_records


def counts(stored=0, duplicates=0, rejected=0):
    return {"stored": stored, "duplicates": duplicates, "rejected": rejected}


@pytest.fixture
def ingest(ragmon):
    return lambda *paths: ragmon("ingest", *paths, "--json").json


def test_a_file_loaded_again_renamed_compressed_or_grown_stores_only_what_is_new(
    ingest, ragmon, tmp_path
):
    thumbs = [{"request_id": "a", "feedback": thumb} for thumb in ("up", "up", "down")]
    records = [record(), record(), record(request_id="a"), b"oops", *thumbs]
    path = write_records(tmp_path / "today.jsonl", records)
    assert ingest(path) == counts(stored=5, duplicates=1, rejected=1)
    rotated = tmp_path / "yesterday.gz"
    rotated.write_bytes(gzip.compress(path.read_bytes()))
    assert ingest(rotated) == counts(duplicates=6, rejected=1)
    assert ingest(write_records(path, [*records, record()])) == counts(1, 6, 1)
    assert ragmon("sql", "SELECT count(*) AS n FROM rejects", "--json").json == [{"n": 1}]
    thumb = "SELECT feedback FROM requests WHERE request_id = 'a'"
    assert ragmon("sql", thumb, "--json").json == [{"feedback": "down"}]


def test_the_same_line_in_two_files_is_two_requests(ingest, tmp_path):
    monday = write_records(tmp_path / "monday.jsonl", [record(query="first"), record()])
    tuesday = write_records(tmp_path / "tuesday.jsonl", [record(query="other"), record()])
    assert ingest(monday, tuesday) == counts(stored=4)


def test_a_mark_crlf_blank_lines_and_a_cut_off_end_cost_only_that_line(ingest, ragmon, tmp_path):
    line = encoded(record())
    path = tmp_path / "saved.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + line + b"\r\n\r\n  \r\n" + line + b"\r\n" + line[:20])
    assert ingest(path) == counts(stored=2, rejected=1)
    (reject,) = ragmon("sql", "SELECT origin FROM rejects", "--json").json
    assert reject["origin"] == f"{path} line 5"


def test_lines_that_end_in_a_carriage_return_alone_are_the_same_lines(ingest, tmp_path):
    path = write_records(tmp_path / "saved.jsonl", [record(), record()])
    assert ingest(path) == counts(stored=2)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r"))
    assert ingest(path) == counts(duplicates=2)


def test_a_huge_line_costs_only_itself(ingest, tmp_path):
    huge = record(answer="x" * 3 * MAX_RECORD_BYTES)
    path = write_records(tmp_path / "huge.jsonl", [record(), huge, record()])
    assert ingest(path) == counts(stored=2, rejected=1)


def test_a_file_of_several_batches_is_stored_whole_and_in_order(
    ingest, ragmon, tmp_path, monkeypatch
):
    monkeypatch.setattr(loading, "_ENOUGH_BYTES", 0)
    total = 2 * BATCH_ROWS + 777
    records = [record(request_id=n) if n % 1000 else b"bad" for n in range(total)]
    bad = records.count(b"bad")
    path = write_records(tmp_path / "large.jsonl", records)
    assert ingest(path) == counts(stored=total - bad, rejected=bad)
    stored = ragmon("sql", "SELECT request_id::INT AS n FROM requests ORDER BY seq", "--json").json
    assert [row["n"] for row in stored] == [n for n in range(total) if n % 1000]


def test_a_cut_off_gzip_file_gives_what_it_holds_and_names_the_cause(ingest, ragmon, tmp_path):
    plain = write_records(tmp_path / "all.jsonl", [record(request_id=n) for n in range(5000)])
    packed = gzip.compress(plain.read_bytes())
    (tmp_path / "cut.gz").write_bytes(packed[: len(packed) // 2])
    outcome = ragmon("ingest", tmp_path / "cut.gz")
    assert outcome.status == 2
    assert "cut-off gzip" in outcome.err
    rest = ingest(plain)
    assert rest["duplicates"] > 1000
    assert rest["stored"] + rest["duplicates"] == 5000


def test_a_missing_file_stops_the_load_before_it_starts(ragmon, tmp_path):
    good = write_records(tmp_path / "good.jsonl", [record()])
    outcome = ragmon("ingest", good, tmp_path / "absent.jsonl")
    assert (outcome.status, outcome.out) == (2, "")
    assert "absent.jsonl" in outcome.err
    assert ragmon("sql", "FROM requests", "--json").json == []


def test_standard_input_is_read_with_gzip_too():
    done = subprocess.run(
        [*RAGMON, "ingest", "-"], input=gzip.compress(encoded(record())), capture_output=True
    )
    assert done.stdout == b"1 stored, 0 duplicates, 0 rejected\n"
