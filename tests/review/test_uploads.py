"""A sheet loses no label: it keeps newer work, is refused when cut off, and can be undone."""

import random
import sys

import pytest

from monitor.alerts.events import firing
from monitor.errors import InputError
from monitor.review import marking
from monitor.review.baseline import Author, set_baseline
from monitor.review.uploads import list_uploads, undo_upload
from monitor.store.state import review_labels, review_queue
from tests.support.review import (
    NOW,
    WEEK,
    as_csv,
    filled,
    queue,
    send,
    sheet_rows,
    week_of_requests,
)
from tests.support.workspace import write_records


@pytest.fixture
def first(ws):
    """The first request of a queue of four."""
    queue(ws, week_of_requests(count=4))
    return review_queue.sampled_requests(ws.db, "default", WEEK)[0]


def labels(ws):
    return review_labels.current_labels(ws.db, "default", WEEK)


def relevant(ws, request):
    return set(labels(ws)[request.seq][-1].relevant)


@pytest.mark.parametrize("name", ["reviewer", "another browser"])
def test_the_same_sheet_again_keeps_later_work_until_told_otherwise(ws, first, name):
    sheet = filled(sheet_rows(ws), misses=0)
    send(ws, sheet)
    marking.mark_passage(ws, first.seq, "reviewer", "d2", True, NOW)

    [kept] = send(ws, sheet, reviewer=name).kept
    assert (kept.stored, kept.in_sheet) == ("relevant: d1, d2", "relevant: d1")
    assert relevant(ws, first) == {"d1", "d2"}
    assert not send(ws, sheet, reviewer=name, replace_through=kept.label_id).kept
    assert relevant(ws, first) == {"d1"}


def test_consent_does_not_cover_work_done_after_the_question(ws, first):
    sheet = filled(sheet_rows(ws), misses=0)
    marking.mark_passage(ws, first.seq, "reviewer", "d2", True, NOW)
    [shown] = send(ws, sheet, dry_run=True).kept
    assert len(labels(ws)) == 1
    marking.mark_passage(ws, first.seq, "reviewer", "d3", True, NOW)
    assert send(ws, sheet, replace_through=shown.label_id).changed == 3
    assert relevant(ws, first) == {"d2", "d3"}


def test_a_sheet_exported_after_the_work_replaces_it_and_says_so(ws, first):
    marking.mark_passage(ws, first.seq, "reviewer", "d2", True, NOW)
    imported = send(ws, filled(sheet_rows(ws), misses=0))
    assert ([each.request_id for each in imported.replaced], imported.kept) == (
        [first.request_id],
        [],
    )
    assert relevant(ws, first) == {"d1"}


def test_a_corrected_sheet_applies_and_the_one_before_it_does_not_return(ws, first):
    rows = sheet_rows(ws)
    send(ws, filled(rows, misses=0))
    assert len(send(ws, filled(rows, misses=2)).replaced) == 2
    again = send(ws, as_csv(filled(rows, misses=0, yes="x")[::-1], delimiter=";"))
    assert (again.changed, len(again.kept), again.upload) == (0, 2, None)
    assert send(ws, filled(sheet_rows(ws), misses=0)).changed == 2


def test_an_older_sheets_marks_leave_a_newer_note_and_removed_marks_stay_removed(ws, first):
    sheet = filled(sheet_rows(ws), misses=0, no="")
    marking.save_notes(ws, first.seq, "reviewer", "ask legal", NOW)
    assert not send(ws, sheet).kept
    assert (relevant(ws, first), labels(ws)[first.seq][0].notes) == ({"d1"}, "ask legal")

    marking.mark_passage(ws, first.seq, "reviewer", "d1", None, NOW)
    assert (send(ws, sheet).changed, relevant(ws, first)) == (0, set())


def test_a_second_opinion_is_stored_and_says_whom_it_outvotes(ws, first):
    sheet = filled(sheet_rows(ws), misses=0)
    marking.mark_passage(ws, first.seq, "ann", "d2", True, NOW)
    imported = send(ws, sheet, reviewer="bob")
    assert (imported.changed, [each.reviewer for each in imported.outvoted]) == (4, ["ann"])


