import pickle

import pytest

from monitor.child_process import QUERY_WORKER, start_worker

WORKERS = [QUERY_WORKER, "monitor.drift.scan_workers", "monitor.insights.gaps.worker"]


@pytest.mark.parametrize("module", WORKERS)
def test_a_worker_ends_quietly_when_its_work_is_cut_off(module, capfd):
    with start_worker(module) as worker:
        reply = worker.communicate(pickle.dumps(bytes(1000))[:500], timeout=60)[0]
    assert (worker.returncode, reply, capfd.readouterr().err) == (0, b"", "")
