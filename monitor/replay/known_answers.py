"""Follows the repeats of labelled questions, and reports when their answers are lost."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow.compute as pc
from pydantic import BaseModel

from monitor.drift import reported
from monitor.drift.model import Evidence, Example
from monitor.replay.losses import Loss, Sightings
from monitor.replay.repeats import Question, score_repeats
from monitor.replay.reviewed import reviewed_cases
from monitor.store.state import known_answers as store
from monitor.store.state.known_answers import KnownAnswers
from monitor.store.state.review_labels import labels_version
from monitor.store.traffic.cursor import complete_through
from monitor.workspace import Workspace

SIGNAL = "known_answers"
MOST_QUESTIONS = 2000
# Repeats from before a question was sampled show how steady its answer is.
HISTORY = timedelta(days=7)
FIGURE_WINDOW = timedelta(hours=24)
HOUR_MS = 3_600_000


class _Watch(BaseModel):
    labels_version: int = -1
    questions: dict[str, Question] = {}
    """By a key that changes with the labels, so that a corrected label starts afresh."""
    lost: dict[str, float] = {}
    """While an incident is open: the recall that each lost question had before."""
    judged_after_ms: int = 0
    """When the last incident was detected or ended. Nothing before it is judged again."""
    accepted_ms: int = 0


def watch_known_answers(ws: Workspace) -> None:
    """Does only what is new: requests that have arrived, and questions that have been labelled."""
    with ws.db.lease("known answers"):
        version, newest = labels_version(ws.db), complete_through(ws.db, datetime.now(UTC))
        for pipeline in store.pipelines_to_watch(ws.db):
            _catch_up(ws, pipeline, version, newest)


def known_answer_figures(ws: Workspace, now: datetime) -> list[KnownAnswers]:
    """For each pipeline that has had a repeat in the last day."""
    return store.figures(ws.db, now - FIGURE_WINDOW)


def _catch_up(ws: Workspace, pipeline: str, version: int, newest: int) -> None:
    through, saved = store.load_watch(ws.db, pipeline) or (0, "{}")
    newest = max(newest, through)
    watch = _Watch.model_validate_json(saved)
    before = watch.questions
    if watch.labels_version != version:
        watch.labels_version, watch.questions = version, _labelled_questions(ws, pipeline)
    elif not before or through == newest:
        return
    kept = {key: question for key, question in watch.questions.items() if key in before}
    added = {key: question for key, question in watch.questions.items() if key not in before}
    scans = [(kept, through), (added, 0)]
    found = [score_repeats(ws.db, pipeline, some, after, newest) for some, after in scans if some]
    found = [scored for scored in found if len(scored)]
    with ws.db.transaction():
        if dropped := list(before.keys() - kept.keys()):
            store.forget(ws.db, pipeline, dropped)
        _follow_users(ws, pipeline, watch)
        for scored in found:
            store.add_hours(ws.db, pipeline, scored)
        if found:
            earliest = min(pc.min(scored["first_at"]).as_py() for scored in found)
            _judge(ws, pipeline, watch, _ms(earliest))
            store.trim(ws.db, pipeline)
        store.save_watch(ws.db, pipeline, newest, watch.model_dump_json())


def _labelled_questions(ws: Workspace, pipeline: str) -> dict[str, Question]:
    reviewed = reviewed_cases(ws, pipeline)
    questions = {}
    for case in [case for case in reviewed.cases if case.relevant][-MOST_QUESTIONS:]:
        relevant = sorted(case.relevant)
        key = hashlib.blake2b(repr((case.id, relevant)).encode(), digest_size=8).hexdigest()
        questions[key] = Question(
            text=case.question,
            tenant=case.tenant or "",
            relevant=relevant,
            since=min(reviewed.asked[case.id]) - HISTORY,
            text_hashes={one.id: one.text_hash for one in case.passages if one.text_hash},
            sources=dict(case.relevant_sources),
            labelled_as_of=reviewed.asked[case.id][-1],
        )
    return questions


def _follow_users(ws: Workspace, pipeline: str, watch: _Watch) -> None:
    """Lets go of a loss that was accepted as the new normal, or whose labels were changed."""
    accepted = reported.normal_since(ws, pipeline)
    still_lost = {key: was for key, was in watch.lost.items() if key in watch.questions}
    if accepted and _ms(accepted) > watch.accepted_ms:
        watch.accepted_ms, still_lost = _ms(accepted), {}
        watch.judged_after_ms = max(watch.judged_after_ms, watch.accepted_ms)
    if watch.lost and not still_lost:
        newest = pc.max(store.sightings(ws.db, pipeline)["seen_ms"]).as_py() or 0
        watch.judged_after_ms = max(watch.judged_after_ms, newest)
        reported.end(ws, pipeline, SIGNAL, ended_at=_instant(watch.judged_after_ms))
    watch.lost = still_lost


def _judge(ws: Workspace, pipeline: str, watch: _Watch, from_ms: int) -> None:
    """Looks at the end of each hour that has news, so a backfill finds what a live run does."""
    table = store.sightings(ws.db, pipeline)
    encoded = table["question"].combine_chunks().dictionary_encode()
    keys, question = encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64)
    seen = Sightings(question, table["seen_ms"].to_numpy(), table["recall"].to_numpy())
    times = np.unique(seen.seen_ms[seen.seen_ms >= max(from_ms, watch.judged_after_ms + 1)])
    for at_ms in times[np.diff(times // HOUR_MS, append=-1) != 0].tolist():
        if watch.lost:
            lost = np.flatnonzero([key in watch.lost for key in keys])
            if seen.recovered_at(at_ms, lost, np.array([watch.lost[keys[n]] for n in lost])):
                watch.lost, watch.judged_after_ms = {}, at_ms
                reported.end(ws, pipeline, SIGNAL, ended_at=_instant(at_ms))
        elif loss := seen.loss_at(at_ms, watch.judged_after_ms):
            lost_keys = [keys[n] for n in question[loss.lost]]
            watch.lost = dict(zip(lost_keys, loss.lost_before.tolist(), strict=True))
            watch.judged_after_ms = at_ms
            seqs = table["seq"].take(loss.lost).drop_null().to_pylist()
            evidence = _evidence(ws, loss, [watch.questions[key] for key in lost_keys], seqs)
            began, detected = _instant(loss.began_ms), _instant(at_ms)
            reported.begin(ws, pipeline, SIGNAL, evidence, began_at=began, detected_at=detected)


def _evidence(ws: Workspace, loss: Loss, lost: Sequence[Question], seqs: list[int]) -> Evidence:
    passages = Counter(sorted(doc for question in lost for doc in question.relevant))
    examples = store.request_ids(ws.db, sorted(seqs)[-5:])
    return Evidence(
        title="Known answers are no longer retrieved",
        sentence=(
            f"{len(lost)} of {loss.asked} labelled questions that were asked again have lost a "
            "passage that reviewers marked relevant from the top 5. Recall@5 on repeated "
            f"questions fell from {loss.recall_before:.2f} to {loss.recall_after:.2f}."
        ),
        inspect="Check that these passages are still in the index.",
        measure="recall@5 on known answers",
        usual=loss.recall_before,
        observed=loss.recall_after,
        passages=[doc for doc, _ in passages.most_common(20)],
        examples=[Example(seq=seq, request_id=name) for seq, name in sorted(examples.items())],
    )


def _ms(instant: datetime) -> int:
    return int(instant.timestamp() * 1000)


def _instant(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)