@pytest.mark.parametrize("dropped", [(), ("row_key",)])
@pytest.mark.parametrize("other", [("default", WEEK.shift(-1)), ("search", WEEK)])
def test_another_queues_sheet_is_refused_even_where_the_ids_repeat(ws, first, other, dropped):
    pipeline, week = other
    records = week_of_requests(week, count=4, pipeline=pipeline)
    queue(ws, [r | {"request_id": f"{WEEK}-{n}"} for n, r in enumerate(records)], week, pipeline)
    rows = filled(sheet_rows(ws, week, pipeline), misses=1)
    rows = [{name: cell for name, cell in row.items() if name not in dropped} for row in rows]
    with pytest.raises(InputError, match=f"a problem(.|\n)*queue of {pipeline}, {week}"):
        send(ws, rows, pipeline="default", week=WEEK)
    assert review_labels.last_id(ws.db) == 0


def test_a_csv_cut_anywhere_in_a_request_is_refused_or_doubted(ws, first):
    whole = as_csv([row | {"relevant": "yes", "notes": "né"} for row in sheet_rows(ws)]).encode()
    last_rows = whole.splitlines(keepends=True)[-7:]
    start = len(whole) - len(b"".join(last_rows))
    ends = [start + len(last_rows[0]) + step for step in range(-18, 3)]
    for end in ends + random.Random(0).sample(range(start, len(whole) - 2), 25):
        if whole[:end].endswith((b"\r", b"\n")):
            assert "cut off" in send(ws, whole[:end], dry_run=True).warnings[0]
        else:
            with pytest.raises(InputError):
                send(ws, whole[:end])
    assert labels(ws) == {}
    assert send(ws, whole.rstrip()).warnings == []


def test_a_row_for_each_request_is_checked_for_its_end_too(ws, first):
    start = f"request_id,relevant_doc_ids\n{first.request_id},"
    with pytest.raises(InputError, match="cut off in row 2"):
        send(ws, start + "d1;d")
    assert "without a line break" in send(ws, start + "d1").warnings[0]


def test_undoing_restores_what_was_replaced_and_leaves_later_work(ws, first):
    second = review_queue.sampled_requests(ws.db, "default", WEEK)[1]
    sheet = filled(sheet_rows(ws), misses=0)
    marking.mark_passage(ws, first.seq, "reviewer", "d2", True, NOW)
    upload = send(ws, sheet, replace_through=sys.maxsize).upload
    marking.mark_passage(ws, second.seq, "reviewer", "d3", True, NOW)

    with pytest.raises(InputError, match="Only reviewer"):
        undo_upload(ws, upload, NOW, only_by="bob")
    [result] = undo_upload(ws, upload, NOW).weeks
    assert (result.verdict, result.reviewed, list_uploads(ws)[0].undone) == ("incomplete", 2, True)
    assert (relevant(ws, first), relevant(ws, second)) == ({"d2"}, {"d1", "d3"})


def test_uploads_are_undone_newest_first_and_take_their_alert_with_them(ws, first):
    set_baseline(ws, "default", Author("ann"), NOW, 0.99)
    older, newer = (send(ws, filled(sheet_rows(ws), misses)).upload for misses in (4, 3))
    with pytest.raises(InputError, match=f"Upload {newer} .* Undo that one first"):
        undo_upload(ws, older, NOW)
    assert undo_upload(ws, newer, NOW).weeks[0].recall.value == 0
    assert firing(ws)
    undo_upload(ws, older, NOW)
    assert (labels(ws), firing(ws)) == ({}, [])


def test_the_commands_preview_keep_list_and_undo(ragmon, tmp_path):
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", week_of_requests(count=1)))
    ragmon("sample", "--week", WEEK)
    old, new = tmp_path / "old.csv", tmp_path / "new.csv"
    for path, doc in [(old, "d1"), (new, "d7")]:
        path.write_text(f"request_id,relevant_doc_ids\n{WEEK}-0,{doc}\n")
    assert "ragmon review undo 1" in ragmon("review", "import", old).out
    assert "Would replace" in ragmon("review", "import", new, "--dry-run").out
    assert ragmon("review", "import", new, "--json").json["upload"] == 2

    repeat = ragmon("review", "import", old)
    assert (repeat.status, "--replace-newer" in repeat.err) == (0, True)
    assert ragmon("review", "import", old, "--replace-newer", "--json").json["changed"] == 1
    assert ragmon("review", "undo", 3, "--json").json["weeks"][0]["recall"]["value"] == 0
    assert "already undone" in ragmon("review", "undo", 3).out
    assert ragmon("review", "undo", 9).status == 2
    listed = ragmon("review", "uploads", "--json").json
    assert [(each["name"], each["undone"]) for each in listed[:2]] == [
        ("old.csv", True),
        ("new.csv", False),
    ]
    assert "new.csv" in ragmon("review", "uploads").out
