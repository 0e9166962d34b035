"""Reading whole columns gives what reading each record with pydantic gives."""

import json
from dataclasses import fields
from datetime import UTC, datetime
from random import Random

import pytest
from pydantic_core import core_schema

from monitor.config.settings import Settings
from monitor.ingest import batching
from monitor.ingest.column_checks import check_for
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.records import LogRecord
from tests.support.odd_records import odd_line, odd_record, sound_record

NOW = datetime(2026, 3, 3, tzinfo=UTC)
REDACTING = {"privacy": {"redact": ["email", "phone", "card"]}}


def read(blocks, settings, fewest, monkeypatch):
    """Each table's rows, and the share of the records that pydantic was given whole."""
    monkeypatch.setattr(batching, "FEWEST_FOR_COLUMNS", fewest)
    parser, parsed = RecordParser(settings), []
    parse = parser.parse
    parser.parse = lambda payload: parsed.append(payload) or parse(payload)
    batches = [batching.build_batch(block, parser, NOW) for block in blocks]
    batch = batches[0].join(batches)
    tables = {table.name: getattr(batch, table.name).to_pylist() for table in fields(batch)}
    return tables, len(parsed) / len(batch)


def assert_both_ways_agree(blocks, settings, monkeypatch):
    expected, _ = read(blocks, settings, 10**9, monkeypatch)
    found, one_by_one = read(blocks, settings, 1, monkeypatch)
    for name, rows in expected.items():
        # As text, so that -0.0 is not 0.0.
        for row, same in zip(rows, found[name], strict=True):
            assert repr(same) == repr(row)
    assert len(expected["requests"]) > len(expected["rejects"]) > 0
    return one_by_one


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def renamed(record):
    names = {"query": "asked", "retrieved_doc_ids": "hits", "total_latency_ms": "took"}
    return {names.get(name, name): value for name, value in record.items()}


RENAMED = {"query": "asked", "retrieved_doc_ids": "hits", "total_latency_ms": "took"}
SHAPES = {
    "clean": (dict, {}),
    "unknown fields": (lambda r: {"user_id": 7, **r, "log": {"level": "INFO", "t": 0.5}}, {}),
    "texts only": (lambda r: without(r, "retrieved_doc_ids"), {}),
    "unidentified": (lambda r: without(r, "request_id", "timestamp"), {}),
    "mapped": (renamed, {"mapping": RENAMED | {"latency_unit": "s"}}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_json_records_agree(shape, monkeypatch, seed=0):
    random, (reshaped, settings) = Random(f"{shape}{seed}"), SHAPES[shape]
    lines = []
    for number in range(1500):
        record, chance = sound_record(random, number), random.random()
        if chance < 0.08:
            lines.append(odd_line(random, reshaped(record)))
        else:
            record = odd_record(random, record) if chance < 0.35 else record
            lines.append(json.dumps(reshaped(record), ensure_ascii=number % 2).encode())
    blocks = [
        Payloads("file", lines[at : at + 250], str, hash, refused={3: "no"}, skip_blank=True)
        for at in range(0, len(lines), 250)
    ]
    assert assert_both_ways_agree(blocks, Settings(**settings), monkeypatch) < 0.35


def test_a_limit_without_a_check_is_refused():
    with pytest.raises(LookupError, match="str pattern"):
        check_for(core_schema.list_schema(core_schema.str_schema(pattern="a+")))


def test_the_checks_know_every_validator_of_the_record():
    validators = LogRecord.__pydantic_decorators__
    assert [*validators.model_validators, *validators.field_validators] == ["_line_up_results"]
