"""Logs, golden sets and review sheets read a cell alike."""

import pytest

from monitor.config.ingest import MappingSettings
from monitor.errors import InputError
from monitor.ingest import cells
from monitor.tabular.fields import as_collection, as_score
from monitor.tabular.lists import split_list

IN_A_LOG = cells.readers(MappingSettings())


@pytest.mark.parametrize(
    ("text", "items"),
    [
        *((text, ["a", "b"]) for text in ('["a", "b"]', "['a', 'b']", "{a,b}", "(a, b)")),
        *((text, ["a", "b"]) for text in ("a,b", "a; b;", "a | b", "a\r\nb", "a\rb", "a,\r\nb")),
        ("a, b,\nc", ["a", "b", "c"]),
        ("Smith, J.pdf; b.pdf", ["Smith, J.pdf", "b.pdf"]),
        ("https://x.test/?a=1,2;v=3\nb | c", ["https://x.test/?a=1,2;v=3", "b | c"]),
        ("[EN] Guide; FAQ [old]", ["[EN] Guide", "FAQ [old]"]),
        ("(draft) a.pdf, b (2)", ["(draft) a.pdf", "b (2)"]),
        ("{1f-3a}; {2b-4c}", ["{1f-3a}", "{2b-4c}"]),
        ("(a)", ["(a)"]),
        ("[a[0], b[1]]", ["a[0]", "b[1]"]),
        ("['a] b', 'c; d']", ["a] b", "c; d"]),
    ],
)
def test_a_list(text, items):
    assert IN_A_LOG["retrieved_doc_ids"](text) == IN_A_LOG["retrieved_sources"](text) == items
    assert split_list(text) == as_collection(text) == items


def test_bars_separate_in_a_log_and_commas_where_people_are_asked_for_them():
    assert IN_A_LOG["retrieved_doc_ids"]("Smith, J.pdf|b.pdf") == ["Smith, J.pdf", "b.pdf"]
    assert split_list("faq|3, faq|4") == ["faq|3", "faq|4"]


def test_a_missing_source_keeps_its_place():
    assert IN_A_LOG["retrieved_sources"]("a.pdf;;b.pdf") == ["a.pdf", None, "b.pdf"]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *(("0,125", 0.125), ("1,5E-3", 0.0015), ("1234,567", 1234.567), ("1,234.5", 1234.5)),
        *(("\N{MINUS SIGN}0.5", -0.5), ("N/A", None), (" ", None)),
    ],
)
def test_a_number(text, number):
    assert IN_A_LOG["total_latency_ms"](text) == as_score(text) == number


def test_a_number_with_two_readings_is_not_guessed():
    assert IN_A_LOG["total_latency_ms"]("1,234") == "1,234"
    with pytest.raises(InputError, match="not a number"):
        as_score("1,234")


@pytest.mark.parametrize(
    "day",
    [
        *("2026/03/02", "2026-3-2", "2026.03.02", "2.3.2026", "02.03.2026", "02-Mar-2026"),
        *("2 March 2026", "Mar 2, 2026", "March 2nd, 2026", "Mon, 02 Mar 2026"),
    ],
)
def test_a_day(day):
    assert IN_A_LOG["timestamp"](f"{day} 1:05 PM") == "2026-03-02T13:05"


@pytest.mark.parametrize(
    "text",
    [
        *("01/02/2026", "13/02/2026 10:00", "01-02-2026", "1 2 2026", "2.3.26", "3.13.2026"),
        *("2026/13/02", "02-Mar-26", "March 2026", "Mon 3 2026", "2026/03", "2026 1 PM"),
        *("30 Feb 2026", "1772452800", "1772452800.25"),
    ],
)
def test_a_day_is_never_guessed(text):
    assert IN_A_LOG["timestamp"](text) == text
