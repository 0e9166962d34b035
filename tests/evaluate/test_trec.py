import numpy as np
import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.errors import InputError
from monitor.evaluate import evaluate

CUTOFFS = (5, 10, 15, 20, 30, 100, 200, 500, 1000)
NAMES = {
    "recip_rank": "mrr",
    **{f"success_{k}": f"hit_rate@{k}" for k in (1, 5, 10)},
    **{
        f"{theirs}_{k}": f"{ours}@{k}"
        for theirs, ours in {"recall": "recall", "P": "precision", "ndcg_cut": "ndcg"}.items()
        for k in CUTOFFS
    },
}


def score(folder, qrels, run):
    (folder / "qrels").write_bytes(qrels.encode() if isinstance(qrels, str) else qrels)
    (folder / "run").write_bytes(run.encode() if isinstance(run, str) else run)
    return evaluate(folder / "qrels", folder / "run")


@pytest.mark.parametrize(
    ("expected", "qrels", "run", "min_grade"),
    [
        ("out.test.aq", "qrels.test", "results.test", 0),
        ("out.test.aqc", "qrels.test", "results.trunc", 0),
        ("out.test.aql", "qrels.rel_level", "results.test", 2),
    ],
)
def test_figures_equal_nists_expected_output(public_data, expected, qrels, run, min_grade):
    folder = public_data / "trec_eval"
    result = evaluate(folder / qrels, folder / run, min_grade=min_grade)
    lines = [line.split() for line in (folder / expected).read_text().splitlines()]
    wanted = [line for line in lines if line[0] in NAMES]
    assert len(wanted) >= 3 * len(NAMES)
    for name, query, value in wanted:
        values = result.values(NAMES[name])
        ours = values.mean() if query == "all" else values[result.golden.ids.index(query)]
        assert ours == pytest.approx(float(value), abs=5.1e-5), (name, query)


docs = st.sampled_from(["a", "b", "B", "d1", "d10", "d2", "007", "7", "é"])
queries = st.sampled_from(["1", "2", "q3"])


@settings(max_examples=120)
@given(
    st.dictionaries(queries, st.dictionaries(docs, st.integers(0, 3), min_size=1), min_size=1),
    st.dictionaries(queries, st.dictionaries(docs, st.integers(-1, 2), min_size=1), min_size=1),
    st.sampled_from([" ", "\t", "  \t"]),
    st.randoms(),
)
def test_shuffled_files_with_ties_and_grades_equal_pytrec_eval(
    tmp_path, qrels, run, separator, random
):
    def text(rows):
        lines = [separator.join(map(str, row)) + "\n" for row in rows]
        return "".join(random.sample(lines, len(lines)))

    result = score(
        tmp_path,
        text((q, 0, doc, grade) for q in qrels for doc, grade in qrels[q].items()),
        text((q, "Q0", doc, 1, value, "run") for q in run for doc, value in run[q].items()),
    )
    measures = {"recall", "P", "success", "recip_rank", "ndcg_cut"}
    expected = pytrec_eval.RelevanceEvaluator(qrels, measures).evaluate(run)
    for theirs, ours in NAMES.items():
        wanted = [
            expected.get(query, {}).get(theirs, 0) if any(qrels[query].values()) else np.nan
            for query in result.golden.ids
        ]
        np.testing.assert_allclose(result.values(ours), wanted)


@pytest.mark.parametrize(
    "run",
    [
        b"1 Q0 x 1 0.9 run\r\n\r\n1 Q0 a 2 0.5 run",
        b"\xef\xbb\xbf1 Q0 x 1 0.9 run\n1 Q0 a 2 0.5 run\n",
        b"# a comment\n1 Q0 x 1 9e-1 run and junk\n  1 Q0 a 2 .5\n",
        "1\tQ0\tx\t1\t0.9\trun\n1\tQ0\ta\t2\t0.5\trun\n".encode("utf-16"),
    ],
)
def test_a_run_reads_the_same_however_it_was_saved(tmp_path, run):
    assert score(tmp_path, "1 0 a 1\n", run)["mrr"] == 0.5


@pytest.mark.parametrize("line", ["1 Q0 b 2", "1 Q0 b 2 high run", "1 Q0 b 2 nan run"])
def test_a_bad_line_is_named(tmp_path, line):
    with pytest.raises(InputError, match="line 3: expected 'query Q0 passage rank score"):
        score(tmp_path, "1 0 a 1\n", f"1 Q0 a 1 0.9 run\n\n{line}\n")


def test_a_repeated_label_counts_once_and_a_contradicted_one_is_refused(tmp_path):
    run = "1 Q0 a 1 0.9 run\n"
    assert score(tmp_path, "1 0 a 1\n1 0 a 1\n1 0 b 1\n", run)["recall@5"] == 0.5
    with pytest.raises(InputError, match="two different grades"):
        score(tmp_path, "1 0 a 1\n1 0 a 2\n", run)


def test_a_query_missing_from_the_run_is_a_reported_miss(tmp_path):
    result = score(tmp_path, "1 0 a 1\n2 0 b 1\n", "3 Q0 b 1 1 run\n1 Q0 a 1 1 run\n")
    assert result["recall@5"] == 0.5
    assert result.errors == {"2": "missing from the run"}
    assert result.run.unused == ["3"]
