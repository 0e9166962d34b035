"""Redaction and dropped fields."""

import json

import pytest

from monitor.ingest.redaction import redactor
from tests.support.spans import as_json, llm, retriever, span
from tests.support.workspace import configured, encoded, record, store

EVERYTHING = ["email", "phone", "card"]
redact = redactor(EVERYTHING, [r"ACCT-\d+"])


@pytest.mark.parametrize(
    ("secret", "name"),
    [
        *(
            (one, "email")
            for one in ("a.b+c@mail.example.org", "o'neil@bücher.example", "a%40b.org")
        ),
        *(
            (one, "phone")
            for one in (
                *("+1 (415) 555-0132", "+14155550132", "415-555-0132", "(415) 555-0132"),
                *("1-800-555-0199", "415.555.0132", "+49 30 901820", "+44 (0)20 7946 0958"),
                *("020 7946 0958", "030/9018200", "06 12 34 56 78", "06.12.34.56.78"),
                *("(02) 5550 1234", "090-1234-5678", "+91 98765 43210"),
            )
        ),
        *(
            (one, "card")
            for one in (
                *("4111111111111111", "4111 1111 1111 1111", "5500-0000-0000-0004"),
                *("3782 822463 10005", "6011 0000 0000 0000 001"),
            )
        ),
        ("ACCT-991", "redacted"),
    ],
)
def test_private_details_are_replaced_by_their_kind(secret, name):
    assert redact(f"It is {secret}. Thanks") == f"It is [{name}]. Thanks"
    assert redact(f"({secret}),{secret}").count(f"[{name}]") == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in 2024 4111 1111 1111 1111 123", "in 2024 [card] 123"),
        ("卡号4111111111111111谢谢", "卡号[card]谢谢"),
        ("call me on 4155550132", "call me on [phone]"),
    ],
)
def test_a_number_is_found_among_others(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("2026-03-02 12:00:00.123456+01:00", "02.03.2026 10:30", "01-02-2026 1200", "1772452800"),
        *("0.4111111111111111", "+0.123456789", "order 4111111111111112", "123456789012345678"),
        *("550e8400-e29b-41d4-a716-446655440000", "01234567-0123-4567-8901-234567890123"),
        *("numpy@2.4.6", "recall@5", "192.168.100.1", "ISBN 978-3-16-148410-0", "1,234,567.89"),
    ],
)
def test_dates_ids_and_figures_are_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize("unit", ["a", "a.", "a@", "@a.1", "1", "4111 ", "+1", "0-", "tel ", "\\"])
def test_text_made_to_backtrack_is_got_through(ws, unit):
    """In quadratic time, this much would outlast the test's timeout."""
    text = "x@" + unit * (300_000 // len(unit)) + " 1234567"
    assert store(configured(ws, privacy={"redact": EVERYTHING}), [record(query=text)]).stored == 1


def test_ids_scores_and_times_are_never_touched(ws):
    exact = {
        "request_id": "415-555-0132",
        "timestamp": 1772452800123456,
        "retrieved_doc_ids": ["4111111111111111", "inbox/a@b.example/1"],
        "retrieval_scores": [0.4111111111111111, 0.25],
    }
    extra = {"user_id": 4111111111111111, "started": 1772452800123456789}
    private = configured(ws, privacy={"redact": EVERYTHING, "patterns": [r"\d{4}"]})
    store(private, [record(**exact, **extra), exact])
    request = ws.db.row("SELECT * REPLACE (epoch_us(timestamp) AS timestamp) FROM requests")
    assert exact.items() <= request.items()
    assert json.loads(request["extra"]) == extra
    assert json.loads(ws.db.value("SELECT payload FROM rejects")) == exact


def test_a_dropped_field_goes_under_either_of_its_names(ws):
    mapping = {"answer": "reply", "query": "asked", "tags": {"org": "user.org"}}
    private = configured(ws, mapping=mapping, privacy={"drop": ["answer", "asked", "user"]})
    theirs = {"asked": "q", "reply": "r", "answer": "a", "user": {"org": "acme", "name": "n"}}
    store(private, [theirs | {"retrieved_doc_ids": []}, theirs | {"kept": 1}, b'{"reply": "cut'])
    stored = ws.db.row("SELECT query, answer, tags, extra FROM requests")
    assert stored == {"query": "", "answer": None, "tags": {"org": "acme"}, "extra": None}
    assert ws.db.column("SELECT payload FROM rejects") == [b'{"kept":1}', b""]


SECRETS = ["secret.person", "555-0132", "4111111111111111", "5500000000000004", "ACCT-991"]
TEXT = "from secret.person@mail.example,\n415-555-0132\t4111111111111111 ACCT-991"


@pytest.mark.parametrize("drop", [[], ["client.ip", "retrieved_texts"]])
def test_nothing_private_reaches_the_data_folder(start_daemon, data_dir, ragmon, drop):
    privacy = {"redact": EVERYTHING, "patterns": [r"ACCT-\d+"], "drop": drop}
    daemon = start_daemon(**{f"privacy__{key}": value for key, value in privacy.items()})
    full = record(
        query=TEXT,
        answer=TEXT,
        retrieved_texts=[TEXT, "a dropped passage"],
        tags={"who": TEXT, TEXT: "key"},
        client={"ip": "10.9.8.7", "history": [{"said": TEXT}], "pan": 5500000000000004},
        nested=json.dumps({"raw": TEXT}).replace("@", "\\u0040"),
    )
    escaped = encoded(full).replace(b"@", b"\\u0040")
    lines = [
        escaped,
        escaped[:-9],
        escaped.replace(b"from", b"\\ud800"),
        TEXT.replace("\n", " ").encode("utf-16"),
        encoded(full | {"retrieved_doc_ids": TEXT, "timestamp": TEXT}),
        encoded([TEXT]),
    ]
    receipt = daemon.http.post("/v1/logs", content=b"\n".join(lines)).json()
    assert (receipt["stored"], receipt["rejected"]) == (2, 4)
    attributes = {"retrieval.documents.0.document.content": TEXT, "ragmon.tags.who": TEXT}
    spans = [
        span(2, 1, attributes=retriever(TEXT, **attributes)),
        span(3, 1, (10, 20), llm(TEXT)),
        span(1, attributes=retriever(TEXT, **attributes), trace=2, startTimeUnixNano="0"),
        span(1, attributes={"metadata": json.dumps({"who": TEXT})}, trace=3),
    ]
    daemon.http.post("/v1/traces", content=as_json(spans)).raise_for_status()

    shown = "".join(
        ragmon("sql", f"FROM {table}", "--json").out for table in ("requests", "rejects", "spans")
    )
    daemon.kill()  # A clean stop would compress the log, and hide the text from this search.
    on_disk = b"".join(path.read_bytes() for path in data_dir.iterdir() if path.is_file())
    everywhere = shown + on_disk.decode("latin-1") + daemon.log
    assert b"from [email],\n[phone]\t[card] [redacted]" in on_disk
    for secret in SECRETS + (["10.9.8.7", "a dropped passage"] if drop else []):
        assert secret not in everywhere.replace("\0", "")
