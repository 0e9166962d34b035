"""What is remembered of one span's keys must not change how another is read."""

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
