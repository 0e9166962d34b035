from datetime import UTC
from itertools import count
from random import Random

import pytest

from benchmarks.gap_weeks import Subjects
from monitor.insights.gaps import sampling
from monitor.insights.gaps.analysis import STRAYS, find_gaps
from monitor.passages.passage import Passage
from monitor.review import marking
from monitor.store.state.review_queue import sampled_requests
from monitor.store.traffic import passages
from tests.support.gaps import COVERED, MISSING, asked, healthy
from tests.support.review import NOW, WEEK, queue
from tests.support.workspace import record, store


def gaps_of(ws, records=(), pipeline="default"):
    """Without the child process, which takes a second to start."""
    store(ws, [one | {"pipeline": pipeline} for one in records])
    return find_gaps(sampling.read_week(ws, sampling.week_context(ws, pipeline, WEEK))).gaps


def subjects(gaps):
    return [{example.split("-")[0] for example in gap.examples} for gap in gaps]


def signals(gap):
    return [reason.signal for reason in gap.reasons]


def texts(subject):
    return [f"{COVERED[subject]} explained {n}" for n in range(3)]


EVIDENCE = {
    "empty": ({}, {"retrieved_doc_ids": []}),
    "refusals": ({"answer": "Open Settings."}, {"answer": "Sorry, I don't know."}),
    "thumbs": ({"feedback": "up"}, {"feedback": "down"}),
    "thumbs, complaints only": ({}, {"feedback": "down"}),
    "scores": ({"retrieval_scores": [0.8, 0.7, 0.6]}, {"retrieval_scores": [0.4, 0.3, 0.2]}),
    "scores, distances": ({"retrieval_scores": [0.2, 0.3, 0.4]}, {"retrieval_scores": [0.9, 1, 2]}),
    "scores, bm25": ({"retrieval_scores": [19, 12, 9]}, {"retrieval_scores": [5, 4, 3]}),
}


@pytest.mark.parametrize("kind", EVIDENCE)
def test_each_kind_of_evidence_is_enough_alone(ws, kind):
    good, bad = EVIDENCE[kind]
    gaps = gaps_of(ws, healthy(**good) + asked("payroll", 20, **bad) + asked("bitcoin", 40, **bad))

    assert subjects(gaps) == [{"bitcoin"}, {"payroll"}]
    assert [gap.requests for gap in gaps] == [40, 20]
    assert all(gap.requests / 2 < gap.failing <= gap.requests for gap in gaps)
    assert signals(gaps[0]) == [kind.split(",")[0]]
    assert gaps[0].confirmed == (not kind.startswith("scores"))
    assert "bitcoin" in gaps[0].title.lower()
    assert len(set(gaps[0].examples)) == 10


def test_word_match_reads_logged_texts_and_imported_ones(ws):
    logged = [one for name in COVERED for one in asked(name, 30, retrieved_texts=texts(name))]
    [gap] = gaps_of(ws, logged + asked("bitcoin", 30, retrieved_texts=texts("password")))
    assert (subjects([gap]), signals(gap)) == ([{"bitcoin"}], ["word_match"])

    known = [Passage(f"{s}/{n}", text=text) for s in COVERED for n, text in enumerate(texts(s))]
    passages.put(ws.db, known, NOW)
    [gap] = gaps_of(ws, healthy() + asked("bitcoin", 30), "imported")
    assert (subjects([gap]), signals(gap)) == ([{"bitcoin"}], ["word_match"])
    assert {one.doc_id for one in gap.documents} == {"password/0", "password/1", "password/2"}


def test_what_is_commoner_elsewhere_is_no_reason(ws):
    refusal, down = {"answer": "Sorry, I don't know."}, {"feedback": "down"}
    bitcoin = asked("bitcoin", 40, **down)
    bitcoin[0] |= refusal
    gaps = gaps_of(ws, healthy(feedback="up") + asked("payroll", 30, **refusal) + bitcoin)
    [gap] = [gap for gap in gaps if subjects([gap]) == [{"bitcoin"}]]
    assert signals(gap) == ["thumbs"]


def test_late_thumbs_count(ws):
    records = healthy() + asked("bitcoin", 30)
    assert gaps_of(ws, records) == []
    late = [
        {"request_id": name, "feedback": "down" if name.startswith("bitcoin") else "up"}
        for name in (one["request_id"] for one in records[::3])
    ]
    [gap] = gaps_of(ws, late)
    assert gap.reasons[0].text == "Thumbs down for 10 of 10 rated, against 0% elsewhere."


