import io
import json
import random
import shutil
import subprocess

import openpyxl
import pytest

from monitor.errors import InputError
from monitor.review.documents import import_documents
from monitor.review.export import NO_TEXT, export_queue
from monitor.store.state.reviewed import reviewed_requests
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
from tests.support.workspace import configured

AWKWARD_IDS = ["007", "7", "123456789012345678", "123456789012345679", "1E5", "3-4", "-x", "=2"]
AWKWARD_QUERIES = [
    "=1+1",
    "<b>x</b>",
    "<!channel>",
    "<r>&</r>",
    '@a "b",\nc',
    "_x0041_ é",
    "+1",
    "-",
]


def settled(ws):
    return {
        each.request.request_id: "unanswerable" if each.unanswerable else set(each.relevant)
        for each in reviewed_requests(ws.db, "default")
    }


@pytest.fixture
def small(ws):
    """Requests r0 to r3."""
    queue(ws, [r | {"request_id": f"r{n}"} for n, r in enumerate(week_of_requests(count=4))])
    return ws


@pytest.fixture
def awkward(ws):
    """Each request's one relevant passage has the same id as the request."""
    records = week_of_requests(count=len(AWKWARD_IDS), retrieved_doc_ids=AWKWARD_IDS)
    for record, request_id, query in zip(records, AWKWARD_IDS, AWKWARD_QUERIES, strict=True):
        record |= {"request_id": request_id, "query": query}
    queue(ws, records)
    return ws


def through_libreoffice(path, form):
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")
    folder = path.parent / "converted"
    profile = f"-env:UserInstallation={(path.parent / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", form, "--outdir", folder, path]
    subprocess.run(command, check=True, capture_output=True)
    return (folder / f"{path.stem}.{form}").read_bytes()


def test_both_lists_are_shown_down_to_rank_ten_without_scores_or_ranks(ws):
    retrieved = [f"d{n}" for n in range(30)]
    fields = {"retrieved_doc_ids": retrieved, "retrieval_scores": [0.987654] * 30}
    queue(ws, week_of_requests(count=1, reranked_doc_ids=retrieved[::-1], **fields))
    shown = [row["doc_id"] for row in sheet_rows(ws)]
    assert sorted(shown) == sorted(retrieved[:10] + retrieved[20:])
    assert shown != sorted(shown, key=retrieved.index)
    data = export_queue(ws, "default", WEEK, "csv").data
    assert data.startswith(b"\xef\xbb\xbfrequest_id,query,doc_id,passage,relevant,")
    assert b"0.98" not in data


def test_a_request_that_found_nothing_has_one_row_and_counts_as_a_miss(ws):
    queue(ws, week_of_requests(count=1, retrieved_doc_ids=[], retrieval_scores=[]))
    [row] = sheet_rows(ws)
    assert send(ws, [row | {"relevant": "no"}]).weeks[0].recall.value == 0


def test_text_comes_from_the_log_then_from_imported_documents_then_from_a_link(ws):
    fields = {"retrieved_doc_ids": ["a", "b", "c/d"], "retrieved_texts": ["logged", None, None]}
    queue(ws, week_of_requests(count=1, retrieval_scores=None, **fields))
    import_documents(ws, b'{"_id": "a", "text": "newer"}\n{"_id": "b", "text": "B"}', "f", NOW)
    assert {row["passage"] for row in sheet_rows(ws)} == {"logged", "B", NO_TEXT}
    linked = configured(ws, review={"passage_url": "https://example.com/{doc_id}"})
    assert {r["passage"] for r in sheet_rows(linked)} == {
        "logged",
        "B",
        "https://example.com/c%2Fd",
    }


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        ("x", "0"),
        ("Y", "N"),
        ("TRUE", "FALSE"),
        ("1.0", "0.0"),
        (" yes", "No "),
        ("1,00E+00", "0E0"),
    ],
)
def test_a_sheet_that_comes_back_rearranged_gives_the_same_labels(small, yes, no):
    rows = filled(sheet_rows(small), misses=1, yes=yes, no=no)
    expected = {row["request_id"]: {"d1"} for row in rows} | {rows[0]["request_id"]: set()}
    rows = [{"Mine": "é"} | dict(reversed(row.items())) for row in rows if row["doc_id"] < "d3"]
    random.Random(0).shuffle(rows)
    send(small, ("Week 10;;\r\n\r\n" + as_csv(rows, delimiter=";")).encode("cp1252"))
    assert settled(small) == expected


def test_json_lines_can_be_filled_in_by_a_script(small):
    rows = map(json.loads, export_queue(small, "default", WEEK, "jsonl").data.splitlines())
    send(small, "\n".join(json.dumps(row | {"relevant": row["doc_id"] == "d2"}) for row in rows))
    assert list(settled(small).values()) == [{"d2"}] * 4


def test_a_row_for_each_request_is_enough(small):
    header = "request_id,relevant_doc_ids,unanswerable\n"
    [result] = send(small, header + 'r0,"d1, d6,elsewhere"\nr1,None\nr2,,yes\nr3,d2 d3,0\n').weeks
    assert settled(small) == {
        "r0": {"d1", "d6", "elsewhere"},
        "r1": set(),
        "r2": "unanswerable",
        "r3": {"d2", "d3"},
    }
    assert (result.unanswerable, result.recall.value) == (1, pytest.approx((1 / 3 + 0 + 1) / 3))


def test_a_blank_request_is_not_reviewed_and_keeps_any_label_that_it_has(small):
    send(small, "request_id,relevant_doc_ids\nr0,d1\nr1,d1\n")
    send(small, "request_id,relevant_doc_ids,notes\nr0,d2,\nr1,,later\nr2,,hard\nr3,,\n")
    assert settled(small) == {"r0": {"d2"}, "r1": {"d1"}}


