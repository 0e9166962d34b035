"""Real questions asked once, texts and no scores, and an index that never keeps its ids."""

import os
import uuid
from datetime import timedelta
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from benchmarks.drift_indexes import Bm25, Index
from benchmarks.traffic import MONDAY
from tests.drift.scenes import assert_no_alert, backfill, only_alert, when

PER_DAY = 500


@cache
def squad():
    folder = Path(os.environ.get("RAGMON_TEST_DATA", "absent"), "squad_sentences")
    if not folder.exists():
        pytest.skip("RAGMON_TEST_DATA does not hold squad_sentences")
    return Index(folder, "bm25")


class App:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.questions = self.random.permutation(squad().questions).tolist()
        self.asked = 0

    def days(self, count, sentences, lost=()):
        """Chunks hold so many sentences, and get new ids every night."""
        chunks = [
            (f"article-{document}.md", " ".join(texts[start : start + sentences]))
            for document in sorted(set(squad().document.tolist()) - set(lost))
            for texts in [[squad().texts[n] for n in np.flatnonzero(squad().document == document)]]
            for start in range(0, len(texts), sentences)
        ]
        questions = self.questions[self.asked : self.asked + count * PER_DAY]
        found = Bm25([text for _, text in chunks]).search(questions).passages[:, :4].tolist()
        records = [
            {
                "request_id": str(number),
                "timestamp": (MONDAY + timedelta(days=number / PER_DAY)).isoformat(),
                "query": question,
                "retrieved_doc_ids": [
                    str(uuid.uuid5(uuid.NAMESPACE_OID, f"{number // PER_DAY}/{n}")) for n in best
                ],
                "retrieved_texts": [chunks[n][1] for n in best],
                "retrieved_sources": [chunks[n][0] for n in best],
            }
            for number, (question, best) in enumerate(
                zip(questions, found, strict=True), self.asked
            )
        ]
        self.asked += len(records)
        return records


@pytest.mark.parametrize(("history", "resized", "calm"), [(3, 2, 1), (3, 8, 1), (7, 3, 2)])
def test_only_the_loss_of_documents_is_an_alert_and_it_names_them(ws, history, resized, calm):
    app = App()
    lost = app.random.permutation(48)[:24].tolist()
    assert_no_alert(backfill(ws, app.days(history, 4), app.days(calm, resized)))

    broken = app.days(2, resized, lost)
    incident = only_alert(backfill(ws, broken))

    assert when(broken[0]) <= incident.detected_at <= when(broken[250])
    assert len(incident.sources) >= 5
    assert set(incident.sources) <= {f"article-{document}.md" for document in lost}
    assert incident.sources[0] in incident.summary
    later = only_alert(backfill(ws, app.days(4, resized, lost)))
    assert (later.id, later.ended_at) == (incident.id, None)


def test_the_same_ids_over_an_error_page_are_an_alert(ws):
    app = App()
    records = app.days(4, 4)
    for record in records:
        record["retrieved_doc_ids"] = [text[:60] for text in record["retrieved_texts"]]
    for record in records[-200:]:
        record["retrieved_texts"] = ["403 Forbidden"] * 4

    assert only_alert(backfill(ws, records)).detected_at >= when(records[-200])
