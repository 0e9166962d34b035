"""Cutting, folding and searching text in any script."""

import random
import re
from unicodedata import normalize

import pytest

from monitor.passages.passage import Passage
from monitor.search import excerpt, fold, patterns
from monitor.store.traffic import browsing, passages
from monitor.store.traffic.browsing import Place, Search
from monitor.text import direction, shorten
from tests.support.review import NOW
from tests.support.workspace import record, store

JAPANESE = "第1条 " + "この規約は本サービスの利用条件を定めるものです。" * 20
ALIKE = [
    ("didn't", "didn\u2019t"),
    ("κόστος", "ΚΟΣΤΟΣ"),
    ("iptal", "İptal"),
    ("IŞIK", "\u0131ş\u0131k"),
    ("HAUPTSTRASSE", "Hauptstraße"),
    ("resume", "Résumé"),
    ("Müller", normalize("NFD", "MÜLLER")),
    ("vpn42", "\uff36\uff30\uff2e\uff14\uff12"),
    ("ガイド", "ｶﾞｲﾄﾞ"),
    ("환불", normalize("NFD", "환불")),
    ("office", "o\ufb03ce"),
    ("كلام", "\ufedb\ufefc\ufee1"),
    ("مدرسة", "مَدْرَسَة"),
    ("e-mail", "e\u2011mail"),
    ("a.*[b]\\", "A.*[B]\\"),
]


def found(ws, search):
    """By each of the two searches."""
    requests = browsing.search(ws.db, Search(text=search), Place(4 * 10**15), 50).requests
    hits = passages.search(ws.db, search, "default")
    return {row["query"] for row in requests}, {hit.text for hit in hits}


def known(ws, texts):
    store(ws, [record(query=text) for text in texts])
    passages.put(ws.db, [Passage(f"#{n}", text=text) for n, text in enumerate(texts)], NOW)


def test_both_searches_find_each_spelling_by_the_other(ws):
    known(ws, [f"({spelling})" for pair in ALIKE for spelling in pair] + ["カイト", "aaab"])
    for pair in ALIKE:
        texts = {f"({spelling})" for spelling in pair}
        for search in pair:
            assert found(ws, search) == (texts, texts), search


def test_a_quoted_phrase_must_appear_as_it_stands(ws):
    together, apart = "the annual\n Plan", "plan an annual trip"
    known(ws, [together, apart])
    assert found(ws, "annual plan") == ({together, apart},) * 2
    for search in ['"annual plan"', "\u201cannual plan\u201d", '"annual plan']:
        assert found(ws, search) == ({together},) * 2


def test_no_search_is_too_much_for_the_store(ws):
    texts = ["s" * 300, "fi" * 150, "환불" * 150, "a\0b"]
    known(ws, texts)
    for text in texts:
        assert found(ws, text) == ({text},) * 2
    assert found(ws, " ".join(f"{'i' * 99}{n}" for n in range(40))) == (set(), set())


def test_a_term_matches_just_the_texts_that_fold_to_it():
    chance = random.Random(1)
    letters = "sSßfi\ufb01\ufb03İé\u0301e\u03c3ςΣかがｶﾞ한\u1112\u1161\u0644\u0627\ufefc-^]"

    def word():
        return "".join(chance.choices(chance.sample(letters, 4), k=chance.randint(1, 2)))

    words = sorted({text for _ in range(300) if fold(text := word()) and text[0] != "\u0301"})
    for search in words[::3]:
        pattern = re.compile(*patterns(search))
        for text in words:
            assert bool(pattern.fullmatch(text)) == (fold(text) == fold(search)), (search, text)


@pytest.mark.parametrize(
    ("text", "most", "short"),
    [
        (JAPANESE, 20, "第1条 この規約は本サービスの利用..."),
        ("How do I reset my\npassword today", 24, "How do I reset my..."),
        ("fits exactly", 12, "fits exactly"),
        ("e\u0301" * 9, 8, "e\u0301e\u0301..."),
        ("🇯🇵🇩🇪🇫🇷🇪🇸", 6, "🇯🇵..."),
        ("ab👩\u200d👩\u200d👧cd", 8, "ab..."),
        ("कखक्षिगघङ", 7, "कख..."),
    ],
)
def test_text_is_cut_close_to_the_limit_and_between_characters(text, most, short):
    assert shorten(text, most) == short


def test_an_excerpt_shows_where_the_most_terms_are():
    text = f"返品 {JAPANESE}返品の送料は無料です。{JAPANESE}"
    pieces = excerpt(text, "送料 返品", 60)
    assert [piece.text for piece in pieces if piece.matches] == ["返品", "送料"]
    assert pieces[0].text.startswith("...") and pieces[-1].text.endswith("...")
    assert excerpt("Short.", "", 60) == [("Short.", False)]


def test_the_direction_is_that_of_most_words():
    assert direction("VPN لا يعمل منذ أمس") == "rtl"
    assert direction("שלום means hello here") == "ltr"
