"""Ranking documents, on small weeks whose right answer is known."""

import json
import re
from datetime import timedelta
from html import unescape

import numpy as np
import pytest

from monitor.erasure.forgetting import forget
from monitor.insights.default_week import choose_week
from monitor.insights.documents import rates, wording
from monitor.insights.documents.operations import weekly_documents
from monitor.quality.labels import Label
from monitor.review.documents import import_documents
from monitor.review.sampling import draw_sample
from monitor.store.state.review_labels import add_labels
from tests.support.review import NOW, WEEK, week_of_requests
from tests.support.workspace import store, write_records

TEXT = "Refunds are paid within ten working days, to the card that the order was paid with."


def requests(count, each):
    """`each(n)` gives a request's own fields."""
    plain = {"retrieved_doc_ids": None, "retrieval_scores": None}
    return [base | each(n) for n, base in enumerate(week_of_requests(count=count, **plain))]


def rated(n):
    """Ten articles, of which the third is thumbed down each time and the others once in ten."""
    article = n % 10
    return {
        "retrieved_doc_ids": [f"{article}-a", f"{article}-b"],
        "retrieved_sources": [f"kb/{article}.md"] * 2,
        "feedback": "down" if article == 3 or n // 10 % 10 == 0 else "up",
    }


def text_of(n):
    return f"{n} {np.random.default_rng(n).bytes(40).hex()}"


def load(ws, passages, now=NOW):
    import_documents(ws, "\n".join(map(json.dumps, passages)).encode(), "corpus.jsonl", now)


def found(ws, **options):
    return weekly_documents(ws, "default", WEEK, **options)


def figures(ranking):
    return [(d.name, d.failed, d.judged, d.retrieved) for d in ranking.documents]


def test_a_document_counts_once_a_request_and_is_held_against_the_other_requests(ws):
    nothing = {"retrieved_doc_ids": [], "feedback": "down"}
    unlucky = {"retrieved_doc_ids": ["x"], "feedback": "down"}
    store(ws, requests(252, lambda n: rated(n) if n < 200 else nothing if n < 250 else unlucky))
    [document] = found(ws).thumbed_down.documents
    assert figures(found(ws).thumbed_down) == [("kb/3.md", 20, 20, 20)]
    assert document.usual == pytest.approx(20 / 182)
    assert document.examples == [194, 184, 174, 164, 154]


@pytest.mark.parametrize("known_by", ["imported id", "imported text", "signed URL", "own text"])
def test_a_document_is_known_however_its_passages_are_logged(ws, known_by):
    def logged(n):
        article = n % 10
        return {"feedback": rated(n)["feedback"]} | {
            "imported id": {"retrieved_doc_ids": [f"p{article}"]},
            "signed URL": {
                "retrieved_doc_ids": [f"new-{n}"],
                "retrieved_sources": [f"kb/{article}.md?X-Amz-Date={n}&X-Amz-Signature={n}"],
            },
        }.get(known_by, {"retrieved_doc_ids": [f"new-{n}"], "retrieved_texts": [text_of(article)]})

    store(ws, requests(200, logged))
    if "imported" in known_by:
        load(ws, [{"id": f"p{n}", "text": text_of(n), "source": f"kb/{n}.md"} for n in range(10)])
    name, text = ("new-193", text_of(3)) if known_by == "own text" else ("kb/3.md", None)
    result = found(ws)
    assert figures(result.thumbed_down) == [(name, 20, 20, 20)]
    assert result.thumbed_down.documents[0].text == text
    assert result.duplicated.count == 0


def test_only_the_final_top_five_are_blamed(ws):
    def logged(n):
        good = [f"{n % 7}-{rank}" for rank in range(5)]
        ids = ["dropped", *good, "raised"] if n % 10 == 3 else good
        reranked = ["raised", *good] if n % 10 == 3 else None
        lists = {"retrieved_doc_ids": ids, "retrieved_sources": [f"{doc}.md" for doc in ids]}
        return rated(n) | lists | {"reranked_doc_ids": reranked}

    store(ws, requests(200, logged))
    assert figures(found(ws).thumbed_down) == [("raised.md", 20, 20, 20)]


