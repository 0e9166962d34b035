from datetime import timedelta

from monitor.store.traffic.cursor import complete_through
from tests.support.spans import START, retriever, send, span
from tests.support.workspace import record, store


def test_the_cursor_stops_before_a_trace_that_is_still_arriving_and_never_goes_back(ws):
    store(ws, [record()], START)
    later = START + timedelta(seconds=1)
    send(ws, [span(2, 1, attributes=retriever())], now=later)
    store(ws, [record()], later)
    assert complete_through(ws.db, later) == 1
    assert complete_through(ws.db, later, after=2) == 2
    assert complete_through(ws.db, later + timedelta(seconds=61)) == 3
    send(ws, [span(1)], now=later)
    assert complete_through(ws.db, later) == 3
