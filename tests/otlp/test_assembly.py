"""Requests put together from spans that arrive apart, late or twice."""

import json
import random
import subprocess
import sys
from datetime import timedelta

import pytest

from monitor.config.settings import Settings
from monitor.ingest.jobs import jobs
from monitor.passages.ids import derived_id, hash_text
from monitor.store.traffic import rollups, spans
from monitor.workspace import open_workspace
from tests.support.daemon import environment
from tests.support.spans import START, as_json, as_records, llm, reranker, retriever, send, span
from tests.support.workspace import configured, store

EMBEDDING = {"openinference.span.kind": "EMBEDDING", "embedding.model_name": "embedder"}
COLUMNS = """
    query, retrieved_doc_ids, reranked_doc_ids, answer, llm_model, embedding_model,
    retrieval_latency_ms, generation_latency_ms, total_latency_ms, tags
"""


def two_rounds(trace=1):
    """An agent: an ensemble with a query rewriter, a reranker, an answer, then a second round."""
    return [
        span(number, parent, ms, attributes, trace)
        for number, parent, ms, attributes in [
            (1, None, (0, 1000), {"ragmon.tags.tenant": "acme"}),
            (2, 1, (10, 100), retriever("first", "abc")),
            (3, 2, (11, 30), llm("a rewritten query", "rewriter")),
            (4, 2, (30, 90), {}),
            (5, 4, (31, 60), retriever("dense", "ab")),
            (6, 5, (32, 40), EMBEDDING),
            (7, 4, (31, 80), retriever("lexical", "c")),
            (8, 1, (100, 150), reranker("ca", "first")),
            (9, 1, (150, 400), llm("Partly.")),
            (10, 1, (400, 450), retriever("second", "xy")),
            (11, 1, (450, 900), llm("Fully.", "writer-2")),
            (12, 1, (900, 990), {"openinference.span.kind": "GUARDRAIL"}),
            (13, 12, (901, 980), llm("safe", "guard")),
        ]
    ]


TENANT = {"tenant": "acme"}
EXPECTED = [
    ("first", [*"abc"], [*"ca"], "Partly.", "writer-1", "embedder", 90, 250, 1000, TENANT),
    ("second", [*"xy"], None, "Fully.", "writer-2", "embedder", 50, 450, 1000, TENANT),
]


def requests(ws, columns=COLUMNS, trace=1):
    sql = f"SELECT {columns} FROM requests WHERE request_id LIKE ? ORDER BY timestamp, query"
    return [tuple(row.values()) for row in ws.db.rows(sql, [f"{trace:032x}%"])]


def test_each_outermost_retriever_is_a_request_with_its_own_answer(ws):
    send(ws, two_rounds())
    assert requests(ws) == EXPECTED
    assert requests(ws, "request_id") == [(f"{1:032x}",), (f"{1:032x}-{10:016x}",)]


@pytest.mark.parametrize("rolling_up", [False, True])
def test_any_order_and_any_repeat_give_the_same_requests_and_rollups(ws, rolling_up):
    chance, traces = random.Random(5), range(1, 41)
    sent = [one for trace in traces for one in two_rounds(trace)]
    sent += chance.sample(sent, 200)
    chance.shuffle(sent)
    for start in range(0, len(sent), 45):
        send(ws, sent[start : start + 45])
        if rolling_up:
            rollups.roll_up(ws.db)
    for trace in traces:
        assert requests(ws, trace=trace) == EXPECTED
        assert requests(ws, "request_id", trace)[0] == (f"{trace:032x}",)
    assert ws.db.value("SELECT count(DISTINCT seq) FROM requests") == 80
    hour = timedelta(hours=1)
    (point,) = rollups.series(ws.db, "default", START, START + hour, hour)
    assert (point.embedding_model, point.requests) == ("embedder", 80)
    slowest = rollups.latency_series(ws.db, "default", START, START + hour, hour, 1)
    assert slowest["generation"][START] == pytest.approx(450, rel=0.02)
    assert slowest["total"][START] == pytest.approx(1000, rel=0.02)


