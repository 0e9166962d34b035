import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime

import httpx
import pytest

from monitor.alerts.channel import DeliveryFailed
from monitor.alerts.channels import configured as channels
from monitor.alerts.message import Message
from monitor.alerts.outbox import deliver, repeat_to_alertmanager, send_test
from monitor.alerts.transitions import announce, fire, resolve
from monitor.store.state.outbox import backlog
from tests.support.daemon import eventually
from tests.support.prometheus import free_port, program
from tests.support.workspace import configured

DROP = Message("Recall dropped", ["0.55 against 0.74"], [("Report", "/reports/2026-W50")])


class Alertmanager:
    def __init__(self, folder):
        self._folder = folder
        self._address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}"

    @contextmanager
    def running(self):
        config = self._folder / "alertmanager.yml"
        config.write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
        command = [
            program("prometheus-alertmanager"),
            f"--config.file={config}",
            f"--storage.path={self._folder}",
            f"--web.listen-address={self._address}",
            "--cluster.listen-address=",
        ]
        with subprocess.Popen(command) as process:
            try:
                eventually(self._is_ready)
                yield
            finally:
                process.kill()

    def active(self):
        return httpx.get(f"{self.url}/api/v2/alerts").json()

    def _is_ready(self):
        try:
            return httpx.get(f"{self.url}/-/ready").is_success
        except httpx.TransportError:
            return False


@pytest.fixture
def alertmanager(tmp_path):
    return Alertmanager(tmp_path)


@pytest.fixture
def routed(ws, alertmanager):
    return configured(ws, alertmanager={"url": alertmanager.url})


def now():
    return datetime.now(UTC)


def test_alertmanager_follows_an_alert_from_notice_to_resolved(routed, alertmanager):
    with alertmanager.running():
        announce(routed, "sample/docs", Message("Queue ready"), pipeline="docs", now=now())
        for severity, label in [("notice", "info"), ("alert", "critical")]:
            fire(routed, "recall/docs", DROP, pipeline="docs", severity=severity, now=now())
            deliver(routed, now())
            [alert] = alertmanager.active()
            assert alert["labels"] == {
                "alertname": "RagmonRecall",
                "key": "recall/docs",
                "pipeline": "docs",
                "severity": label,
            }
        assert alert["annotations"]["summary"] == "Recall dropped"
        assert alert["generatorURL"] == f"{routed.settings.http.base_url}/reports/2026-W50"

        resolve(routed, "recall/docs", Message("Recovered"), now=now())
        deliver(routed, now())
        repeat_to_alertmanager(routed, now())
        assert alertmanager.active() == []
    assert backlog(routed.db)[0].waiting == 0


def test_an_alertmanager_that_restarts_is_told_again_what_is_firing(routed, alertmanager):
    with alertmanager.running():
        fire(routed, "recall/docs", DROP, pipeline=None, severity="alert", now=now())
        deliver(routed, now())
    with alertmanager.running():
        assert alertmanager.active() == []
        repeat_to_alertmanager(routed, now())
        assert [alert["labels"]["key"] for alert in alertmanager.active()] == ["recall/docs"]


def test_a_check_finds_a_wrong_url_and_a_test_leaves_nothing_open(routed, alertmanager):
    [right] = channels(routed.settings)
    [wrong] = channels(configured(routed, alertmanager={"url": f"{alertmanager.url}/x"}).settings)
    with alertmanager.running():
        assert right.check() == "the API at 127.0.0.1 answers"
        send_test(right, now())
        assert alertmanager.active() == []
        with pytest.raises(DeliveryFailed, match=r"HTTP 404; check alertmanager\.url"):
            wrong.check()
