"""A stand-in for an OpenAI-compatible judge over real HTTP, which grades by a simple rule.

Each sentence of an answer is a claim: supported if a passage holds it, contradicted if one does
once " not" is taken out, and otherwise unsupported. "I don't know" is a refusal. An answer that
mentions the weather is off-topic, and one that holds the reference agrees with it.
"""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.servers import InThread

MODEL = "stand-in"
TOKENS = {"prompt_tokens": 100, "completion_tokens": 20}


class JudgeStandIn(InThread, ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, cache_dir):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"
        self.cache_dir = cache_dir
        self.requests = []
        self.headers = []
        self.queries = []
        self.served_as = None
        # A function that alters each successful reply in place, given it and the request.
        self.reshape = lambda reply, request: None
        # A status, a name from `_reply`, a whole (status, body), or a function of the request
        # that gives one of those or None.
        self.fail_with = None
        # The same, for one call each, before `fail_with` applies.
        self.next_failures = []
        self.closing = threading.Event()

    def __exit__(self, *_):
        self.closing.set()
        super().__exit__()

    def settings(self, **more):
        return {"base_url": self.base_url, "model": MODEL, "cache_dir": self.cache_dir} | more

    def configure(self, monkeypatch, **more):
        for name, value in self.settings(**more).items():
            monkeypatch.setenv(f"RAGMON_JUDGE__{name.upper()}", str(value))

    def answer(self, path, request):
        path, _, query = path.partition("?")
        self.queries.append(query)
        if path != "/v1/chat/completions":
            return 404, "{}"
        failure = self.next_failures.pop(0) if self.next_failures else self.fail_with
        failure = failure(request) if callable(failure) else failure
        if isinstance(failure, int):
            return failure, json.dumps({"error": {"message": "secret-echoed-by-the-endpoint"}})
        if isinstance(failure, tuple):
            return failure
        if failure == "silence":
            self.closing.wait()
        reply = _reply(request, failure, self.served_as or request["model"])
        self.reshape(reply, request)
        return 200, json.dumps(reply)


def _reply(request, failure, model):
    verdict = json.dumps(_verdict(json.loads(request["messages"][-1]["content"])))
    content = {
        "malformed": "The answer looks fine to me.",
        "half": verdict[: len(verdict) // 2],
        "unknown_word": verdict.replace('"supported"', '"great"').replace('"full"', '"great"'),
        "empty": None,
        "placeholder": '{"claims": [{"claim": "...", "support": "supported"}]}',
        "chatty": f"<think>Is it {{true}}?</think>Here you are:\n```json\n{verdict}\n```",
    }.get(failure, verdict)
    choice = {
        "message": {"role": "assistant", "content": content},
        "finish_reason": "length" if failure == "cut_off" else "stop",
    }
    return {"model": model, "choices": [choice], "usage": None if failure == "no_usage" else TOKENS}


def _verdict(data):
    answer = data["answer"].lower()
    if "passages" in data:
        known = " ".join(data["passages"]).lower()
        claims = filter(None, map(str.strip, answer.split(".")))
        return {"claims": [{"claim": claim, "support": _support(claim, known)} for claim in claims]}
    agreement = "no_reference"
    if data["reference"]:
        agreement = "agrees" if data["reference"].lower() in answer else "disagrees"
    return {
        "outcome": "refused" if "i don't know" in answer else "answered",
        "relevance": "off_topic" if "weather" in answer else "full",
        "agreement": agreement,
    }


def _support(claim, known):
    if claim in known:
        return "supported"
    return "contradicted" if claim.replace(" not", "") in known else "unsupported"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        status, text = self.server.answer(self.path, request)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(text)))
            self.send_header("Retry-After", "0.01")
            self.send_header("Location", "/moved")
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def judge(tmp_path):
    with JudgeStandIn(tmp_path / "judge-cache") as stand_in:
        yield stand_in
