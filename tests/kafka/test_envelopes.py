"""Records as Fluent Bit and Vector wrap them, under the settings that the manual gives."""

import json
import re
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.daemon import eventually
from tests.support.workspace import configured, encoded, record

MANUAL = Path(__file__).parents[2] / "docs/kafka.md"
SHIPPED_AT = datetime(2026, 3, 2, 12, 0, 0, 500_000, UTC)
POD = {"namespace_name": "support", "pod_namespace": "support", "labels": {"app": "rag"}}


def fluent_bit(line):
    wrapped = {"log": line + "\n"} if isinstance(line, str) else line
    return {"@timestamp": SHIPPED_AT.timestamp(), "stream": "stdout", "kubernetes": POD} | wrapped


def vector(line):
    wrapped = {"message": line} if isinstance(line, str) else line
    about = {"source_type": "kubernetes_logs", "kubernetes": POD}
    return {"timestamp": "2026-03-02T12:00:00.500000000Z"} | about | wrapped


@pytest.mark.parametrize(("preset", "wrap"), [("fluent-bit", fluent_bit), ("vector", vector)])
def test_the_record_is_read_out_of_its_envelope(source, preset, wrap):
    shown = re.search(r"```toml\n(\[mapping\].*?)```", MANUAL.read_text(), re.DOTALL)[1]
    mapping = tomllib.loads(shown)["mapping"] | {"preset": preset}
    lines = [
        json.dumps(record(query="0", answer="Write to ann@example.org")),
        json.dumps(record(query="1", timestamp="2026-03-01T00:00:00Z")),
        record(query="2"),
        "INFO ann@example.org signed in",
    ]
    source.broker.send(source.topic, [encoded(wrap(line)) for line in lines], 0)
    kafka, db = source.ws.settings.kafka, source.ws.db
    source.ws = configured(source.ws, kafka=kafka, mapping=mapping, privacy={"redact": "email"})
    with source:
        source.expect(range(3))
        (kept,) = eventually(lambda: db.column("SELECT payload FROM rejects"))
    assert b"[email] signed in" in kept
    rows = db.rows("SELECT timestamp, answer, pipeline FROM requests ORDER BY query")
    assert [list(row.values()) for row in rows] == [
        [SHIPPED_AT, "Write to [email]", "rag"],
        [datetime(2026, 3, 1, tzinfo=UTC), None, "rag"],
        [SHIPPED_AT, None, "rag"],
    ]
    assert "example.org" not in str(db.rows("FROM requests"))
