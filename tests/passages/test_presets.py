"""The one reader of results, on what each tool gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import InputError
from monitor.passages.results import read_result, read_results
from monitor.tabular.cut_text import mended_json
from monitor.tabular.fields import as_collection
from monitor.tabular.lists import split_passages, structure
from monitor.tabular.reprs import read_repr
from tests.support import tools

EVERY = tools.AS_JSON | tools.REPLIES | tools.PRINTED | tools.OBJECTS


@pytest.mark.parametrize("tool", EVERY)
def test_ids_scores_texts_and_sources(tool):
    assert list(zip(*read_results(EVERY[tool]())[:4], strict=True)) == tools.PASSAGES


def test_the_path_of_a_class_is_no_id():
    kwargs = {"page_content": "We open at nine."}
    assert read_result({"lc": 1, "id": ["langchain", "Document"], "kwargs": kwargs}).id == ""


@pytest.mark.parametrize(
    ("text", "items"),
    [
        (str(np.array(["a (1)", "b"])), ["a (1)", "b"]),
        (repr(np.array(["a", "b"], object)), ["a", "b"]),
        (str(np.array([[3, 7]])), [[3, 7]]),
        (str([np.float32(0.5), np.str_("a"), np.int64(7)]), [0.5, "a", 7]),
        ("[UUID('1f-3a'), b'b']", ["1f-3a", "b"]),
        ("tensor([0.5000, 0.2500], device='cuda:0')", [0.5, 0.25]),
        ("[Hit(id='a', at=datetime.date(2026, 3, 2))]", [{"id": "a", "at": None}]),
        ("[Hit(id='a', vector=array([0.1, ..., 0.3]))]", [{"id": "a", "vector": None}]),
        (
            "Mercury_(planet); report(1).pdf; Wait...",
            ["Mercury_(planet)", "report(1).pdf", "Wait..."],
        ),
        ("['Wait...', 'Foo(a=1)']", ["Wait...", "Foo(a=1)"]),
    ],
)
def test_a_printed_list(text, items):
    assert as_collection(text) == items


@pytest.mark.parametrize(
    "text",
    [
        *(
            "[<object object at 0x7f433e5cb010>, <object object at 0x7f433e5c85f0>]",
            "<object object at 0x7f433e5ca8b0>",
            str(np.arange(2000)),
            "['a', 'b', ...]",
        ),
        *("[a, b, c...", "[a, b, ...]", "['a', 'b", "['a', ", "[Document(id='a', page_co..."),
        "0    a\n1    b\nName: id, dtype: object",
        "[Document(id=1f3a, content: 'We open...', score: 0.5)]",
        "[Document(id='a').save()]",
    ],
)
def test_what_a_repr_does_not_show_is_refused(text):
    with pytest.raises(InputError, match="printed Python object"):
        as_collection(text)


def test_a_passage_that_looks_like_code_stays_a_passage():
    for text in ("Foo(a=1) makes a foo.", "[1] Smith et al...", "[Note] dtype: object"):
        assert split_passages(text) == [text]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(VALUES)
def test_any_plain_value_reads_back(value):
    assert read_repr(repr(value)) == value


@given(st.text("[](){}<>'\"\\,:=. aA1", max_size=16))
def test_any_text_is_read_or_left(text):
    assert isinstance(found := structure(text), list | dict) or found == text


@pytest.mark.parametrize("text", ["Thanks 😀", "Thanks ❤️", "営業時間", "Часы и"])
def test_text_cut_at_any_byte(text):
    whole = text.encode()
    for end in range(len(text[:2].encode()), len(whole)):
        cut = b'"' + whole[:end] + b'"'
        assert mended_json(cut).decode() == cut.decode(errors="replace")


def test_only_what_was_cut_is_mended():
    assert mended_json(rb'"\ud83d\ude00 \\ud83d \ude00"') == rb'"\ud83d\ude00 \\ud83d \ufffd"'
    for text, encoding in [("café", "cp1252"), ("château", "cp1252"), ("営業時間", "cp932")]:
        assert mended_json(data := f'"{text}"'.encode(encoding)) == data
