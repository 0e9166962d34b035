"""The real models, which `make test-models` installs and downloads."""

import json
import os
import random
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest

from monitor.config.judge import USUAL_RERANKER, JudgeSettings
from monitor.judge.grading import grade_answers
from monitor.judge.local.relevance import passage_relevance, reranker
from monitor.quality.grades import Answer
from monitor.weeks import Week
from tests.support.daemon import eventually
from tests.support.workspace import write_records

MODEL = "cross-encoder/nli-deberta-v3-xsmall"
SETTINGS = JudgeSettings(local_model=MODEL)
QUESTION = "How long does a refund take?"
PASSAGE = "Refunds are paid within five working days. They go back to the card that you paid with."
OTHER = "Our shop in Leeds opens at nine and closes at six."
TRUE, INVENTED = "You get your refund within five working days.", "We also send you a free voucher."


@pytest.fixture(autouse=True)
def _local_judge(_own_environment, monkeypatch):
    monkeypatch.setenv("RAGMON_JUDGE__LOCAL_MODEL", MODEL)


def grade(text, *passages, settings=SETTINGS):
    return grade_answers(settings, [Answer(QUESTION, text, passages or (OTHER, PASSAGE))])


def workers(pid):
    return [p for p in psutil.Process(pid).children() if "monitor.models.worker" in p.cmdline()]


def logged(answers, at, **fields):
    same = {"query": QUESTION, "timestamp": at, "retrieved_texts": [OTHER, PASSAGE]} | fields
    return [same | {"request_id": f"r{n}", "answer": text} for n, text in enumerate(answers)]


def test_the_audit_finds_that_it_agrees_with_people(ragmon, public_data):
    labelled = public_data / "faithfulness" / "begin_wow.jsonl"
    audit = ragmon("judge", "audit", labelled, "--sample", 200, "--json").json
    assert (audit["status"], audit["compared"]) == ("agrees", 200)
    assert audit["balanced_accuracy"]["value"] >= 0.85


def test_each_sentence_is_checked_against_the_whole_of_long_passages(public_data):
    lines = (public_data / "xquad_en" / "corpus.jsonl").read_text().splitlines()
    filler = " ".join(json.loads(line)["text"] for line in lines[:60])
    answer = (
        f"Hello! Here is what I found:\n\n- **Timing:** {TRUE} [1]\n"
        "- The money is returned to your card [1].\n"
        f"- Refunds take 50 working days.\n\n{INVENTED} Anything else?"
    )
    grading = grade(answer, filler, f"{filler} {PASSAGE}")
    unsupported = grading.grades[0].claims_that_are("unsupported")
    assert unsupported == ["Refunds take 50 working days.", INVENTED]
    assert grading.summary.metrics["faithfulness"].value == 0.5


def test_what_it_cannot_grade_is_absent():
    answers = [
        Answer(QUESTION, "Hello! How can I help?", (PASSAGE,)),
        Answer(QUESTION, "Sorry, I don't know.", (PASSAGE,), reference="Five days."),
        Answer(QUESTION, None, (PASSAGE,), reference="Five days."),
        Answer(QUESTION, TRUE, None),
        Answer(QUESTION, "Die Erstattung dauert fünf Tage.", (PASSAGE,)),
        Answer(QUESTION, TRUE, ("Возврат занимает пять дней.",)),
        Answer(QUESTION, TRUE, (OTHER * 9000,)),
    ]
    summary = grade_answers(SETTINGS, answers[:2] + answers[3:]).summary
    assert set(summary.metrics) == {"false_refusal"}
    assert (summary.refused, summary.unchecked, summary.enough_scored) == (1, 4, False)
    assert grade_answers(SETTINGS, answers[2:3]).summary.failed == 1


def test_a_claim_has_no_support_where_nothing_was_retrieved_and_odd_text_is_read():
    assert grade_answers(SETTINGS, [Answer(QUESTION, TRUE, ())]).grades[0].faithful is False
    assert grade(f"{TRUE[:-1]} \ud83d.").grades[0].faithful
    assert grade("1,2;" * 500, "3,4;" * 500).grades[0].faithful is False


def test_the_gate_holds_faithfulness_and_never_passes_what_is_not_judged(ragmon, tmp_path):
    case = {
        "id": "1",
        "question": QUESTION,
        "relevant_doc_ids": ["a"],
        "reference_answer": "5 days",
    }
    golden = write_records(tmp_path / "golden.jsonl", [case])

    def gate(answer, *options):
        result = {"id": "1", "doc_ids": ["a"], "texts": [PASSAGE], "answer": answer}
        run = write_records(tmp_path / "run.jsonl", [result])
        return ragmon("eval", "--golden", golden, "--run", run, *options)

    saved = tmp_path / "baseline.json"
    assert gate(TRUE, "--min", "faithfulness=0.9", "--save", saved).status == 0
    assert gate(TRUE, "--baseline", saved).status == 0
    worse = gate(f"{TRUE} {INVENTED}", "--baseline", saved)
    assert worse.status == 1 and INVENTED in worse.out
    assert gate("Die Erstattung dauert fünf Tage.", "--baseline", saved).status == 1
    for limit in (("--max", "contradicted=0.1"), ("--min", "reference_agreement=0.1")):
        unjudged = gate(TRUE, *limit)
        assert unjudged.status == 1 and "no case counts" in unjudged.out


