"""A real Prometheus on loopback, scraping the daemon or its replicas."""

import shutil
import time

import pytest
import yaml

from tests.support.daemon import eventually, local_client
from tests.support.servers import free_port, start_server


def program(name):
    """Where it is installed. Without it the test is skipped, which is a failure in CI."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def ready_probe(http):
    """For Prometheus or Alertmanager."""
    return lambda: http.get("/-/ready").raise_for_status()


class Prometheus:
    """Scrapes `port`, or several, as the job `ragmon`. `config` is added to its configuration."""

    def __init__(self, folder, port, **config):
        folder.mkdir()
        targets = [f"127.0.0.1:{one}" for one in (port if isinstance(port, list) else [port])]
        scrape = {"job_name": "ragmon", "static_configs": [{"targets": targets}]}
        timing = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        (folder / "prometheus.yml").write_text(
            yaml.safe_dump({"global": timing, "scrape_configs": [scrape], **config})
        )
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self.http = local_client(self.url)
        command = [
            program("prometheus"),
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={address}",
        ]
        self._process = start_server(command, folder / "log", ready_probe(self.http))

    def api(self, path, **params):
        reply = self.http.get(f"/api/v1/{path}", params=params).json()
        assert reply["status"] == "success", (params, reply)
        return reply["data"]

    def query(self, expression):
        """Each series of the result as (labels, value)."""
        found = self.api("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def value(self, expression):
        """Waits until the expression has a result, which must be one series."""
        [(_, value)] = eventually(lambda: self.query(expression), what=expression)
        return value

    def over_time(self, expression, seconds=60):
        """Every value of every series in the last `seconds`, as a graph would ask for them."""
        end = time.time()
        found = self.api("query_range", query=expression, start=end - seconds, end=end, step=1)
        return [float(value) for series in found["result"] for _, value in series["values"]]

    def stop(self):
        self._process.kill()
        self._process.wait()
        self.http.close()


@pytest.fixture
def start_prometheus(tmp_path):
    """`start_prometheus(daemon.port)`. The first scrape comes some five seconds later."""
    started = []

    def start(port, **config):
        started.append(Prometheus(tmp_path / f"prometheus-{len(started)}", port, **config))
        return started[-1]

    yield start
    for prometheus in started:
        prometheus.stop()