def test_a_span_sent_twice_writes_nothing(ws):
    send(ws, two_rounds())
    before = ws.db.rows("FROM request_log"), ws.db.rows("FROM spans")
    send(ws, two_rounds(), now=START + timedelta(minutes=5))
    assert (ws.db.rows("FROM request_log"), ws.db.rows("FROM spans")) == before


def test_a_trace_sent_again_after_it_was_forgotten_is_still_stored_once(ws):
    send(ws, two_rounds())
    spans.forget(ws.db, START + timedelta(days=1))
    send(ws, [two_rounds()[9]])
    send(ws, two_rounds())
    assert requests(ws) == EXPECTED


def test_the_seq_of_a_merged_request_is_never_given_out_again(ws):
    send(ws, [span(1, attributes=retriever("outer")), span(3, 2, attributes=retriever("inner"))])
    send(ws, [span(2, 1)])
    send(ws, [span(1, attributes=retriever("next"), trace=2)])
    stored = ws.db.rows("SELECT seq, query FROM requests ORDER BY seq")
    assert stored == [{"seq": 1, "query": "outer"}, {"seq": 3, "query": "next"}]


def test_questions_served_side_by_side_in_one_trace_keep_their_own_answers(ws):
    sent = [
        span(1, None, (0, 9000)),
        span(2, 1, (0, 800)),
        span(3, 2, (0, 10), retriever("slow")),
        span(4, 2, (10, 800), llm("for slow")),
        span(5, 1, (0, 300)),
        span(6, 5, (1, 20), retriever("quick")),
        span(7, 5, (20, 300), llm("for quick")),
    ]
    send(ws, sent)
    expected = [("slow", "for slow", 800), ("quick", "for quick", 300)]
    assert requests(ws, "query, answer, total_latency_ms") == expected


def test_retrievals_that_feed_one_answer_share_it_and_keep_their_own_rerankers(ws):
    sent = [
        span(2, 1, (0, 10), retriever("one", "ab")),
        span(3, 1, (0, 12), retriever("two", "xy")),
        span(4, 1, (12, 30), reranker("ba", "one")),
        span(5, 1, (12, 31), reranker("yx", "two")),
        span(6, 1, (31, 90), llm("both")),
    ]
    send(ws, sent)
    assert requests(ws, "reranked_doc_ids, answer") == [([*"ba"], "both"), ([*"yx"], "both")]


def test_a_reranker_inside_the_retriever_gives_its_final_list(ws):
    send(ws, [span(1, None, (0, 30), retriever()), span(2, 1, (10, 20), reranker("ba"))])
    assert requests(ws, "reranked_doc_ids") == [(["b", "a"],)]


def test_a_wrapper_around_the_model_call_does_not_hide_the_model(ws):
    wrapper = {"openinference.span.kind": "LLM", "output.value": "Yes."}
    sent = [span(2, 1, (0, 10), retriever()), span(3, 1, (10, 90), wrapper)]
    send(ws, [*sent, span(4, 3, (11, 89), llm("Yes."))])
    assert requests(ws, "answer, llm_model, generation_latency_ms") == [("Yes.", "writer-1", 80)]


def test_where_the_caller_reports_elsewhere_the_service_gives_the_total(ws):
    send(ws, [span(2, 1, (0, 70), flags=0x301), span(3, 2, (0, 10), retriever())])
    assert requests(ws, "total_latency_ms") == [(70,)]


def test_spans_that_name_each_other_as_parents_still_give_a_request(ws):
    send(ws, [span(1, 2), span(2, 1), span(3, 1, attributes=retriever())])
    assert requests(ws, "query") == [("reset my password",)]


def test_a_trace_that_never_ends_still_gives_each_request_once_with_its_answer(ws):
    sent = []
    for n in range(3000):
        sent.append(span(2 * n + 2, 1, (20 * n, 20 * n + 5), retriever(str(n))))
        sent.append(span(2 * n + 3, 1, (20 * n + 5, 20 * n + 15), llm(str(n))))
    for part, start in enumerate(range(0, len(sent), 1111)):
        send(ws, sent[start : start + 1111], encode=as_json, now=START + timedelta(seconds=part))
    assert requests(ws, "query, answer") == [(str(n), str(n)) for n in range(3000)]


