"""Redacting whole columns gives what redacting each record gives."""

import json
import re
from random import Random

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from monitor.config.settings import Settings
from monitor.ingest import private_columns
from monitor.ingest.payloads import Payloads
from monitor.ingest.screens import screen_for
from tests.ingest.test_columns import assert_both_ways_agree

EVERYTHING = ["email", "phone", "card"]
PRIVATE = [
    *("a@b.example", "o'neil%40bücher.example", "a\\u0040b.org", "415\\n555-0132", "tel 5550132"),
    *("+49 30 901820", "(020) 7946 0958", "06.12.34.56.78", "3782 822463 10005", "ACCT-991"),
    *("4\uff11\uff15-555-\uff10132", "4" + "\u0661" * 15, "卡号4111111111111111谢谢", "ab ab"),
    *("\u017fecret", "GEHEİM", "pin: 12", "Müller", "2024", "true", '"x"'),
]
NO_TEXTS = [4111111111111111, 5550132, 2024, 0.25, 1e22, True, ["2024"], {"tel": "(55) 501"}]
OWN = [r"^ACCT-\d+", r"(?i)secret|geheim", r"(?<=pin: )\w+", r"M\wller\b", r"\d{4}", "true", '"x']


def some_record(random):
    def text():
        words = random.choices(["how", "über", "密码", "🙂", "12", "C:\\dir", "a\nb"], k=3)
        if random.random() < 0.1:
            words[random.randrange(3) :] = [random.choice(PRIVATE)]
        return " ".join(words)

    def value():
        return random.choice([*NO_TEXTS, "(55) 501"]) if random.random() < 0.05 else text()

    def fields():
        names = ["org", "account_id", "mobile", "user_id", "contact", text()]
        return {name: value() for name in random.sample(names, random.randrange(3))}

    record = {
        "query": value(),
        "answer": random.choice([None, text()]),
        "retrieved_doc_ids": random.choices([["a@b.example", "2"], ["1", "1"], None], [8, 1, 3])[0],
        "retrieved_texts": [value(), random.choices([text(), "", None], [8, 1, 1])[0]],
        "retrieved_sources": random.choice([None, [value(), text()]]),
        "tags": random.choice([None, fields()]),
    }
    return record | fields() | random.choice([{}, {"client": [fields()]}])


@pytest.mark.parametrize(
    "settings",
    [
        {"privacy": {"redact": EVERYTHING}},
        {"privacy": {"patterns": OWN}},
        {"privacy": {"redact": ["phone"], "patterns": [r"(\w+) \1"]}},
        {"privacy": {"redact": ["phone", "card"]}, "mapping": {"user_id": "mobile"}},
    ],
)
def test_columns_and_records_are_redacted_alike(settings, monkeypatch, seed=0):
    monkeypatch.setattr(private_columns, "_FEWEST_FOR_EXACT", 1)
    random = Random(f"{settings}{seed}")
    lines = [json.dumps(some_record(random)).encode() for _ in range(1200)]
    blocks = [Payloads("file", lines[at : at + 400], str, int) for at in (0, 400, 800)]
    assert assert_both_ways_agree(lambda: blocks, Settings(**settings), monkeypatch) < 0.5


ATOMS = [
    *("a", "k", "S", "é", "É", "7", r"\n", ".", r"\d", r"\D", r"\w", r"\W", r"\s", r"\S"),
    *("[a-k]", "[^a]", r"[^\d\s]", r"[é-ü\d]", r"[\W_]", "^", "$", r"\b", r"\B", r"\1"),
    *("(?=a)", "(?!a)", "(?<=a)", r"(?<!\w)", "(?(1)a|7)", r"(?![a-k]|7\d)"),
]
GROUPS = ["({})", "(?:{}|a7)", "(?i:{})", "(?a:{})", "(?s:{})", "(?>{})", "(?={})", "(?-i:{})"]


def some_pattern(random, depth=0):
    def part():
        if depth < 2 and random.random() < 0.3:
            return random.choice(GROUPS).format(some_pattern(random, depth + 1))
        return random.choice(ATOMS)

    repeats = ["", "", "", "", "+", "*?", "?", "{2}", "++", "{1,40}"]
    return "".join(part() + random.choice(repeats) for _ in range(random.randint(1, 3)))


def test_a_screen_lets_through_every_text_that_its_pattern_matches(seed=0):
    random, tried, held_back = Random(seed), 0, 0
    letters = "aAkKsS7 _-\n\x1c\0éÉß密🙂\u212a\u017f\u0130\u0667\U0001d7d5\u00a0"
    texts = ["".join(random.choices(letters, k=random.randint(1, 4))) for _ in range(400)]
    in_json = [f'{{"":"{text}"}}' for text in texts]
    while tried < 400:
        try:
            pattern = re.compile(random.choice(["", "(?i)", "(?m)"]) + some_pattern(random))
        except re.error:
            continue
        screen = screen_for([pattern])
        kept = pc.and_(*(pc.match_substring_regex(some, screen) for some in (texts, in_json)))
        others = pa.array(texts).filter(pc.invert(kept)).to_pylist()
        assert not list(filter(pattern.search, others)), pattern
        tried, held_back = tried + 1, held_back + len(others)
    assert held_back > tried * len(texts) / 5


def test_a_pattern_too_large_to_screen_lets_every_text_through():
    screen = screen_for([re.compile("((a{30}){30}){30}")])
    assert pc.match_substring_regex(["a" * 27_000], screen).to_pylist() == [True]
