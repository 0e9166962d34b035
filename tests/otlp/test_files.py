"""`ragmon ingest` on OTLP files, in each form that the Collector's file exporter writes."""

import gzip
import json

import pytest
import zstandard
from google.protobuf.json_format import MessageToJson

from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.ingest.files import read_file
from monitor.ingest.otlp import files, loading
from monitor.ingest.otlp.wire import decode
from tests.support.otlp_logs import otlp_logs
from tests.support.spans import START, as_json, as_protobuf, llm, retriever, span
from tests.support.workspace import record, write_records

# An answer, and a retriever around another one, each in an export of its own.
TRACE = [
    [span(4, 2, (1, 5), retriever(ids=["inner"]))],
    [span(2, 1, attributes=retriever("mail ann@example.org"))],
    [span(3, 1, (10, 90), llm("Yes.")), span(1, None, (0, 100))],
]


def lines(exports):
    return b"".join(export + b"\n" for export in exports)


def with_lengths(exports):
    return b"".join(len(export).to_bytes(4) + export for export in exports)


def indented(export):
    return json.dumps(json.loads(export), indent=2).encode()


def blocks_of(tmp_path, content):
    (path := tmp_path / "traces").write_bytes(content)
    return list(read_file(path, Settings().mapping, lambda _: None))


@pytest.mark.parametrize("whole", [bytes, gzip.compress, zstandard.compress])
@pytest.mark.parametrize(
    "written",
    [
        lambda trace: lines(map(as_json, trace)),
        lambda trace: b"\xef\xbb\xbf" + b"\r\n\r\n".join(map(as_json, trace)),
        lambda trace: lines(indented(as_json(spans)) for spans in trace),
        lambda trace: b"".join(map(as_protobuf, trace)),
        lambda trace: with_lengths(map(as_protobuf, trace)),
        lambda trace: with_lengths(zstandard.compress(as_json(spans)) for spans in trace),
    ],
    ids=["lines", "from Windows", "indented", "protobuf", "lengths", "lengths and zstd"],
)
def test_every_form_gives_the_same_spans(tmp_path, written, whole):
    for padding in ("", "x" * 300_000):
        trace = [[TRACE[0][0] | {"traceState": padding}], *TRACE[1:]]
        exports = [
            one for block in blocks_of(tmp_path, whole(written(trace))) for one in block.data
        ]
        assert [one.span_id[-1] for export in exports for one in decode(export)] == [4, 2, 3, 1]


def test_an_export_that_is_too_large_or_cut_off_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_EXPORT_BYTES", 1000)
    small, large = as_json([span(1)]), as_json([span(1)] * 20)
    (block,) = blocks_of(tmp_path, lines([small, large, small]))
    assert (block.data, list(block.refused)) == ([small, b"", small], [1])
    (block,) = blocks_of(
        tmp_path, with_lengths(map(zstandard.compress, [large, small, small]))[:-1]
    )
    assert (block.data, list(block.refused)) == ([b"", small, b""], [0, 2])
    cut = b'{"resourceSpans": ['
    assert blocks_of(tmp_path, lines([cut, small]))[0].data == [cut, small]
    with pytest.raises(InputError, match="Write smaller ones"):
        blocks_of(tmp_path, indented(large))


def test_a_preview_joins_a_trace_across_its_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "_PREVIEW_WEIGHT", 0)
    blocks = [block for spans in TRACE for block in blocks_of(tmp_path, as_json(spans))]
    records = [one for block in loading.as_records(blocks, Settings(), START) for one in block.data]
    assert [json.loads(one)["answer"] for one in records] == ["Yes."]


@pytest.mark.parametrize("with_daemon", [False, True])
def test_traces_are_stored_once_beside_logs(
    ragmon, start_daemon, tmp_path, monkeypatch, with_daemon
):
    monkeypatch.setenv("RAGMON_PRIVACY__REDACT", "email")
    monkeypatch.setenv("RAGMON_MAPPING__ANSWER", "query")
    if with_daemon:
        start_daemon()
    exports = [MessageToJson(otlp_logs(), indent=None).encode(), *map(as_json, TRACE)]
    exports.append(as_json([span(9, startTimeUnixNano="noon")]))
    (traces := tmp_path / "traces.jsonl").write_bytes(lines(exports))
    logs = write_records(tmp_path / "logs.jsonl", [{"request_id": f"{1:032x}", "feedback": "up"}])

    seen = ragmon("ingest", traces, logs, "--dry-run", "--json").json
    assert (seen["requests"], seen["feedback"], seen["rejected"]) == (1, 1, 1)
    assert (seen["examples"][0]["query"], seen["examples"][0]["answer"]) == ("mail [email]", "Yes.")
    first = ragmon("ingest", traces, "--json")
    assert first.json == {"stored": 1, "duplicates": 0, "rejected": 1}
    assert "OTLP logs" in first.err
    assert "traces.jsonl line 5: Some spans are malformed" in first.err
    assert ragmon("ingest", traces, "--json").json["stored"] == 0
    ragmon("ingest", logs, traces)
    stored = (
        "SELECT query, answer, feedback, (SELECT count(*) FROM rejects) AS rejects FROM requests"
    )
    assert ragmon("sql", stored, "--json").json == [
        {"query": "mail [email]", "answer": "Yes.", "feedback": "up", "rejects": 1}
    ]


def test_a_file_of_otlp_logs_is_refused_and_leaves_nothing(ragmon, tmp_path):
    (path := tmp_path / "logs.pb").write_bytes(otlp_logs().SerializeToString())
    refused = ragmon("ingest", path)
    assert (refused.status, "holds OTLP logs" in refused.err) == (2, True)
    assert ragmon("sql", "FROM rejects", "--json").json == []


def test_a_file_of_log_records_can_be_zstd(tmp_path):
    line = json.dumps(record()).encode()
    packed = zstandard.compress(lines([line] * 3))
    assert blocks_of(tmp_path, packed + packed)[0].data == [line] * 6
    with pytest.raises(InputError, match="Cannot read"):
        blocks_of(tmp_path, packed[:-3])
