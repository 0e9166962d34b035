import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from monitor.alerts.channel import DeliveryFailed
from monitor.alerts.channels import configured as channels
from monitor.alerts.message import Message
from monitor.alerts.outbox import deliver, repeat_to_alertmanager, send_test
from monitor.alerts.transitions import announce, fire, resolve
from monitor.config.loading import load_settings
from monitor.store.state.outbox import backlog
from tests.support.daemon import eventually, local_client
from tests.support.prometheus import program, ready_probe
from tests.support.servers import free_port, start_server
from tests.support.slack import SlackStandIn
from tests.support.workspace import configured

DROP = Message("Recall dropped", ["0.55 against 0.74"], [("Report", "/reports/2026-W50")])


class Pager(SlackStandIn):
    """A receiver of Alertmanager's notifications."""

    def answer(self, path, headers, body):
        self.messages.append(json.loads(body)["status"])
        return 200, "", {}


class Balancer(SlackStandIn):
    """One address that passes each post to the next of its replicas."""

    replicas = ()

    def answer(self, path, headers, body):
        self.attempts += 1
        replica = self.replicas[self.attempts % len(self.replicas)]
        return replica.http.post(path, json=json.loads(body)).status_code, "", {}


class Alertmanager:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._address = f"127.0.0.1:{free_port()}"
        self._gossip = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}"
        self.http = local_client(self.url)

    @contextmanager
    def running(self, pager=None, peer=None, **route):
        config = self._folder / "alertmanager.yml"
        receiver = {"name": "on-call", "webhook_configs": [{"url": pager.url}] if pager else []}
        config.write_text(
            json.dumps({"route": {"receiver": "on-call", **route}, "receivers": [receiver]})
        )
        cluster = [f"--cluster.peer={peer._gossip}", "--cluster.settle-timeout=0s"] if peer else []
        command = [
            program("prometheus-alertmanager"),
            f"--config.file={config}",
            f"--storage.path={self._folder}",
            f"--web.listen-address={self._address}",
            f"--cluster.listen-address={self._gossip if peer else ''}",
            *cluster,
        ]
        with start_server(command, self._folder / "log", ready_probe(self.http)) as process:
            try:
                yield
            finally:
                process.kill()

    def active(self):
        return self.http.get("/api/v2/alerts").json()


@pytest.fixture
def alertmanager(tmp_path):
    return Alertmanager(tmp_path)


@pytest.fixture
def routed(ws, alertmanager):
    return configured(ws, alertmanager={"url": alertmanager.url})


@pytest.fixture
def pager():
    with Pager() as running:
        yield running


@pytest.fixture
def pair(tmp_path, pager):
    one, other = Alertmanager(tmp_path / "one"), Alertmanager(tmp_path / "other")
    route = {"group_wait": "0s", "group_interval": "1s"}
    with one.running(pager, other, **route), other.running(pager, one, **route):
        eventually(lambda: len(one.http.get("/api/v2/status").json()["cluster"]["peers"]) == 2)
        yield one, other


def open_alert(ws, at):
    fire(ws, "recall/docs", DROP, pipeline="docs", severity="alert", now=at)
    deliver(ws, at)


def close_alert(ws, at):
    resolve(ws, "recall/docs", Message("Recovered"), now=at)
    deliver(ws, at)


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


def test_a_check_finds_a_wrong_url(routed, alertmanager):
    [right] = channels(routed.settings)
    [wrong] = channels(configured(routed, alertmanager={"url": f"{alertmanager.url}/x"}).settings)
    with alertmanager.running():
        assert right.check() == "the API at 127.0.0.1 answers"
        with pytest.raises(DeliveryFailed, match=r"HTTP 404; check alertmanager\.url"):
            wrong.check()


def test_a_test_alert_reaches_the_receiver_and_ends_by_itself(routed, alertmanager, pager):
    [channel] = channels(routed.settings)
    with alertmanager.running(pager, group_wait="5m"):
        assert "for the receiver on-call" in send_test(channel, now())
        assert eventually(lambda: pager.messages) == ["firing"]
        [alert] = alertmanager.active()
        assert datetime.fromisoformat(alert["endsAt"]) <= now() + timedelta(minutes=10)

        silence = {"createdBy": "test", "comment": "test", "startsAt": now().isoformat()}
        silence |= {"endsAt": alert["endsAt"]}
        silence |= {"matchers": [{"name": "severity", "value": "info", "isRegex": False}]}
        alertmanager.http.post("/api/v2/silences", json=silence).raise_for_status()
        with pytest.raises(DeliveryFailed, match="a silence or an inhibition holds it back"):
            send_test(channel, now())


def test_a_resolve_works_whichever_clock_is_ahead(routed, alertmanager):
    with alertmanager.running():
        for seconds in (-20, 2, 20):
            open_alert(routed, now() + timedelta(seconds=seconds, minutes=-1))
            assert len(alertmanager.active()) == 1
            close_alert(routed, now() + timedelta(seconds=seconds))
            assert alertmanager.active() == []
        # Open for a moment only, so that it has yet to begin by Alertmanager's clock.
        open_alert(routed, now() + timedelta(seconds=1))
        close_alert(routed, now() + timedelta(seconds=2))
        eventually(lambda: alertmanager.active() == [])


def test_each_replica_is_told_even_while_another_is_down(ws, pair, pager):
    down = f"http://127.0.0.1:{free_port()}"
    ws = configured(ws, alertmanager={"url": [down, *(replica.url for replica in pair)]})
    open_alert(ws, now())
    assert [len(replica.active()) for replica in pair] == [1, 1]
    eventually(lambda: pager.messages)
    close_alert(ws, now())
    assert [replica.active() for replica in pair] == [[], []]
    assert eventually(lambda: pager.messages[1:]) and pager.messages == ["firing", "resolved"]
    assert [left.waiting for left in backlog(ws.db)] == [2, 0, 0]


def test_repeats_resolve_an_alert_on_both_replicas_behind_one_address(ws, pair):
    with Balancer() as balancer:
        balancer.replicas = pair
        ws = configured(ws, alertmanager={"url": balancer.url})
        open_alert(ws, now())
        repeat_to_alertmanager(ws, now())
        close_alert(ws, now())
        assert sorted(len(replica.active()) for replica in pair) == [0, 1]
        repeat_to_alertmanager(ws, now())
        assert [replica.active() for replica in pair] == [[], []]

        open_alert(ws, now())
        repeat_to_alertmanager(ws, now())
        repeat_to_alertmanager(ws, now())
        assert [len(replica.active()) for replica in pair] == [1, 1]


def test_a_resolve_is_repeated_sixty_times_however_late_and_then_no_more(ws, slack):
    slack.failure = (200, "", {})
    ws = configured(ws, alertmanager={"url": slack.url})
    open_alert(ws, now() - timedelta(days=2))
    close_alert(ws, now() - timedelta(days=1))
    replicas, slack.attempts = channels(ws.settings), 0
    for _ in range(65):
        repeat_to_alertmanager(ws, now(), replicas)
    assert slack.attempts == 60


@pytest.mark.parametrize(
    ("given", "urls"),
    [
        ("http://u:a,b@one:9093\n", ["http://u:a,b@one:9093/"]),
        ("http://one, https://two", ["http://one/", "https://two/"]),
        ('["http://one", "https://two"]', ["http://one/", "https://two/"]),
        (" ", []),
    ],
)
def test_the_variable_holds_one_url_or_several(monkeypatch, given, urls):
    monkeypatch.setenv("RAGMON_ALERTMANAGER__URL", given)
    assert [url.get_secret_value() for url in load_settings().alertmanager.url] == urls
