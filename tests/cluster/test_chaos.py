import pytest

from tests.support.chaos import Findings, run_chaos


@pytest.mark.timeout(1500)
def test_replicas_go_through_every_fault_and_do_all_their_work_once(
    broker, postgres, object_store, tmp_path
):
    outcome = run_chaos(broker, postgres, object_store, tmp_path, kills=3)
    assert outcome.findings == Findings()
