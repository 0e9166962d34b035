"""A late span finds its trace, whatever the index of traces has been through."""

from datetime import timedelta

import pytest

from monitor.store.traffic import key_lists, spans, trace_index
from tests.support.spans import START, llm, retriever, send, span

MINUTE = timedelta(minutes=1)
# A clock that goes back, too.
STEPS = [
    (span(2, 1, attributes=retriever()), START + 5 * MINUTE),
    (span(3, 1, (10, 20), llm("Yes.")), START),
    (span(1, None, (0, 30)), START + 9 * MINUTE),
]


@pytest.mark.parametrize("event", ["nothing", "sorted", "reloaded", "too many", "failed"])
def test_late_spans_complete_their_requests(ws, monkeypatch, event):
    if event in ("sorted", "too many"):
        monkeypatch.setattr(trace_index, "_MOST_UNSORTED", 2)
        monkeypatch.setattr(key_lists, "_MOST_WRITTEN_OUT", 2)
    if event == "too many":
        monkeypatch.setattr(trace_index, "_MOST_TRACES", 3)
    for step, now in STEPS:
        if event == "reloaded":
            send(ws, [span(1, trace=99)], now=START - 60 * MINUTE)
            assert spans.forget(ws.db, START - MINUTE)
        if event == "failed":
            with pytest.raises(ZeroDivisionError), ws.db.transaction():
                send(ws, [step], now=now)
                raise ZeroDivisionError
        send(ws, [step | {"traceId": f"{trace:032x}"} for trace in range(1, 6)], now=now)
    stored = ws.db.rows("SELECT answer, total_latency_ms AS ms FROM requests")
    assert stored == [{"answer": "Yes.", "ms": 30}] * 5


@pytest.mark.embedded_only
def test_only_traces_with_spans_are_looked_for_and_only_since_their_first(ws):
    send(ws, [span(1)])
    send(ws, [span(1, trace=2)], now=START + MINUTE)
    _, second = ws.db.column("SELECT trace_key FROM spans ORDER BY received_at")
    wanted, since = trace_index.possibly_stored(ws.db, [7, second])
    assert (list(wanted), since) == ([second], START + MINUTE)
