"""Runs that release 0.1.0 read are still read."""

import pytest

from monitor.evaluate import Case, evaluate
from tests.support.workspace import write_records


@pytest.mark.parametrize("name", ["ranked_doc_ids", "ranked_ids", "predictions", "ranking"])
def test_a_run_may_have_its_results_under(name, tmp_path):
    run = write_records(tmp_path / "run.jsonl", [{"id": "1", name: ["x", "d1"]}])
    assert evaluate([Case("1", "Hours?", ["d1"])], run)["mrr"] == 0.5
