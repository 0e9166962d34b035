"""What is remembered of one span's keys must not change how another is read."""

import json

from monitor.ingest.otlp import layouts
from tests.support.spans import as_records, retriever, span


def test_the_same_keys_are_read_by_the_settings_in_force():
    sent = span(1, attributes=retriever(region="eu"))
    assert "tags" not in as_records(sent)[0]
    assert as_records(sent, otlp={"tag_attributes": ["region"]})[0]["tags"] == {"region": "eu"}
    assert as_records(sent, otlp={"pipeline_attributes": ["region"]})[0]["pipeline"] == "eu"


def test_keys_that_never_repeat_are_read_in_any_order_and_few_are_kept(monkeypatch):
    monkeypatch.setattr(layouts, "_MOST_REMEMBERED", 4)
    pairs = list(retriever(ids="abc").items())
    turned = [dict(pairs[n:] + pairs[:n]) for n in range(len(pairs))]
    records = as_records(*(span(1, attributes=one, trace=n) for n, one in enumerate(turned, 1)))
    assert [one["retrieved_doc_ids"] for one in records] == [[*"abc"]] * len(pairs)
    assert len(layouts._remembered) <= 4


def test_the_same_metadata_is_read_for_each_span_by_its_own_values_and_types():
    given = [{"metadata": json.dumps({"team": n % 70})} for n in range(140)]
    given += [{"ragmon.tags.team": one} for one in (1, True, "1", [1])]
    sent = [span(1, attributes=retriever() | one, trace=n) for n, one in enumerate(given, 1)]
    teams = [one.get("tags", {}).get("team") for one in as_records(*sent)]
    assert repr(teams) == repr([*range(70), *range(70), 1, True, "1", None])