def test_late_thumbs_count_at_once_also_where_only_complaints_are_sent(ws):
    sent = requests(200, rated)
    store(ws, [request | {"feedback": None} for request in sent])
    assert wording.lists(found(ws))[0].summary == "Unknown: no request was rated."
    late = [{name: one[name] for name in ("request_id", "feedback")} for one in sent]
    store(ws, [thumb for thumb in late if thumb["feedback"] == "down"])
    assert found(ws).only_complaints
    assert figures(found(ws).thumbed_down) == [("kb/3.md", 20, 20, 20)]


def test_labels_show_the_irrelevant_and_the_missed_and_a_gap_blames_nobody(ws):
    def logged(n):
        return {"retrieved_doc_ids": ["terms", f"answer-{n % 5}"] if n < 45 else ["bystander"]}

    store(ws, requests(50, logged))
    load(ws, [{"id": "lost-1", "text": TEXT, "source": "lost.md"}])
    draw_sample(ws, "default", WEEK, NOW)
    labels = [
        *[{"missing": {"rare"}}] + [{"missing": {"lost-1"}}] * 6,
        *({"relevant": {f"answer-{n % 5}"}} for n in range(7, 45)),
        *[{"unanswerable": True}] * 5,
    ]
    add_labels(
        ws.db, [(seq, Label("expert", **own)) for seq, own in enumerate(labels, 1)], "file", NOW
    )
    result = found(ws)
    assert figures(result.irrelevant) == [("terms", 45, 45, 45)]
    assert figures(result.missed) == [("lost.md", 6, 6, 0)]
    assert result.missed.documents[0].examples == [7, 6, 5, 4, 3]
    assert figures(result.also_missed) == [("rare", 1, 1, 0)]
    assert weekly_documents(ws, "default", WEEK.shift(3)).missed.count == 1
    assert weekly_documents(ws, "default", WEEK.shift(4)).missed.basis == 0


def listing(*results):
    names = "retrieved_doc_ids", "retrieved_texts", "retrieved_sources"
    return dict(zip(names, map(list, zip(*results, strict=True)), strict=True))


@pytest.mark.parametrize(
    ("each", "documents", "exact", "crowded"),
    [
        (lambda n: [("a", TEXT, "a.md"), ("b", TEXT, "b.md")], ["a.md", "b.md"], True, 20),
        (lambda n: [("a", TEXT, None), ("b", TEXT + " (2)", None)], ["a", "b"], False, 20),
        (lambda n: [("a", TEXT, "a.md"), ("b", TEXT, "a.md")], ["a.md"], True, 20),
        (lambda n: [(None, TEXT, "a.md"), (None, TEXT, "a.md")], ["a.md"], True, 20),
        (lambda n: [(f"{n % 2}", TEXT, f"{n % 2}.md")], ["0.md", "1.md"], True, 0),
    ],
)
def test_copies_that_are_in_the_index_together_are_found(ws, each, documents, exact, crowded):
    store(ws, requests(20, lambda n: listing(*each(n), ("z", text_of(n), "z.md"))))
    [duplicate] = found(ws).duplicated.documents
    assert (duplicate.documents, duplicate.exact, duplicate.requests) == (documents, exact, crowded)


def test_renewed_ids_renamed_files_tenants_copies_and_joined_lists_are_no_duplicates(ws):
    def each(n):
        return listing(
            (f"renewed-{n}", text_of(0), None),
            (f"nightly-{n % 2}", text_of(1), f"/tmp/{n % 2}/handbook.pdf"),
            (f"moved-{n // 10}", text_of(2), f"name-{n // 10}.md"),
            *[("twice", text_of(3), "twice.md")] * 2,
        )

    store(ws, requests(20, each))
    for night in range(2):
        load(ws, [{"id": f"v{night}", "text": TEXT, "source": "a.md"}], NOW + timedelta(night))
    assert (found(ws).duplicated.basis, found(ws).duplicated.count) == (20, 0)


def test_a_copied_document_is_one_finding_and_the_most_crowding_comes_first(ws):
    files = [("often.md", 0), ("often copy.md", 0), ("unasked.md", 10), ("unasked copy.md", 10)]
    corpus = [
        {"id": f"{name}-{n}", "text": text_of(first + n), "source": name}
        for name, first in files
        for n in range(3 if first else 2)
    ]
    ids = [[f"often.md-{n}", f"often copy.md-{n}"] for n in range(2)]
    store(ws, requests(9, lambda n: {"retrieved_doc_ids": ids[n % 2]}))
    load(ws, corpus)
    assert [(d.documents, d.passages, d.requests) for d in found(ws).duplicated.documents] == [
        (["often copy.md", "often.md"], 2, 9),
        (["unasked copy.md", "unasked.md"], 3, 0),
    ]


