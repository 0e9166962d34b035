import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.limits import MAX_BODY_BYTES
from tests.support.daemon import Daemon
from tests.support.forking import Fork
from tests.support.workspace import encoded, record

ONE = encoded(record())


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    running = Daemon(tmp_path_factory.mktemp("http") / "data", Fork())
    yield running
    running.kill()


def post(daemon, body, **headers):
    return daemon.http.post("/v1/logs", content=body, headers=headers)


@pytest.mark.parametrize(
    ("body", "stored"),
    [
        (ONE, 1),
        (json.dumps(record(), indent=2).encode(), 1),
        (json.dumps([record(), record()], indent=2).encode(), 2),
        (b"[]", 0),
        (b"\xef\xbb\xbf" + ONE + b"\r\n\r\n" + ONE + b"\r\n", 2),
    ],
)
def test_an_object_an_array_and_lines_are_all_taken_plain_or_gzipped(daemon, body, stored):
    expected = {"stored": stored, "duplicates": 0, "rejected": 0, "errors": []}
    assert post(daemon, body).json() == expected
    assert post(daemon, gzip.compress(body), **{"Content-Encoding": "gzip"}).json() == expected


@pytest.mark.parametrize("bad", [b'{"query": "caf\xe9", "retrieved_doc_ids": []}', b"7", b'"\xff"'])
def test_a_bad_element_costs_only_itself_and_the_reply_says_which(daemon, bad):
    reply = post(daemon, b"[" + b", ".join([ONE, bad, ONE]) + b"]")
    assert reply.status_code == 200
    assert (reply.json()["stored"], reply.json()["rejected"]) == (2, 1)
    assert reply.json()["errors"][0]["record"] == 2


@pytest.mark.parametrize("body", [b"", b"<html>", b"\x1f\x8b not gzip"])
def test_a_body_that_is_not_json_is_a_client_error(daemon, body):
    assert post(daemon, body).status_code == 400


def test_a_body_over_the_limit_is_refused_also_when_it_is_small_on_the_wire(daemon):
    reply = post(daemon, gzip.compress(b" " * (MAX_BODY_BYTES + 1), 1))
    assert reply.status_code == 413
    assert "64 MiB" in reply.json()["error"]


def test_senders_that_share_a_commit_each_get_their_own_counts(daemon):
    def send(sender):
        mine = [record(request_id=f"{sender}-{n}") for n in range(sender)]
        reply = post(daemon, json.dumps(mine + mine[:1] + [{}] * (sender % 3))).json()
        return reply["stored"], reply["duplicates"], reply["rejected"]

    with ThreadPoolExecutor(16) as senders:
        replies = list(senders.map(send, range(1, 49)))
    assert replies == [(sender, 1, sender % 3) for sender in range(1, 49)]
