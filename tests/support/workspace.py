"""A real store on disk, and ways to fill it."""

import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from monitor import shared_settings
from monitor.config.settings import Settings
from monitor.config.shared import shared_values
from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.store.traffic.append import append
from monitor.workspace import Workspace, open_workspace


@pytest.fixture
def data_dir(tmp_path):
    return tmp_path / "data"


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Copying a store is quicker than creating one."""
    folder = tmp_path_factory.mktemp("empty") / "data"
    with open_workspace(Settings(data_dir=folder)):
        return folder


@pytest.fixture
def ws(request, tmp_path):
    """In a folder of its own: while it is open, no command or daemon could use that folder."""
    folder, store = tmp_path / "workspace", {}
    if request.config.getoption("engine") == "shared":
        store = request.getfixturevalue("shared_store")
    else:
        shutil.copytree(request.getfixturevalue("empty_store"), folder)
    with open_workspace(Settings(data_dir=folder, store=store)) as opened:
        yield opened


def configured(ws, **sections):
    """The same store under other settings, such as `review={"sample_size": 5}`."""
    where = ws.settings.store.model_dump(include={"postgres_url", "lake_url"}, exclude_none=True)
    sections["store"] = where | sections.get("store", {})
    return Workspace(Settings(data_dir=ws.settings.data_dir, **sections), ws.db)


def changed(ws, **sections):
    """As `configured`, and with the change recorded, as a command records it."""
    ws = configured(ws, **sections)
    shared_settings.record(ws, shared_values(ws.settings, given_only=True), datetime.now(UTC))
    return replace(ws, settings=shared_settings.without_daemon(ws))


def record(**fields):
    return {"query": "reset my password", "retrieved_doc_ids": ["a", "b"]} | fields


def encoded(item):
    return item if isinstance(item, bytes) else json.dumps(item, default=str).encode()


def store(ws, records, now=None):
    """Sends dicts, or raw bytes, through the product's ingest path."""
    payloads = Payloads("http", [encoded(item) for item in records], lambda n: f"record {n + 1}")
    batch = build_batch(payloads, RecordParser(ws.settings), now or datetime.now(UTC))
    return append(ws.db, batch).counts


def write_records(path, records):
    path.write_bytes(b"".join(encoded(item) + b"\n" for item in records))
    return path