def test_traces_are_forgotten_once_quiet_but_not_just_after_a_start(ws):
    send(ws, [span(1, trace=trace) for trace in range(2, 50)] + two_rounds()[1:2])
    (job,) = jobs(ws.settings)
    restart = START + timedelta(hours=5)
    job.run(ws, restart)
    send(ws, two_rounds()[8:9], now=restart + timedelta(minutes=3))
    assert requests(ws, "answer") == [("Partly.",)]
    job.run(ws, restart + timedelta(minutes=11))
    assert ws.db.value("SELECT count(*) FROM spans") == 2
    job.run(ws, restart + timedelta(minutes=64))
    assert ws.db.value("SELECT count(*) FROM spans") == 0


def test_readers_wait_up_to_a_minute_for_the_root(ws):
    send(ws, [span(1, attributes=retriever(), trace=2)])
    assert spans.settled_seq(ws.db, START) is None
    later = START + timedelta(seconds=1)
    send(ws, [span(2, 1, attributes=retriever())], now=later)
    assert spans.settled_seq(ws.db, later) == 1
    assert spans.settled_seq(ws.db, later + timedelta(seconds=61)) is None
    send(ws, [span(1)], now=later)
    assert spans.settled_seq(ws.db, later) is None


def test_a_reranker_of_one_retrieval_is_not_given_to_the_one_beside_it(ws):
    spans = [
        span(2, 1, (0, 10), retriever("one", "ab")),
        span(3, 1, (1, 11), retriever("two", "xy")),
        span(4, 1, (12, 30), reranker("ba", "one")),
    ]
    send(ws, spans)
    assert requests(ws, "reranked_doc_ids") == [(["b", "a"],), (None,)]


@pytest.mark.parametrize(
    ("own", "request_id"), [({}, f"{0xABC:032x}"), ({"ragmon.request_id": "chat-7"}, "chat-7")]
)
def test_a_thumb_finds_its_request_even_if_it_comes_before_the_spans(ws, own, request_id):
    store(ws, [{"request_id": request_id, "feedback": "down"}])
    send(ws, [span(2, 1, attributes=retriever(), trace=0xABC)])
    send(ws, [span(1, None, (0, 30), own, trace=0xABC)])
    assert ws.db.column("SELECT feedback FROM requests") == ["down"]


def chain(given):
    return {"openinference.span.kind": "CHAIN", "input.value": json.dumps(given)}


def tool_call(text):
    return llm(text) | {"llm.output_messages.0.message.tool_calls.0.tool_call.id": "call-1"}


def with_texts(query, ids):
    parts = {"content": "Text of {}.", "metadata": '{{"source": "{}.md"}}'}
    return retriever(query, ids) | {
        f"retrieval.documents.{rank}.document.{part}": form.format(doc)
        for rank, doc in enumerate(ids)
        for part, form in parts.items()
    }


def joiner(ids):
    printed = [f"Document(id={doc}, content: 'Text, score: 9...', score: 0.5)" for doc in ids]
    return {"openinference.span.kind": "CHAIN", "output.value": json.dumps({"documents": printed})}


def embedder(text):
    return EMBEDDING | {"embedding.embeddings.0.embedding.text": text}