def test_labels_count_for_a_gap_and_against_one(ws):
    low, high = EVIDENCE["scores"][::-1]
    queue(ws, healthy(**high) + asked("bitcoin", 60, **high) + asked("payroll", 60, **low))
    assert subjects(gaps_of(ws)) == [{"payroll"}]
    for request in sampled_requests(ws.db, "default"):
        if request.request_id.startswith("bitcoin"):
            marking.mark_unanswerable(ws, request.seq, "ann", True, NOW)
        elif request.request_id.startswith("payroll"):
            marking.mark_passage(ws, request.seq, "ann", request.retrieved_doc_ids[0], True, NOW)
    [gap] = gaps_of(ws)
    assert (subjects([gap]), signals(gap), gap.confirmed) == ([{"bitcoin"}], ["labels"], True)


def test_the_local_models_relevance_counts(ws):
    store(ws, healthy() + asked("bitcoin", 40))
    rows = ws.db.rows("SELECT seq, pipeline, timestamp, request_id FROM requests WHERE seq % 2 = 0")
    for row in rows:
        relevance = 0.02 if row.pop("request_id").startswith("bitcoin") else 0.9
        row.update(judge="nli", relevance_model="ranker", passage_relevance=relevance)
    ws.db.insert("traffic_grades", rows)
    [gap] = gaps_of(ws)
    assert (subjects([gap]), signals(gap)) == ([{"bitcoin"}], ["relevance"])


def test_a_healthy_week_has_no_gaps(ws):
    random, records = Random(0), healthy(100)
    for one in records:
        top = random.gauss(0.75, 0.06)
        one["retrieval_scores"] = [top, top - 0.1, top - 0.2]
        one["feedback"] = random.choices([None, "up", "down"], [80, 17, 3])[0]
        if random.random() < 0.02:
            one |= {"retrieved_doc_ids": [], "retrieval_scores": []}
    assert gaps_of(ws, records) == []


@pytest.mark.parametrize(
    "unknown",
    [
        {},
        {"retrieved_doc_ids": [None, None]},
        {"retrieval_scores": [0.3, 0.25, 0.2], "embedding_model": "with-lower-scores"},
        {"retrieval_scores": [0.03, 0.02, 0.01], "embedding_model": "fused"},
    ],
)
def test_what_is_unknown_is_no_failure(ws, unknown):
    known = {"retrieval_scores": [0.8, 0.7, 0.6], "answer": "Yes.", "feedback": "up"}
    assert gaps_of(ws, healthy(**known) + asked("bitcoin", 40, **unknown)) == []


@pytest.mark.parametrize(
    ("subject", "other", "frames"),
    [
        ("比特币支付", "修改密码", ["请问{}怎么办", "我想{}", "可以{}吗", "{}在哪里"]),
        ("ビットコイン", "パスワード", ["{}について教えて", "{}は使えますか", "{}の設定方法"]),
        ("บิตคอยน์", "รหัสผ่าน", ["ขอถามเรื่อง{}", "{}ใช้อย่างไร", "มีปัญหา{}"]),
        ("비트코인", "비밀번호", ["{}을 알려주세요", "{}은 어디에 있나요", "{} 문의"]),
        ("बिटकॉइन", "पासवर्ड", ["{} कैसे काम करता है", "मुझे {} चाहिए", "{} की जानकारी"]),
        ("биткоин", "пароль", ["где найти {}", "не работает {}", "нужен {}"]),
    ],
)
def test_other_scripts_are_grouped_and_titled(ws, subject, other, frames):
    def worded(name, words, **fields):
        records = asked(name, 24, **fields)
        return [r | {"query": frames[n % len(frames)].format(words)} for n, r in enumerate(records)]

    [gap] = gaps_of(
        ws, worded("password", other) + worded("bitcoin", subject, retrieved_doc_ids=[])
    )
    assert gap.requests == 24
    assert gap.title.lower() == subject


def test_tiny_and_odd_weeks(ws):
    names, at = count(), WEEK.start(UTC)

    def of(*questions, **fields):
        records = [record(query=one, timestamp=at, **fields) for one in questions]
        records = [one | {"request_id": f"r{next(names)}"} for one in records]
        return [(gap.title, gap.requests) for gap in gaps_of(ws, records, f"p{next(names)}")]

    assert of("reset my password") == []
    assert of("Do you take bitcoin?", retrieved_doc_ids=[]) == [("Do you take bitcoin?", 1)]
    assert of("?", "!", retrieved_doc_ids=[]) == [(STRAYS, 2)]
    assert of("apples", "trains", "opera", retrieved_doc_ids=[]) == [(STRAYS, 3)]
    assert of(*["bitcoin"] * 30, retrieved_doc_ids=[]) == [("Bitcoin", 30)]
    assert of("bitcoin " * 10_000, "bitcoin", retrieved_doc_ids=[]) == [("Bitcoin", 2)]


