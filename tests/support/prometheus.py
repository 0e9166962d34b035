"""A real Prometheus on loopback, scraping the daemon or its replicas."""

import shutil
import socket
import subprocess
import time

import httpx
import pytest
import yaml

from tests.support.daemon import eventually, local_client


def program(name):
    """Where it is installed. Without it the test is skipped, which is a failure in CI."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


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
        self._log_path = folder / "log"
        with self._log_path.open("w") as log:
            self._process = subprocess.Popen(
                [
                    program("prometheus"),
                    f"--config.file={folder / 'prometheus.yml'}",
                    f"--storage.tsdb.path={folder / 'data'}",
                    f"--web.listen-address={address}",
                ],
                stdout=log,
                stderr=log,
            )
        self.http = local_client(self.url)
        try:
            eventually(self._is_ready, what="Prometheus to start")
        except BaseException:
            self.stop()
            raise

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

    def _is_ready(self):
        assert self._process.poll() is None, self._log_path.read_text()
        try:
            return self.http.get("/-/ready").is_success
        except httpx.TransportError:
            return False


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