BY_VECTOR = '{"query_embedding": "<5-dimensional vector>"}'
JOINER = "DocumentJoiner.run"
UNKNOWN = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.query.text": "Open when?"}
PASSAGE = {"metadata": {"source": "p.md"}, "page_content": "Text of p."}
VARIABLES = {"input": "Open when?", "history": [], "context": [PASSAGE]}
IN_PROMPT = {
    "an attribute": {"gen_ai.prompt.variable.context": json.dumps([{"id": None} | PASSAGE])},
    "a map": {"gen_ai.prompt.variables": VARIABLES},
    "a map in JSON": {"gen_ai.prompt.variables": json.dumps(VARIABLES)},
}
# Each has its spans, and then for each request the columns of `STORY`.
STORIES = {
    "an agent that searches twice": (
        [
            (1, None, (0, 99), chain({"messages": [["user", "Hi"], ["user", "Can I come?"]]})),
            (2, 1, (1, 10), tool_call("Let me look.")),
            (3, 1, (10, 30), chain({"query": "hours"})),
            (4, 3, (11, 20), retriever("hours", "ab")),
            (5, 3, (20, 29), llm("For the agent.")),
            (6, 1, (30, 40), tool_call("Now for parking.")),
            (7, 1, (40, 50), retriever("parking", "c")),
            (8, 1, (50, 90), llm("Yes.") | {"session.id": "chat-3"}),
        ],
        [
            ("hours", "Can I come?", [*"ab"], None, None, None, None),
            ("parking", "Can I come?", ["c"], None, "Yes.", "down", "chat-3"),
        ],
    ),
    "a loop of tool calls under a web server's span": (
        [
            (1, None, (0, 99), {}),
            (
                2,
                1,
                (1, 10),
                tool_call("")
                | {"llm.input_messages.0.message.role": "user"}
                | {"llm.input_messages.0.message.content": "Can I come?"},
            ),
            (3, 1, (10, 20), retriever("hours", "a")),
            (4, 1, (20, 30), llm('Thought: More.\nAction: search\nAction Input: "parking"')),
            (5, 1, (30, 40), retriever("parking", "c")),
            (6, 1, (50, 90), llm("Thought: I know.\nFinal Answer: Yes.")),
        ],
        [
            ("hours", "Can I come?", ["a"], None, None, None, None),
            ("parking", "Can I come?", ["c"], None, "Yes.", "down", None),
        ],
    ),
    "a question that is only tidied on its way": (
        [
            (1, None, (0, 99), chain({"question": "Open when?"})),
            (2, 1, (0, 50), chain({"input": "Find: Open when?"})),
            (3, 2, (1, 20), retriever("Open when?", "a")),
        ],
        [("Open when?", None, ["a"], None, None, "down", None)],
    ),
    "a dense retriever after a rewrite": (
        [
            (1, None, (0, 99), chain({"data": {"rewrite": {"query": "And Sundays?"}}})),
            (2, 1, (1, 10), embedder("Open on Sunday?")),
            (3, 1, (10, 20), retriever(BY_VECTOR, "a")),
        ],
        [("Open on Sunday?", "And Sundays?", ["a"], None, None, "down", None)],
    ),
    "two joiners in a row": (
        [
            (1, None, (0, 99), {}),
            (2, 1, (1, 5), embedder("Open when?")),
            (3, 1, (5, 10), with_texts(BY_VECTOR, "ab")),
            (4, 1, (10, 15), with_texts("Open when?", "cb")),
            (5, 1, (15, 16), joiner("bac"), JOINER),
            (6, 1, (16, 20), with_texts("Open when?", "d")),
            (7, 1, (20, 21), joiner("dbc"), JOINER),
            (8, 1, (21, 90), llm("At nine.")),
        ],
        [("Open when?", None, [*"dbc"], ["d.md", "b.md", "c.md"], "At nine.", "down", None)],
    ),
    "a joiner in a pipeline that indexes": (
        [(1, None, (0, 9), {}), (2, 1, (1, 5), joiner("ab"), JOINER)],
        [],
    ),
    "unknown results around known ones": (
        [(1, None, (0, 20), UNKNOWN), (2, 1, (1, 10), retriever(BY_VECTOR, "a"))],
        [("Open when?", None, ["a"], None, None, "down", None)],
    ),
} | {
    f"null ids, and the passages in the prompt as {form}": (
        [
            (1, None, (0, 99), {}),
            (2, 1, (1, 10), UNKNOWN | {"gen_ai.retrieval.documents": '[{"id":null,"score":null}]'}),
            (3, 1, (10, 90), {"gen_ai.operation.name": "chat"} | variables),
        ],
        [("Open when?", None, [derived_id(hash_text("Text of p."))], ["p.md"], None, "down", None)],
    )
    for form, variables in IN_PROMPT.items()
}
STORY = """
    query, extra->>'original_query', retrieved_doc_ids, retrieved_sources, answer, feedback,
    extra->>'session_id'
"""


