import random
import sys

import duckdb
import pyarrow as pa
import pytest

from monitor.quality.questions import question_key
from monitor.store.traffic import expressions

SPACES = [letter for letter in map(chr, range(sys.maxunicode)) if letter.isspace()]
LETTERS = "aIİ\u0131ΣΣΣ\u03c3ςΔΆéẞǅЖ語7ª?.!':\u2019-\u0301\u0307\u0323\u00ad\u200b\0"


def in_sql(questions):
    query = f"SELECT {expressions.question_key('text')} FROM questions"
    with duckdb.connect() as db:
        db.register("questions", pa.table({"text": questions}))
        return [key for (key,) in db.execute(query).fetchall()]


@pytest.mark.parametrize(
    ("question", "key"),
    [
        ("İzmir?", "i\u0307zmir"),
        ("ΟΔΟΣ", "οδος"),
        ("ΣΤΙΣ ΟΔΟΥΣ.", "στις οδους"),
        ("5\N{THIN SPACE}km\N{THIN SPACE}?", "5 km"),
    ],
)
def test_the_key_of_a_question(question, key):
    assert [question_key(question)] == in_sql([question]) == [key]


def test_the_store_gives_any_question_the_key_that_python_does():
    draw = random.Random(0)
    questions = [f"{space}a{space}b{space}" for space in SPACES] + [
        "".join(draw.choices([*LETTERS, " ", " ", draw.choice(SPACES)], k=draw.randrange(9)))
        for _ in range(20_000)
    ]
    for question, key in zip(questions, in_sql(questions), strict=True):
        assert key == question_key(question), ascii(question)
