"""A real S3 service on loopback: SeaweedFS."""

import json
import os
import shutil
import socket
import uuid
from pathlib import Path

import pytest

from tests.support.servers import Restartable, free_ports, start_server

ACCESS_KEY, SECRET_KEY = "ragmon-test", "made-up-for-tests"
REGION = "us-east-1"
_SERVICES = ["master", "volume", "filer", "s3"]


class ObjectStore(Restartable):
    """Keeps its data in `folder`. Use it as a context manager."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self._ports = free_ports(
            f"{one}.{port}" for one in _SERVICES for port in ("port", "port.grpc")
        )
        self.url = f"http://127.0.0.1:{self._ports['s3.port']}"
        # With keys and a region, no client asks an instance's metadata address for them.
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self._log = folder / "weed.log"

    def __enter__(self):
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        user = {"name": "ragmon", "credentials": keys, "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """Returns once an object can be written."""
        options = self._ports | {
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 1000,
            "volume.minFreeSpace": 0,
            "s3": "true",
            "s3.config": "s3.json",
            "s3.ip.bind": "127.0.0.1",
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
        }
        command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
        # It would take any AWS_* keys of whoever runs the tests for a user of its own.
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        self._process = start_server(command, self._log, self._write, cwd=self.folder, env=env)

    def stop(self):
        """As in a crash."""
        self._process.kill()
        self._process.wait()
        for service in _SERVICES:
            port = self._ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)

    def files(self):
        """A pyarrow file system, in which a path starts with its bucket."""
        from pyarrow import fs

        return fs.S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region=REGION,
            endpoint_override=self.url,
            allow_bucket_creation=True,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )

    def new_lake_url(self):
        return f"s3://ragmon/lake-{uuid.uuid4().hex[:8]}"

    def _write(self):
        socket.create_connection(("127.0.0.1", self._ports["s3.port"])).close()
        files = self.files()
        files.create_dir("ragmon")
        with files.open_output_stream("ragmon/ready") as out:
            out.write(b"ready" * 1000)


def object_store_is_installed():
    return bool(shutil.which("weed"))


@pytest.fixture(scope="session")
def _running_object_store(tmp_path_factory):
    if not object_store_is_installed():
        pytest.skip("SeaweedFS (weed) is not installed")
    with ObjectStore(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture
def object_store(_running_object_store, monkeypatch):
    """This process, and those that it starts, have its address and no other AWS settings."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in _running_object_store.environment.items():
        monkeypatch.setenv(name, value)
    return _running_object_store