def test_never_retrieved_is_told_only_of_a_corpus_that_matches_the_logs(ws):
    store(ws, requests(20, lambda n: {"retrieved_doc_ids": [*"aaaaaaa", "deep"]}))
    assert found(ws).never_retrieved.count is None
    load(ws, [{"id": "other", "text": TEXT}])
    assert "only 0% of results" in found(ws).never_retrieved.note
    sources = {"a": "used.md", "b": "used.md", "deep": "deep.md", "c": "big.md", "d": "big.md"}
    load(ws, [{"id": doc, "text": f"about {doc}", "source": to} for doc, to in sources.items()])
    unused = found(ws).never_retrieved
    assert (unused.count, unused.corpus) == (2, 4)
    assert [(d.name, d.text, d.passages) for d in unused.documents] == [
        ("big.md", None, 2),
        ("other", TEXT, 1),
    ]
    part = found(ws, most_requests=5)
    assert (part.examined, part.requests, part.never_retrieved.count) == (5, 20, None)
    assert weekly_documents(ws, "default", WEEK.shift(1)).never_retrieved.count is None


def test_a_forgotten_source_is_no_longer_named(ws):
    store(ws, requests(200, rated))
    assert found(ws).thumbed_down.count == 1
    forget(ws, {"source": ["kb/3.md"]}, "test", NOW, confirmed=True)
    assert "kb/3.md" not in repr(found(ws))


@pytest.mark.parametrize("usual", [0.02, 0.2, 0.75])
def test_chance_lists_next_to_nothing_and_a_small_count_never_leads(usual):
    random, listed = np.random.default_rng(1), 0
    for _ in range(100):
        judged = np.ceil(random.lognormal(2.5, 1.5, 500)).astype(int)
        failed = random.binomial(judged, usual).clip(1)
        listed += rates.rank(failed, judged, failed.sum(), judged.sum(), 500).stands_out.sum()
        failed[:2], judged[:2] = (4, round(400 * (usual + 0.2))), (4, 400)
        ranks = rates.rank(failed, judged, failed.sum(), judged.sum(), 500)
        assert ranks.order[0] == 1
        assert ranks.stands_out[1]
    assert listed <= 5


def test_the_week_is_last_week_or_the_nearest_with_traffic(ws):
    store(ws, requests(5, rated))
    start = WEEK.start(NOW.tzinfo)
    for days in (6, 8, 100):
        assert choose_week(ws, None, None, start + timedelta(days)) == ("default", WEEK)


def test_each_document_links_to_exactly_its_requests(serve, ws):
    def renewed(n):
        return {"retrieved_doc_ids": [f"<new-{n}>&"], "retrieved_texts": [text_of(n % 10)]}

    without_source = requests(200, lambda n: rated(n) | renewed(n) | {"retrieved_sources": None})
    store(ws, [*requests(200, rated), *(r | {"pipeline": "bare"} for r in without_source)])
    site = serve()
    for pipeline in ("default", "bare"):
        html = site.open("/documents", pipeline=pipeline, week=WEEK).text
        [link] = re.findall(r'href="(/requests\?[^"]*document=[^"]*)"', html)
        listed = re.findall(r">question (\d+) of", site.open(unescape(link)).text)
        assert listed == [str(n) for n in range(193, 0, -10)]


def test_the_command_and_the_report_give_the_same_ranking(ragmon, tmp_path):
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", requests(200, rated)))
    printed = ragmon("documents", "--json").json
    assert printed["thumbed_down"]["documents"][0]["name"] == "kb/3.md"
    assert ragmon("report", "--week", WEEK, "--json").json["documents"] == printed
    for command in (["documents"], ["report", "--week", WEEK, "--html", tmp_path / "r.html"]):
        assert re.search(r"kb/3.md +20 of 20 \(100%\) +10% +20", ragmon(*command).out)
    assert "20 of 20 (100%)" in (tmp_path / "r.html").read_text()
