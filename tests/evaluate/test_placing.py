from random import Random

import numpy as np
import pytest

from monitor.evaluate import Case, evaluate
from monitor.evaluate.output.as_json import to_json
from monitor.evaluate.scoring import placing


def muddled(seed, count=150):
    """Few ids and texts, so that they are copied, swapped, recut, repeated and missing."""
    random = Random(seed)
    whole = [" ".join(str(random.getrandbits(20)) for _ in range(30)) for _ in range(8)]
    texts = {f"d{n}": text for n, text in enumerate(whole)}

    def text_of(doc):
        own, other = texts[doc], random.choice(whole)
        edits = [own.replace(" ", ", "), own[60:], other, other[60:], f"x{other[1:]}", None]
        return random.choice([own] * 18 + edits)

    cases, run, source = [], {}, "a.md" if seed % 2 else None
    for n in range(count):
        relevant = random.sample(list(texts), random.randint(1, 3))
        labelled = [text_of(doc) for doc in relevant] if n % 5 else []
        sources = [source] * len(relevant)
        cases.append(
            Case(f"q{n}", relevant=relevant, relevant_texts=labelled, relevant_sources=sources)
        )
        draw = random.sample if n % 4 else random.choices
        docs = draw(list(texts), k=random.randint(0, 8))
        reranked = draw([*texts, "unretrieved"] if n % 3 else docs, k=len(docs) // 2 * (n % 7 > 2))
        results = [{"id": doc, "text": text_of(doc), "source": source} for doc in docs]
        run[f"q{n}"] = {"results": results, "reranked": reranked}
    return cases, run


@pytest.mark.parametrize("seed", range(5))
def test_labels_placed_in_columns_stand_where_a_closer_look_puts_them(seed, monkeypatch):
    cases, run = muddled(seed)
    result = evaluate(cases, run)
    ranks = result.placement.ranks
    assert {1, np.inf} <= {*ranks[placing._unchanged(result.golden, result.run, ranks)]}
    monkeypatch.setattr(placing, "_unchanged", lambda _, __, ranks: np.zeros(len(ranks), bool))
    assert to_json(result) == to_json(evaluate(cases, run))
