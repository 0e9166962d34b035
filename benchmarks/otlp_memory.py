"""The daemon's peak memory on OTLP exports that are inside the limits and built to cost the most.

Each goes to a new daemon, in protobuf and in JSON. `python -m benchmarks.otlp_memory [SHAPE...]`
"""

import gzip
import json
import random
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import count, repeat
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from benchmarks.measuring import Results, memory_mib
from benchmarks.otlp import cpu_seconds
from monitor.limits import MAX_BODY_BYTES, MAX_BODY_RECORDS, MIB
from tests.support.daemon import Daemon

START_NS = 1_790_000_000 * 10**9
ROOM = MAX_BODY_BYTES - MIB
MOST_OBJECTS = 2_950_000
KIND = "openinference.span.kind"


class Protobuf:
    """Written by hand, as is `Json`: the library would take gigabytes to build these."""

    name = "protobuf"

    def field(self, number: int, content: bytes) -> bytes:
        length, size = bytearray(), len(content)
        while size > 127:
            length.append(size & 127 | 128)
            size >>= 7
        return bytes([number << 3 | 2, *length, size]) + content

    def text(self, text: str) -> bytes:
        return self.field(1, text.encode())

    def array(self, values: Iterable[bytes]) -> bytes:
        return self.field(5, b"".join(self.field(1, value) for value in values))

    def pair(self, key: str, value: bytes) -> bytes:
        return self.field(1, key.encode()) + self.field(2, value)

    def span(self, trace: int, number: int, parent: int, pairs: Iterable[bytes]) -> bytes:
        ids = self.field(1, trace.to_bytes(16)) + self.field(2, number.to_bytes(8))
        ids += self.field(4, parent.to_bytes(8)) if parent else b""
        start, end = (at.to_bytes(8, "little") for at in (START_NS, START_NS + number))
        attributes = b"".join(self.field(9, pair) for pair in pairs)
        return self.field(2, ids + b"\x39" + start + b"\x41" + end + attributes)

    def export(self, spans: list[bytes], resource: list[bytes]) -> bytes:
        about = self.field(1, b"".join(self.field(1, pair) for pair in resource))
        return self.field(1, about + self.field(2, b"".join(spans)))

    def objects(self, span: bytes) -> int:
        return sum(
            span.count(bytes([tag, size])) for tag in b"\x0a\x12\x2a\x4a" for size in range(8)
        )


class Json:
    name = "JSON"

    def text(self, text: str) -> bytes:
        return b'{"stringValue":%b}' % json.dumps(text, ensure_ascii=False).encode()

    def array(self, values: Iterable[bytes]) -> bytes:
        return b'{"arrayValue":{"values":[%b]}}' % b",".join(values)

    def pair(self, key: str, value: bytes) -> bytes:
        return b'{"key":"%b","value":%b}' % (key.encode(), value)

    def span(self, trace: int, number: int, parent: int, pairs: Iterable[bytes]) -> bytes:
        return (
            b'{"traceId":"%032x","spanId":"%016x","parentSpanId":"%016x","startTimeUnixNano":%d,'
            b'"endTimeUnixNano":%d,"attributes":[%b]}'
        ) % (trace, number, parent, START_NS, START_NS + number, b",".join(pairs))

    def export(self, spans: list[bytes], resource: list[bytes]) -> bytes:
        group = (
            b'{"resourceSpans":[{"resource":{"attributes":[%b]},"scopeSpans":[{"spans":[%b]}]}]}'
        )
        return group % (b",".join(resource), b",".join(spans))

    def objects(self, span: bytes) -> int:
        return span.count(b"{") + span.count(b"[")


Form = Protobuf | Json


def pairs(form: Form, texts: dict[str, str]) -> list[bytes]:
    return [form.pair(key, form.text(text)) for key, text in texts.items()]


def retriever(form: Form, more: dict[str, str] | None = None) -> list[bytes]:
    usual = {KIND: "RETRIEVER", "input.value": "q", "retrieval.documents.0.document.id": "a"}
    return pairs(form, usual | (more or {}))


def llm(form: Form, answer: str) -> list[bytes]:
    return pairs(form, {KIND: "LLM", "llm.output_messages.0.message.content": answer})


