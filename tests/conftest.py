import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Set before NumPy loads. The workers fill the cores already.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A test with one of these takes seconds, much of it waiting.
SLOW_FIXTURES = {"broker", "browser", "start_daemon", "start_prometheus"}
SLOW_PLACES = (
    "tests/test_wheel.py",
    "tests/deploy",
    "tests/end_to_end",
    "tests/demo",
    "tests/drift",
)

# They need PyTorch: see `make test-models`.
collect_ignore = ["models"]

# Statistics, parsing and signing in, which no engine takes part in.
ABOVE_THE_STORE = (
    *("tests/demo", "tests/ingest/test_records", "tests/otlp/test_conventions"),
    *(f"tests/kafka/test_{name}" for name in ("connecting", "schemas", "sign_in")),
    *(f"tests/drift/test_{name}" for name in ("faults", "no_false", "overlapping", "reindexing")),
    "tests/drift/test_replay",
)

pytest.register_assert_rewrite("tests.support")
pytest_plugins = [
    f"tests.support.{path.stem}"
    for path in sorted(Path(__file__).with_name("support").glob("[a-z]*.py"))
]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--engine", choices=["embedded", "shared"], default="embedded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Two for each core, as many tests wait on a daemon. Each may start a broker and a browser."""
    return min(2 * os.cpu_count(), 8)


def _runs_on_both_engines(item):
    fixtures = set(item.fixturenames)
    return "ws" in fixtures and not (
        item.get_closest_marker("embedded_only")
        or "browser" in fixtures
        or item.nodeid.startswith(ABOVE_THE_STORE)
    )


def pytest_collection_modifyitems(config, items):
    """Slow files go first, so that the workers finish together."""
    if config.getoption("engine") == "shared":
        items[:] = filter(_runs_on_both_engines, items)
    slow = {item.path for item in items if SLOW_FIXTURES & set(item.fixturenames)}
    items.sort(key=lambda item: (not item.nodeid.startswith(SLOW_PLACES), item.path not in slow))
    # As in a command: collecting garbage often, among all that is imported, only costs time.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test may touch the data or settings of whoever runs it."""
    for name in list(os.environ):
        if name.startswith("RAGMON_") and not name.startswith("RAGMON_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("RAGMON_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("RAGMON_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("RAGMON_TEST_DATA does not name the folder of public collections")
    return Path(folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips_in_ci((yield))


def _no_skips_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped, which is a failure in CI: {report.longrepr}"
    return report
