import json
import re
import runpy
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import isfinite
from pathlib import Path

import pytest
import yaml
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from monitor.demo.corpus import load_corpus
from monitor.demo.retriever import Retriever
from monitor.demo.traffic import PIPELINE
from tests.support.daemon import environment, eventually
from tests.support.prometheus import program

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = DEPLOY / "prometheus/rules.yml"
ALERTS = [
    rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"] if "alert" in rule
]
DASHBOARDS = {
    path.name: json.loads(path.read_text()) for path in (DEPLOY / "grafana/dashboards").iterdir()
}
# A cluster has these, in tests/cluster/test_replica_daemons.py.
OF_REPLICAS = re.compile(r"ragmon_(replica|leader|lake)")
SIMULATE = [sys.executable, DEPLOY / "compose/simulate.py"]


@pytest.fixture
def retriever_url():
    """The demo's retriever as a service, for the golden set to be replayed against."""
    retriever = Retriever(load_corpus().articles)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            ids = [article.id for article in retriever.search(asked["query"]).reranked]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"retrieved_doc_ids": ids}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def stack(
    ragmon,
    data_dir,
    broker,
    slack,
    judge,
    retriever_url,
    start_daemon,
    start_prometheus,
    monkeypatch,
):
    """What Compose runs, less Grafana, with a golden set and a judge as well."""
    kafka = {"kafka__bootstrap_servers": broker.servers, "kafka__topic": broker.create_topic()}
    env = environment(data_dir, **kafka)
    subprocess.run([*SIMULATE, "history"], env=env, check=True)
    assert ragmon("baseline", "set", "--target", "0.85", "--reason", "Agreed").status == 0
    assert ragmon("mark", "Deployed").status == 0
    judge.configure(monkeypatch)
    # Its fixed count of tokens would say that it had read only part of the demo's long prompts.
    judge.reshape = lambda reply, request: reply.update(usage=None)
    daemon = start_daemon(
        **kafka,
        http__require_tokens=True,
        slack__webhook_url=slack.webhook_url,
        golden__endpoint=retriever_url,
        backup__dir=data_dir.with_name("backups"),
    )
    with subprocess.Popen([*SIMULATE, "traffic"], env=env) as traffic:
        try:
            yield start_prometheus(daemon.port, rule_files=[str(RULES)])
        finally:
            traffic.terminate()
    assert traffic.returncode == 0


def dashboard_queries(of_replicas=False):
    """Those of the row for replicas, or all the others."""
    for board in DASHBOARDS.values():
        targets = [target for panel in board["panels"] for target in panel.get("targets", [])]
        for target in targets + board["annotations"].get("list", []):
            if bool(OF_REPLICAS.search(target["expr"])) == of_replicas:
                yield (
                    target["expr"].replace("$pipeline", PIPELINE).replace("$__rate_interval", "1m")
                )


def test_every_panel_has_data_and_every_rule_has_its_metrics(stack):
    in_rules = {name for rule in ALERTS for name in re.findall(r"ragmon[\w:]+", rule["expr"])}
    waiting = {*dashboard_queries(), *(name for name in in_rules if not OF_REPLICAS.match(name))}
    assert len(waiting) > 50

    def all_answered():
        waiting.difference_update([q for q in waiting if any(map(isfinite, stack.over_time(q)))])
        return not waiting

    eventually(all_answered, seconds=240, what=waiting)
    assert stack.api("label/pipeline/values", **{"match[]": "ragmon_requests_total"}) == [PIPELINE]
    [group] = stack.api("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}


def test_the_dashboards_are_what_the_sdk_builds_and_reads_back():
    assert runpy.run_path(DEPLOY / "grafana/build.py")["dashboards"]() == DASHBOARDS
    register_default_plugins()
    for board in DASHBOARDS.values():
        read = Dashboard.from_json(board)
        assert [variable.name for variable in read.templating.list_val] == [
            "datasource",
            "pipeline",
        ]
        panels = [panel for panel in read.panels if panel.type_val != "row"]
        assert {panel.datasource.uid for panel in panels} == {"${datasource}"}
        assert all(panel.targets and panel.description for panel in panels)


@pytest.mark.parametrize(
    "arguments", [("check", "config", "prometheus.yml"), ("test", "rules", "rules_test.yml")]
)
def test_promtool_passes(arguments):
    subprocess.run([program("promtool"), *arguments], cwd=RULES.parent, check=True)


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_each_alert_has_a_runbook_entry_and_is_tested_silent_and_firing(rule):
    page, anchor = rule["annotations"]["runbook"].split("#")
    assert anchor == rule["alert"].lower()
    assert f"\n## {rule['alert']}\n" in (DEPLOY.parent / page).read_text()
    tests = yaml.safe_load(RULES.with_name("rules_test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    assert {"exp_alerts" in c for c in cases if c["alertname"] == rule["alert"]} == {True, False}