def prose(size: int, seed: int = 0) -> str:
    """Hard to compress, and with one emoji, so that Python holds four bytes for each character."""
    return random.Random(seed).randbytes(size // 2).hex() + "\N{GRINNING FACE}"


def tags(form: Form) -> list[bytes]:
    return pairs(form, {f"ragmon.tags.{n}": prose(400, n) for n in range(256)})


def each_a_trace(form: Form, attributes: list[bytes]) -> Iterator[bytes]:
    return (form.span(trace, 1, 0, attributes) for trace in count(1))


def nested(form: Form) -> bytes:
    value = form.text("at the bottom")
    for _ in range(45):
        value = form.array([value])
    return value


def shared_by_retrievers(form: Form) -> Iterator[bytes]:
    for trace in range(1, 4):
        yield form.span(trace, 1, 0, tags(form))
        yield form.span(trace, 10**6, 1, llm(form, prose(MIB)))
        yield from (form.span(trace, n, 1, retriever(form)) for n in range(2, 4000))


def completed_late(form: Form) -> Iterator[bytes]:
    traces = range(1, 3001)
    yield from (form.span(trace, 3, 1, llm(form, prose(20_000, trace))) for trace in traces)
    yield from (form.span(trace, 2, 1, retriever(form)) for trace in traces)


SHAPES: dict[str, Callable[[Form], Iterable[bytes]]] = {
    "tiny-spans": lambda f: each_a_trace(f, []),
    "tiny-retrievers": lambda f: each_a_trace(f, retriever(f)),
    "one-trace": lambda f: (f.span(1, n, 1, retriever(f)) for n in range(2, 100_000)),
    "tiny-attributes": lambda f: each_a_trace(
        f, retriever(f, {f"k{n}": "12345678" for n in range(99_000)})
    ),
    "one-wide-span": lambda f: [
        f.span(1, 1, 0, (f.pair(f"k{n}", f.text("12345678")) for n in range(1_200_000)))
    ],
    "tiny-values": lambda f: each_a_trace(
        f, [*retriever(f), f.pair("v", f.array(repeat(f.text("12345678"), 190_000)))]
    ),
    "deep-nesting": lambda f: each_a_trace(
        f, [*retriever(f), f.pair("v", f.array(repeat(nested(f), 2000)))]
    ),
    "one-huge-value": lambda f: [f.span(1, 1, 0, retriever(f, {"input.value": prose(ROOM - 999)}))],
    "largest-questions": lambda f: each_a_trace(f, retriever(f, {"input.value": prose(7_900_000)})),
    "largest-answers": lambda f: (
        f.span(1, n, 1, llm(f, prose(7_900_000, n)) if n > 2 else retriever(f)) for n in count(2)
    ),
    "json-in-text": lambda f: each_a_trace(
        f, retriever(f, {"metadata": "[" + '"",' * 1_500_000 + "0]"})
    ),
    "far-ranks": lambda f: each_a_trace(
        f, retriever(f, {"retrieval.documents.9999.document.id": "z"})
    ),
    "resource-tags": lambda f: (f.span(n, 1, 0, retriever(f)) for n in range(1, 3000)),
    "shared-by-retrievers": shared_by_retrievers,
    "completed-late": completed_late,
    "small-nested-spans": lambda f: each_a_trace(
        f, [*retriever(f), f.pair("v", f.array(repeat(nested(f), 18)))]
    ),
}


def fullest(form: Form, shape: str) -> bytes:
    spans, size, objects = [], 0, 0
    for span in SHAPES[shape](form):
        size, objects = size + len(span) + 1, objects + form.objects(span)
        if spans and (size > ROOM or objects > MOST_OBJECTS or len(spans) == MAX_BODY_RECORDS):
            break
        spans.append(span)
    return form.export(spans, tags(form) if shape == "resource-tags" else [])


def measure(body: bytes) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as scratch:
        daemon = Daemon(Path(scratch, "data"))
        try:
            before = cpu_seconds(daemon.process.pid)
            reply = daemon.http.post("/v1/traces", content=body, timeout=600)
            assert reply.status_code == 200, (reply, reply.content, daemon.log)
            refused = ExportTraceServiceResponse.FromString(reply.content).partial_success
            cpu = cpu_seconds(daemon.process.pid) - before
            return memory_mib(daemon.process, "VmHWM"), (
                f"{cpu:.0f} s, {refused.rejected_spans} refused"
            )
        finally:
            daemon.kill()


def main(shapes: list[str]) -> int:
    results = Results()
    for number, shape in enumerate(shapes or SHAPES):
        for turn, form in enumerate((Protobuf(), Json()), number):
            body, packing = fullest(form, shape), ""
            if turn % 2:
                body, packing = gzip.compress(body, 1), ", gzip"
            peak, detail = measure(body)
            results.show(f"{shape}, {form.name}{packing} ({detail})", peak, "MiB", at_most=400)
    return results.status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
