import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.passages.corpus import find_in_corpus
from monitor.passages.ids import derived_id, distinct_ids, hash_text, logged_id
from monitor.passages.matching import final_list, first_match, is_in_doubt, matches
from monitor.passages.passage import Passage

FIRST = "Refunds are paid within thirty days of the order, to the card that was used for it."
SECOND = "Gift vouchers and sale items are exchanged in any shop, and never refunded in cash."
THIRD = "Our warehouse ships on weekdays, and parcels to the islands take two more days."
LABELLED = f"{FIRST} {SECOND}"
JAPANESE = [
    "返金はご注文から三十日以内に、お支払いに使われたカードへ行います。",
    "商品券とセール品は店舗で交換できますが、現金での返金はできません。",
    "倉庫からの発送は平日のみで、離島へのお届けにはさらに二日かかります。",
]
THAI = "การคืนเงินจะดำเนินการภายในสามสิบวันนับจากวันที่สั่งซื้อไปยังบัตรที่ใช้ชำระเงิน"
FOOTER = "This page is for information only, and is no part of the contract between you and us."


def how(label, result):
    match = first_match(label, [(1, result)])
    return match and match.how


@pytest.mark.parametrize(
    ("doc", "text", "expected"),
    [
        ("a", LABELLED, "id"),
        ("a", None, "id"),
        ("b", None, None),
        ("b", LABELLED, "text"),
        ("b", f" {LABELLED.upper().replace(' ', '  ')}\n", "text"),
        ("a", LABELLED.replace("thirty", "fourteen"), "id"),
        ("a", FIRST, "id"),
        ("a", "403 Forbidden", None),
        ("a", THIRD, None),
        ("b", f"{THIRD} {LABELLED}", "overlap"),
        ("b", FIRST, "overlap"),
        ("b", SECOND, "overlap"),
        ("b", f"{SECOND} {THIRD}", "overlap"),
        ("b", f"{THIRD} {FIRST[:-9]}", "overlap"),
        ("b", f"{SECOND[-25:]} {THIRD}", None),
        ("b", "Refunds are paid", None),
        ("b", LABELLED.replace("thirty", "fourteen"), None),
        ("b", LABELLED.replace("are paid", "are not paid"), None),
    ],
)
def test_a_label_finds_its_passage_by_id_text_or_overlap(doc, text, expected):
    assert how(Passage("a", text=LABELLED), Passage(doc, text=text)) == expected


@pytest.mark.parametrize("shape", ["{} " + FOOTER, FOOTER + " {}", FOOTER + " {} " + FOOTER])
def test_shared_boilerplate_is_no_overlap(shape):
    label = Passage("a", text=shape.format("Refunds take five days."))
    assert how(label, Passage("b", text=shape.format("Parking is free."))) is None


def test_a_title_on_each_chunk_does_not_hide_a_part():
    label = Passage("a", text=f"Customer handbook\n{LABELLED}")
    assert how(label, Passage("b", text=f"Customer handbook\n{SECOND}")) == "overlap"
    assert how(label, Passage("b", text=f"Customer handbook\n{THIRD}")) is None


def test_sources_decide_where_texts_leave_doubt():
    label = Passage("a", text=f"{LABELLED} {FOOTER}", source="/tmp/x1/terms.pdf")
    edited = label.text.replace("thirty", "fourteen")
    assert how(label, Passage("b", text=edited, source="/tmp/y2/terms.pdf")) == "overlap"
    assert how(label, Passage("b", text=edited, source="other.pdf")) is None
    assert how(label, Passage("b", text=FOOTER, source="other.pdf")) is None
    assert how(label, Passage("b", text=label.text, source="renamed.pdf")) == "text"


def test_text_without_spaces_is_matched_alike():
    first, second, third = JAPANESE
    label = Passage("a", text=first + second)
    assert how(label, Passage("b", text=second)) == "overlap"
    assert how(label, Passage("b", text=second + third)) == "overlap"
    assert how(label, Passage("a", text=first.replace("三十", "十四") + second)) == "id"
    assert how(label, Passage("a", text=third)) is None
    assert how(Passage("a", text=THAI), Passage("b", text=THAI[30:])) == "overlap"


def test_a_hash_finds_the_same_text_and_cannot_judge_another():
    label = Passage("a", text_hash=hash_text(FIRST))
    assert how(label, Passage("b", text=FIRST)) == "text"
    edited = [(1, Passage("a", text=SECOND))]
    assert (first_match(label, edited), is_in_doubt(label, edited)) == (None, True)
    assert not is_in_doubt(label, [(1, Passage("b", text=SECOND))])


def test_a_derived_id_finds_a_text_that_was_stored_redacted():
    raw = "Write to help@example.com"
    label = Passage(derived_id(hash_text(raw)), text="Write to [email]")
    assert how(label, Passage("b", text=raw)) == "text"


def test_the_passage_itself_goes_before_a_neighbour_that_overlaps_it():
    results = [(1, Passage("b", text=f"{SECOND} {THIRD}")), (2, Passage("c", text=LABELLED))]
    assert first_match(Passage("a", text=LABELLED), results).rank == 2


def test_two_texts_under_one_id_are_two_passages_however_alike():
    texts = [LABELLED, LABELLED.replace("thirty", "ten"), LABELLED]
    ids = distinct_ids(["terms"] * 3, list(map(hash_text, texts)))
    assert (ids[0] == ids[2] != ids[1], set(map(logged_id, ids))) == (True, {"terms"})
    results = final_list(
        [Passage(doc, text=text) for doc, text in zip(ids, texts, strict=True)], []
    )
    assert first_match(Passage("terms", text=texts[1]), results).rank == 2
    assert first_match(Passage("terms"), results).rank == 1
    assert first_match(Passage(ids[1]), results).rank == 2


def document(seed, alphabet):
    return "".join(random.Random(seed).choices(alphabet, k=1200))


def cut(text, size, name):
    return [Passage(f"{name}{at}", text=text[at : at + size]) for at in range(0, len(text), size)]


alphabets = st.sampled_from(["abcdefghijklmno  ", "".join(JAPANESE), THAI, "абвгдежзиклмн "])
sizes = st.sampled_from([100, 150, 200, 300, 400, 600])


@given(st.integers(0, 99), alphabets, sizes, sizes)
def test_every_label_survives_any_new_cut_and_passes_to_no_other_place(seed, alphabet, old, new):
    text = document(seed, alphabet)
    corpus = cut(text, new, "new") + cut(document(seed + 100, alphabet), new, "other")
    labels = cut(text, old, "old")
    for label, found in zip(labels, find_in_corpus(labels, corpus), strict=True):
        assert found == [match.passage for match in matches(label, list(enumerate(corpus)))]
        start = int(label.id.removeprefix("old"))
        assert found
        assert all(-new < int(one.id.removeprefix("new")) - start < old for one in found)
