"""Replies in the shapes that real providers send."""

import json

import pytest

from monitor.config.judge import JudgeSettings
from monitor.judge.grading import grade_answers
from monitor.quality.grades import Answer

FACT = "Refunds take five days."
LONG = " ".join(f"Shop {n} takes parcels back, as long as they are unopened." for n in range(400))


def grade(judge, *passages, count=1, **settings):
    given = [Answer(f"Question {n}?", FACT, (FACT, *passages)) for n in range(count)]
    return grade_answers(JudgeSettings(**judge.settings(**settings)), given)


def with_usage(judge, usage):
    """`usage` is given the prompt's length in characters."""
    judge.reshape = lambda reply, request: reply.update(
        usage=usage(sum(len(message["content"]) for message in request["messages"]))
    )


def with_message(judge, message):
    def reshape(reply, request):
        own = reply["choices"][0]["message"]
        own.update(message(own["content"]))

    judge.reshape = reshape


@pytest.mark.parametrize(
    ("usage", "read", "written"),
    [
        ({"total_tokens": 15_400}, 300, 15_100),
        ({"completion_tokens_details": {"reasoning_tokens": 900}}, 300, 1000),
        ({"total_tokens": 400, "completion_tokens_details": {"reasoning_tokens": 60}}, 300, 100),
        ({"total_tokens": 400, "prompt_tokens_details": {"cached_tokens": 256}}, 300, 100),
        ({"total_tokens": 600, "cache_read_input_tokens": 200}, 500, 100),
        ({"total_tokens": 400, "completion_tokens": None, "prompt_tokens_details": None}, 300, 100),
    ],
)
def test_thinking_and_cached_tokens_are_counted_once(judge, usage, read, written):
    with_usage(judge, lambda _: {"prompt_tokens": 300, "completion_tokens": 100} | usage)
    used = grade(judge).usage
    assert (used.input_tokens, used.output_tokens) == (2 * read, 2 * written)


def test_a_total_alone_is_charged_whole(judge):
    with_usage(judge, lambda _: {"total_tokens": 9000})
    used = grade(judge).usage
    assert (used.input_tokens + used.output_tokens, used.estimated) == (18_000, True)


def test_thinking_past_the_reply_limit_does_not_overrun_the_budget(judge):
    with_usage(judge, lambda _: {"prompt_tokens": 300, "total_tokens": 15_400})
    assert grade(judge, count=9, concurrency=1, budget_tokens=40_000).usage.calls == 2


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ([{"error": {"code": 400, "message": "Please pass a valid API key"}}], "api_key"),
        ({"error": {"message": "API key expired. Please renew the API key."}}, "api_key"),
        ({"code": "invalid-argument", "error": "Incorrect API key provided: secret"}, "api_key"),
        ({"error": {"message": "Your credit balance is too low to access the API."}}, "credit"),
        ({"error": {"message": "You have reached your specified API usage limits."}}, "credit"),
        ({"error": {"code": "Arrearage", "message": "Access denied"}}, "credit"),
        ({"error": {"type": "budget_exceeded"}}, "credit"),
        ({"object": "error", "message": "Invalid model: stand-in"}, "judge.model"),
    ],
)
def test_a_400_about_the_account_stops_the_run(judge, body, advice):
    judge.fail_with = 400, json.dumps(body)
    grading = grade(judge, count=9, concurrency=1)
    assert len(judge.requests) == 1
    assert all(advice in each.error and "secret" not in each.error for each in grading.grades)


def test_a_400_that_quotes_a_passage_about_keys_fails_only_its_answer(judge):
    def echo(request):
        sent = request["messages"][1]["content"]
        return (400, json.dumps({"error": f"Too long: {sent}"})) if "Question 0" in sent else None

    judge.next_failures, judge.fail_with = [None], echo
    grading = grade(judge, "An invalid API key means that it expired.", count=2, concurrency=1)
    assert [each.outcome for each in grading.grades] == ["failed", "answered"]


@pytest.mark.parametrize(
    ("passage", "context"),
    [(LONG, 2048), (LONG, 2051), (LONG, 4096), (LONG, 3000), ("退款需要五天时间。" * 900, 2050)],
    ids=["2048", "half", "4096", "3000", "chinese"],
)
def test_a_prompt_that_the_server_cut_short_is_a_failed_verdict(judge, passage, context):
    with_usage(judge, lambda length: {"prompt_tokens": min(context, length // 3)})
    grading = grade(judge, passage)
    assert "cut the prompt short" in grading.grades[0].error
    assert grading.usage.input_tokens > context
    with_usage(judge, lambda length: {"prompt_tokens": length})
    assert grade(judge, passage).grades[0].faithful


@pytest.mark.parametrize(
    ("passage", "usage"),
    [
        (LONG, lambda n: {"prompt_tokens": n // 6}),
        (LONG, lambda n: {"prompt_tokens": 9, "cache_read_input_tokens": n // 4}),
        (LONG, lambda n: {"prompt_tokens": 9, "cache_creation_input_tokens": n // 4}),
        (LONG, lambda n: {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": n // 4}}),
        (LONG, lambda n: {"prompt_tokens": 0}),
        ("退款需要五天时间。" * 900, lambda n: {"prompt_tokens": n // 2}),
        ("धनवापसी में पाँच दिन लगते हैं " * 400, lambda n: {"prompt_tokens": n // 5}),
        (("-" * 80 + " " * 80) * 400, lambda n: {"prompt_tokens": n // 60}),
    ],
    ids=["dense", "read", "written", "details", "uncounted", "chinese", "hindi", "rules"],
)
def test_a_whole_prompt_is_not_taken_for_a_cut_one(judge, passage, usage):
    with_usage(judge, usage)
    assert grade(judge, passage).grades[0].faithful


def test_content_as_a_list_is_read_without_its_thinking(judge):
    thinking = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "{maybe}"}]},
        {"type": "reasoning", "text": "{maybe}", "summary": []},
    ]
    with_message(
        judge,
        lambda said: {
            "content": [*thinking, *({"type": "text", "text": t} for t in (said[:9], said[9:]))]
        },
    )
    assert grade(judge).grades[0].faithful
    assert grade(judge).usage.cached == 2


@pytest.mark.parametrize(
    "message",
    [
        {"content": None, "refusal": "secret: I cannot help with that."},
        {"content": [{"type": "refusal", "refusal": "secret"}]},
    ],
)
def test_the_judges_refusal_is_a_failed_verdict_and_is_not_asked_again(judge, message):
    with_message(judge, lambda _: message)
    [refused] = grade(judge).grades
    assert (refused.outcome, refused.error) == ("failed", "The judge refused to grade this answer.")
    assert len(judge.requests) == 1


@pytest.mark.parametrize("slash", ["", "/"])
def test_a_base_urls_query_is_sent_as_written(judge, slash):
    query = "api-version=2024-10-21&sig=a%2Bb/c&tag=1&tag=2&bare"
    judge.next_failures = [500]
    assert grade(judge, base_url=f"{judge.base_url}{slash}?{query}").grades[0].faithful
    assert judge.queries == [query] * 3
