import json

import pytest

from monitor.errors import InputError
from monitor.passages.ids import derived_id, hash_text
from monitor.review import marking
from monitor.review.documents import import_documents
from monitor.store.traffic import passages
from tests.support.leftovers import files_holding
from tests.support.review import NOW, filled, queue, send, sheet_rows, week_of_requests
from tests.support.workspace import changed, configured

ADDRESS = "ann@example.com"


def test_imported_passages_are_redacted_and_keep_the_id_that_a_log_derives(ws):
    ws, text = configured(ws, privacy={"redact": ["email"]}), f"Write to {ADDRESS}."
    corpus = [{"text": text, "title": f"About {ADDRESS}", "source": f"inbox/{ADDRESS}"}]
    import_documents(ws, json.dumps(corpus).encode(), "corpus.json", NOW)
    [stored] = passages.current(ws.db, [derived_id(hash_text(text))], "default").values()
    assert (stored.text, stored.title) == ("Write to [email].", "About [email]")
    assert files_holding("[email]", ws)
    assert not files_holding(ADDRESS, ws)


def test_notes_are_redacted_from_a_sheet_and_from_the_page(ws):
    ws = configured(ws, privacy={"redact": ["email"]})
    queue(ws, week_of_requests(count=1))
    rows = [row | {"notes": f"Ask {ADDRESS}"} for row in filled(sheet_rows(ws), misses=0)]
    assert (send(ws, rows).changed, send(ws, rows).changed) == (1, 0)
    assert marking.save_notes(ws, 1, "bo", f"Or {ADDRESS}", NOW).label.notes == "Or [email]"
    assert files_holding("Ask [email]", ws)
    assert not files_holding(ADDRESS, ws)


def test_a_note_is_redacted_once(ws):
    ws = configured(ws, privacy={"patterns": ["[a-z]{8}"]})
    queue(ws, week_of_requests(count=1))
    rows = [row | {"notes": "password"} for row in filled(sheet_rows(ws), misses=0)]
    assert (send(ws, rows).changed, send(ws, rows).changed) == (1, 0)
    assert ws.db.column("SELECT notes FROM review_labels") == ["[redacted]"]


def test_a_command_without_the_patterns_stores_marks_but_no_text(ws):
    queue(changed(ws, privacy={"patterns": [r"ACCT-\d+"]}), week_of_requests(count=1))
    rows = filled(sheet_rows(ws), misses=0)
    assert send(ws, rows).changed == 1
    with pytest.raises(InputError, match=r"privacy\.patterns"):
        send(ws, [row | {"notes": "ACCT-1"} for row in rows])
    with pytest.raises(InputError, match=r"privacy\.patterns"):
        import_documents(ws, b'[{"text": "ACCT-1"}]', "corpus.json", NOW)