def told(story, trace):
    """Each trace is a pipeline, so that none finds the passages of another."""
    own = {"ragmon.pipeline": str(trace)}
    return [
        span(number, parent, ms, attributes | own, trace, name="".join(name))
        for number, parent, ms, attributes, *name in STORIES[story][0]
    ]


def test_what_other_spans_say_of_a_request_holds_in_any_order(ws):
    chance, stories = random.Random(3), dict(enumerate([*STORIES] * 12, 1))
    store(ws, [{"request_id": f"{trace:032x}", "feedback": "down"} for trace in stories])
    sent = [one for trace, story in stories.items() for one in told(story, trace)]
    together, sent = sent[: len(sent) // 12], sent[len(sent) // 12 :]
    chance.shuffle(sent)
    for batch in (together, *(sent[start::9] for start in range(9))):
        send(ws, batch)
    for trace, story in stories.items():
        assert requests(ws, STORY, trace) == STORIES[story][1], story
    assert (
        ws.db.value("SELECT count(*) FROM requests WHERE extra = '{}' OR contains(extra, 'null')")
        == 0
    )
    counted = sum(pipeline.requests for pipeline in rollups.pipelines(ws.db))
    assert counted == ws.db.value("SELECT count(*) FROM requests")


def test_questions_from_other_spans_obey_the_privacy_settings(ws):
    sent = [
        span(
            1,
            None,
            (0, 99),
            chain({"question": "And jo@example.com?"}) | {"metadata": '{"thread_id": "t"}'},
        ),
        span(2, 1, (1, 10), embedder("Who is jo@example.com?")),
        span(3, 1, (10, 20), retriever(BY_VECTOR), name="find jo@example.com"),
    ]
    (redacted,) = as_records(*sent, privacy={"redact": ["email"]})
    assert (redacted["query"], redacted["original_query"]) == ("Who is [email]?", "And [email]?")
    assert redacted["session_id"] == "t"
    send(configured(ws, privacy={"drop": ["query", "tags.thread_id"]}), sent)
    assert requests(ws, "query, extra") == [("", None)]
    assert "example" not in str(ws.db.rows("FROM spans"))


STORE_AS_RELEASED = """
import datetime, sys
from monitor.config.settings import Settings
from monitor.ingest.otlp import reading, storing
from monitor.workspace import open_workspace

with open_workspace(Settings(data_dir=sys.argv[1])) as ws:
    export = reading.read_export(sys.stdin.buffer.read(), "a test", ws.settings)
    storing.store_spans(ws, [export], datetime.datetime.now(datetime.UTC))
"""


def test_a_trace_that_the_released_version_holds_in_part_is_completed(released_source, data_dir):
    first, rest = two_rounds()[1:8], [two_rounds()[0], *two_rounds()[8:]]
    first.append(span(20, 1, (991, 995), {"gen_ai.operation.name": "retrieval"}))
    env = environment(data_dir) | {"PYTHONPATH": str(released_source)}
    command = [sys.executable, "-P", "-c", STORE_AS_RELEASED, data_dir]
    subprocess.run(command, input=as_json(first), env=env, check=True)
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        send(ws, rest)
        assert requests(ws) == EXPECTED


def test_a_joined_list_that_names_one_long_passage_again_and_again_goes_without_texts():
    long = retriever(ids="a") | {"retrieval.documents.0.document.content": "x" * 100_000}
    (record,) = as_records(
        span(2, 1, (0, 5), long), span(3, 1, (5, 6), joiner("a" * 100), name=JOINER)
    )
    assert (record["retrieved_doc_ids"], record.get("retrieved_texts")) == (["a"] * 100, None)