def test_a_typed_id_matches_in_any_case_and_an_unknown_one_is_pointed_out(small):
    imported = send(small, 'request_id,relevant_doc_ids\nR0,"D1,dd2"\n')
    assert settled(small) == {"r0": {"d1", "dd2"}}
    assert imported.warnings[0].endswith("check the ids: 'dd2'")


def test_ids_lost_to_a_narrower_encoding_are_matched_by_the_row_key(ws):
    fields = {"retrieved_doc_ids": ["文書1", "文書2"], "retrieval_scores": None}
    queue(ws, week_of_requests(count=1, request_id="質問", **fields))
    rows = [row | {"relevant": row["doc_id"] == "文書2"} for row in sheet_rows(ws)]
    send(ws, as_csv(rows).encode("cp1252", errors="replace"))
    assert settled(ws) == {"質問": {"文書2"}}


def test_the_sheet_can_say_who_labelled(small):
    sheet = "request_id,relevant_doc_ids,reviewer\nr0,d1,\nr1,d1,reviewer-a\n"
    assert send(small, sheet).reviewers == ["reviewer-a"]
    assert send(small, sheet, reviewer="reviewer-b").reviewers == ["reviewer-b"]


def test_every_problem_is_named_and_nothing_is_applied(small):
    with pytest.raises(InputError) as refusal:
        send(
            small,
            "request_id,doc_id,relevant,missing_doc_ids\n"
            "r0,d1,1\nr0,d2,maybe\nr9,d1,1\nr1,zz,1\nr0,d1,0\nr2,,,1.23457E+17\n,d1,1\n",
        )
    for problem in [
        "6 problems",
        "cell C3 (relevant): 'maybe' is not a mark",
        "cell A4 (request_id): 'r9' is not in any review queue",
        "cell B5 (doc_id): 'zz' was not retrieved",
        "cell C6 (relevant): it contradicts cell C2",
        "cell D7 (missing_doc_ids): the spreadsheet has rounded",
        "cell A8 (request_id)",
    ]:
        assert problem in str(refusal.value)
    assert settled(small) == {}


def test_sorting_only_some_columns_is_noticed(small):
    rows = filled(sheet_rows(small), misses=0)
    rows[0]["doc_id"], rows[1]["doc_id"] = rows[1]["doc_id"], rows[0]["doc_id"]
    with pytest.raises(InputError, match="only some columns sorted"):
        send(small, rows)


def test_ids_that_repeat_from_week_to_week_need_the_week_or_the_row_key(ws):
    for week in (WEEK, WEEK.shift(1)):
        queue(ws, week_of_requests(week, count=1, request_id="same"), week)
    sheet = "request_id,relevant_doc_ids\nsame,d1\n"
    with pytest.raises(InputError, match="several queues"):
        send(ws, sheet)
    assert send(ws, sheet, week=WEEK).weeks[0].week == WEEK
    assert send(ws, filled(sheet_rows(ws, WEEK.shift(1)), 0)).weeks[0].week == WEEK.shift(1)


def test_ids_that_excel_turned_into_numbers_are_matched_without_a_row_key(ws):
    long_id = "123456789012345678"
    fields = {"retrieved_doc_ids": ["007", long_id], "retrieval_scores": None}
    queue(ws, week_of_requests(count=1, request_id="0042", **fields))
    for rounded in ("1.23457E+17", "123456789012345000"):
        send(ws, f"request_id,doc_id,relevant\n42,7,1\n42.0,{rounded},1\n")
        assert settled(ws) == {"0042": {"007", long_id}}


def test_a_rounded_id_that_fits_two_passages_is_refused(awkward):
    with pytest.raises(InputError, match="could be '123456789012345678' or"):
        send(awkward, "request_id,doc_id,relevant\n007,1.23457E+17,1\n")


def test_a_workbook_keeps_ids_and_questions_as_text_through_libreoffice(awkward, tmp_path):
    book = openpyxl.load_workbook(io.BytesIO(export_queue(awkward, "default", WEEK).data))
    assert book.sheetnames == ["Review", "Instructions"]
    assert any(rule.formula1 == '"yes,no"' for rule in book.active.data_validations.dataValidation)
    for request_id, _, doc_id, _, relevant, *_ in book.active.iter_rows(min_row=2):
        relevant.value = "yes" if request_id.value == doc_id.value else None
    book.save(tmp_path / "sheet.xlsx")
    saved = through_libreoffice(tmp_path / "sheet.xlsx", "xlsx")
    cells = list(openpyxl.load_workbook(io.BytesIO(saved)).active.iter_rows(min_row=2, max_col=3))
    assert {cell.data_type for row in cells for cell in row} == {"s"}
    assert {row[0].value for row in cells} == set(AWKWARD_IDS)
    assert {row[1].value.strip() for row in cells} >= set(AWKWARD_QUERIES[:5])
    send(awkward, saved)
    assert settled(awkward) == {each: {each} for each in AWKWARD_IDS}


def test_a_csv_whose_ids_libreoffice_rewrote_still_matches(awkward, tmp_path):
    rows = [r | {"relevant": int(r["request_id"] == r["doc_id"])} for r in sheet_rows(awkward)]
    assert "'=1+1" in {row["query"] for row in rows}
    (tmp_path / "sheet.csv").write_text(as_csv(rows), encoding="utf-8-sig")
    send(awkward, through_libreoffice(tmp_path / "sheet.csv", "ods"))
    assert settled(awkward) == {each: {each} for each in AWKWARD_IDS}