def test_the_trend_is_of_the_subject_whatever_was_retrieved_for_it(ws):
    empty, records = {"retrieved_doc_ids": []}, []
    for week in (WEEK.shift(-2), WEEK.shift(-1)):
        records += healthy(week=week) + asked("payroll", 30, week) + asked("stock", 80, week)
        records += asked("fax", 10, week)
    records += healthy() + [
        r for name in MISSING for r in asked(name, 30 + 20 * (name == "fax"), **empty)
    ]
    gaps = gaps_of(ws, records)
    found = {name: gap for (name,), gap in zip(subjects(gaps), gaps, strict=True)}

    trends = {"bitcoin": "new", "payroll": "steady", "stock": "falling", "fax": "rising"}
    assert {name: gap.trend for name, gap in found.items()} == trends
    assert found["bitcoin"].earlier == [None, None, 0, 0]
    assert found["payroll"].earlier[2:] == pytest.approx([30, 30], abs=8)


def test_a_sample_of_a_large_week_finds_a_rare_gap_and_keeps_the_counts(ws, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_GROUPED", 500)
    refusal = {"answer": "I don't know."}
    records = (
        healthy(600) + asked("bitcoin", 15, retrieved_doc_ids=[]) + asked("fax", 400, **refusal)
    )
    gaps = gaps_of(ws, records)
    assert subjects(gaps) == [{"fax"}, {"bitcoin"}]
    assert [gap.failing for gap in gaps] == pytest.approx([400, 15], rel=0.05)

    shuffled = gaps_of(ws, Random(0).sample(records, len(records)), "shuffled")
    assert [(one.title, one.examples) for one in shuffled] == [(g.title, g.examples) for g in gaps]


def test_subjects_left_out_of_a_real_faq_lead_the_first_groups(ws, public_data):
    def found(subjects, seed):
        week = subjects.week(seed)
        return week.found(gap.examples for gap in gaps_of(ws, week.records, f"p{seed}"))

    folder = public_data / "banking77"
    faq = Subjects(folder)
    assert sum(found(faq, seed) for seed in (200, 201, 202)) >= 3 * 3
    assert found(Subjects(folder, distinct=True), 203) >= 4


def test_numbered_questions_with_arbitrary_results_are_grouped_by_their_words(ws):
    random, records = Random(0), healthy(150) + asked("bitcoin", 60) + asked("payroll", 40)
    for number, one in enumerate(records):
        top = random.gauss(0.45 if one["request_id"].startswith(tuple(MISSING)) else 0.8, 0.05)
        one["query"] += f" (order {number})"
        one["retrieved_doc_ids"] = [f"d{doc}" for doc in random.sample(range(200), 2)]
        one["retrieval_scores"] = [top, top - 0.1]
    gaps = gaps_of(ws, records)
    assert subjects(gaps) == [{"bitcoin"}, {"payroll"}]
    assert [gap.requests for gap in gaps] == pytest.approx([60, 40], abs=4)


@pytest.mark.filterwarnings("error")
def test_any_mix_of_fields_gives_sound_gaps(ws):
    choices = {
        "query": ["", " ", "a", "fax", "fax paper", "付款", "\N{FAX MACHINE}", "x" * 900, "\0 ok"],
        "answer": [None, "", "Yes.", "I don't know."],
        "feedback": [None, "up", "down"],
        "embedding_model": [None, "other"],
    }
    results = [
        {"retrieved_doc_ids": []},
        {"retrieved_doc_ids": [None, "a"], "retrieval_scores": [None, 0.1]},
        {"retrieved_doc_ids": ["a", "b"], "retrieval_scores": [0, 0], "reranked_doc_ids": ["c"]},
        {"retrieved_doc_ids": ["a", "b"], "retrieval_scores": [1e300, -1e300]},
        {"retrieved_doc_ids": ["b", "a"], "retrieval_scores": [0.3, 0.2], "reranked_doc_ids": []},
        {"retrieved_texts": ["fax paper", ""], "retrieved_sources": ["s", None]},
    ]
    for seed in range(8):
        random = Random(seed)
        own = {name: random.sample(values, 2) for name, values in choices.items()}
        shapes = random.sample(results, 3)
        records = [
            {"request_id": f"r{n}", "timestamp": WEEK.shift(-(n % 4 == 3)).start(UTC)}
            | {name: random.choice(values) for name, values in own.items()}
            | random.choice(shapes)
            for n in range(random.choice([1, 2, 5, 40]))
        ]
        gaps = gaps_of(ws, records, f"p{seed}")
        assert [gap.failing for gap in gaps] == sorted((g.failing for g in gaps), reverse=True)
        assert all(gap.title and gap.reasons and 0 < gap.failing <= gap.requests for gap in gaps)
        assert sum(gap.requests for gap in gaps) <= len(records)