def test_commands_grade_the_weekly_sample_and_the_traffic(ragmon, tmp_path):
    week = Week.containing(datetime.now(UTC), UTC).shift(-1)
    records = logged([TRUE, INVENTED, "Hello!", "I don't know."], week.start(UTC))
    records += logged([TRUE], week.start(UTC), retrieved_texts=None, retrieved_doc_ids=["a"])
    records[-1]["request_id"] = "textless"
    ragmon("ingest", write_records(tmp_path / "log.jsonl", records))
    ragmon("sample")
    weekly = ragmon("judge", "grade", "--json").json["answers"]["summary"]
    assert {name: m["value"] for name, m in weekly["metrics"].items()} == {
        "faithfulness": 0.5,
        "unsupported": 0.5,
    }
    graded = ragmon("judge", "grade", "--traffic", "--json").json
    assert graded["outcomes"] == {"graded": 2, "no_claims": 1, "refused": 1, "no_passages": 1}
    assert (graded["faithfulness"]["value"], graded["passage_relevance"]["count"]) == (0.5, 4)
    ragmon("docs", "import", write_records(tmp_path / "d.jsonl", [{"id": "a", "text": PASSAGE}]))
    assert ragmon("judge", "grade", "--traffic", "--json").json["outcomes"]["graded"] == 3


def test_relevance_tells_the_right_passage_from_another_on_its_subject(public_data):
    def read(name):
        return map(json.loads, (public_data / "xquad_en" / name).read_text().splitlines())

    texts = {each["_id"]: each["text"] for each in read("corpus.jsonl")}
    qrels = (public_data / "xquad_en" / "qrels.tsv").read_text().splitlines()
    right = dict(line.split("\t")[:2] for line in qrels)
    model, told = reranker(SETTINGS), []
    for query in random.Random(0).sample(list(read("queries.jsonl")), 20):
        article, number = right[query["_id"]].rsplit("-", 1)
        for doc, expected in ((number, True), ((int(number) + 1) % 5, False)):
            score = passage_relevance(SETTINGS, model, query["text"], [texts[f"{article}-{doc}"]])
            told.append((score >= 0.5) == expected)
    assert sum(told) >= 34
    assert passage_relevance(SETTINGS, model, QUESTION, [f"{OTHER * 200} {PASSAGE}"]) > 0.5
    assert passage_relevance(SETTINGS, model, QUESTION, []) is None


@pytest.fixture
def folder(tmp_path):
    from huggingface_hub import try_to_load_from_cache

    grade(TRUE)
    cached = Path(try_to_load_from_cache(MODEL, "config.json")).parent
    return shutil.copytree(cached, tmp_path / "model")


def test_a_folder_is_loaded_and_its_config_says_which_label_is_entailment(folder):
    config = json.loads((folder / "config.json").read_text())
    labels = ["ENTAILMENT", "not_entailment", "neutral"]
    config["id2label"] = dict(enumerate(labels))
    config["label2id"] = {label: n for n, label in enumerate(labels)}
    (folder / "config.json").write_text(json.dumps(config))
    swapped = JudgeSettings(local_model=str(folder))
    assert grade(TRUE, settings=swapped).grades[0].faithful is False
    assert grade("Refunds are never paid.", settings=swapped).grades[0].faithful is True


def test_a_wrong_model_is_refused_with_its_setting(ragmon, monkeypatch, folder, tmp_path):
    def problem(**settings):
        with monkeypatch.context() as patch:
            for name, value in settings.items():
                patch.setenv(f"RAGMON_JUDGE__{name.upper()}", str(value))
            checks = json.loads(ragmon("check", "--json").out)
        return next(each["detail"] for each in checks["checks"] if each["name"] == "judge")

    assert problem().startswith(f"An example was graded by {MODEL}")
    assert "not an entailment model" in problem(local_model=USUAL_RERANKER)
    assert "judge.relevance_model" in problem(relevance_model=MODEL)
    assert "no folder" in problem(local_model=tmp_path / "missing")
    for path in (*folder.glob("*token*"), *folder.glob("*.model")):
        path.unlink()
    assert "judge.local_model" in problem(local_model=folder)
    (folder / "config.json").write_text('{"model_type": "bert", "architectures": ["BertModel"]}')
    assert "not a cross-encoder" in problem(local_model=folder)


def test_the_daemon_grades_traffic_apart_from_itself_and_outlives_the_model(start_daemon):
    daemon = start_daemon()
    at = (datetime.now(UTC) - timedelta(minutes=1)).isoformat()
    daemon.http.post("/v1/logs", json=logged([f"{TRUE} {INVENTED}"], at)).raise_for_status()
    [first] = eventually(lambda: workers(daemon.process.pid))
    eventually(lambda: first.nice() > os.nice(0))
    first.kill()
    assert eventually(lambda: daemon.metric("ragmon_graded_requests", outcome="graded"), 500) == 1
    card = daemon.http.get("/requests/1").text.partition('id="grade"')[2].partition("</section>")[0]
    assert INVENTED in card and TRUE not in card
    assert not any(
        "torch" in part.path for part in psutil.Process(daemon.process.pid).memory_maps()
    )
    [second] = workers(daemon.process.pid)
    daemon.kill()
    eventually(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE)
