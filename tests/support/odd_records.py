"""Seeded records in which any field may be spelled oddly, be wrong, or sit at a limit."""

import json
from random import Random

from monitor.limits import MAX_ID_LENGTH, MAX_NAME_LENGTH, MAX_RESULTS, MAX_TAGS
from monitor.records import LogRecord

TEXTS = [
    *(
        "",
        " ",
        " a ",
        "a\tb",
        "a\nb",
        "a\r\nb",
        "\u00a0a",
        "a\x1f",
        "a\0b",
        "日本語 😀",
        'a"b',
        "a\\b",
    ),
    *("-1", "007", "1.10", "1,234", "0,5", "1e3", "-0", "1.2E+15", "a,b", "a;b", "a|b", "it's"),
    *("None", "none", "null", "nan", "NaN", "N/A", "up", "Thumbs Down", "=1+1", "'=1", "'a", "[]"),
    *("<Doc at 0x7f00>", "<a", "Document(page_content='a')", "page_content='a'", "UUID('1')"),
    *(
        "ann@example.com",
        "call 415-555-2671",
        "4111 1111 1111 1111",
        "a=b; c=d",
        "a...b",
        "...",
        "true",
        "a: b",
        "1e5",
        "(a)",
        '{"a": 1}',
    ),
    *("é" * size for size in (MAX_NAME_LENGTH, MAX_NAME_LENGTH + 1)),
    *("x" * size for size in (MAX_NAME_LENGTH + 1, MAX_ID_LENGTH, MAX_ID_LENGTH + 1)),
]
NUMBERS = [0, -0.0, -1, 7, 1.5, -2.5, 1e-7, 1e22, 2**53 + 1, 2**64 + 1, 1790000000, 1790000000123.5]
NUMBERS += [float("nan"), float("inf"), 5e-324, 0.1 + 0.2]
TIMES = [
    f"{day}{gap}{clock}{zone}"
    for day in ("2026-03-02", "2026-02-30", "2000-01-01", "2099-12-31", "2100-01-01", "02/03/2026")
    for gap in "T t"
    for clock in (
        "00:00:00",
        "23:59:59.999999",
        "23:59:60",
        "24:00:00",
        "10:00",
        "1:00:00",
        "10:00:00.9999999",
        "10:00:00.123456789",
    )
    for zone in ("", "Z", "z", "+02:00", "-23:59", "+0200", "-02", "+24:00", " UTC")
] + ["2026-03-02", "2026-03-02T10:00:00.1234567Z", "2026-03-02T10:00:00,5Z", "1790000000"]
_UNWRITABLE = [
    *(
        b'"\\ud83d"',
        b'"\\udc00 a"',
        b'"\\ud83d\\ude00"',
        b'"caf\xc3"',
        b'"\xed\xa0\x80"',
        b'"\x01"',
    ),
    *(b"-0", b"1e999", b"1E2", b"01", b"1.", b"9" * 400, b"[1,]", b'{"a":"b","a":1}'),
    *(b'{"a":1,"b":"c","a":"b"}', b"[" * 300 + b"]" * 300, b'"\\x"'),
]


def sound_record(random: Random, number: int) -> dict:
    ids = [f"doc-{n}" for n in random.sample(range(40), random.choice([0, 1, 3, 3, 3, 3, 3]))]
    return {
        "request_id": f"r{number}",
        "timestamp": f"2026-03-02T10:{number % 60:02}:00{random.choice(['', '.5', '.000123'])}Z",
        "query": f"question {number}",
        "answer": 'it says "so", twice',
        "retrieved_doc_ids": ids,
        "retrieval_scores": [round(random.random(), random.randrange(1, 18)) for _ in ids],
        "retrieved_texts": [f"The text of {doc}, in full." for doc in ids],
        "retrieved_sources": [f"{doc}.pdf" for doc in ids],
        "reranked_doc_ids": ids[::-1],
        "retrieval_latency_ms": random.random() * 100,
        "total_latency_ms": float(number),
        "llm_model": "llm-a",
        "pipeline": random.choice(["help", "shop"]),
        "tags": {"tenant": f"t{number % 3}"},
        "feedback": random.choice([None, "up", "down"]),
    }


def odd_value(random: Random, name: str, usual: object) -> object:
    """Most often of the type that the field has, since only those get past the first look."""
    one = random.choice(random.choice([TEXTS, TEXTS, NUMBERS, [None, True, [], {}, {"a": 1}]]))
    if random.random() < 0.2:
        return one
    if name == "timestamp":
        return random.choice(TIMES)
    if isinstance(usual, list):
        one = random.choice(NUMBERS) if name == "retrieval_scores" else one
        changed = [[one, *usual[1:]], [*usual[:-1], one], [*usual[:-1], None], [*usual[1:], "-1"]]
        changed += [usual[1:], usual[:1] * len(usual), [usual], [None] * len(usual), [], None]
        too_many = [str(n) for n in range(MAX_RESULTS + 1)] if random.random() < 0.01 else None
        return too_many or random.choice(changed + changed[:2])
    if isinstance(usual, dict):
        many = {str(n): "a" for n in range(MAX_TAGS + random.randrange(2))}
        return random.choice([usual | {"a": one}, usual | {"": one}, {}, many])
    return random.choice(NUMBERS) if name.endswith("_ms") else one


def odd_record(random: Random, record: dict) -> dict:
    for name in random.sample([*LogRecord.model_fields, "plan"], random.choice([1, 1, 2])):
        record[name] = odd_value(random, name, record.get(name))
        if random.random() < 0.1:
            del record[name]
    return record


def odd_line(random: Random, record: dict) -> bytes:
    """What `json.dumps` would never write."""
    line, key = json.dumps(record).encode(), json.dumps(random.choice([*record, "plan"])).encode()
    value = random.choice([*_UNWRITABLE, b"null", b'"again"', b"3"])
    return random.choice(
        [
            *[b"{%s: %s, %s" % (key, value, line[1:]), b"%s, %s: %s}" % (line[:-1], key, value)]
            * 8,
            *(line[:-9], line + line, line + b" \r", line + b"\0", b"\xef\xbb\xbf" + line),
            *(
                b"[%s]" % line,
                line.replace(b'"query"', b'"\\u0071uery"'),
                b"",
                b" ",
                b"null",
                b"{}",
            ),
            b'{"request_id": "r1", "feedback": "up"}',
        ]
    )
