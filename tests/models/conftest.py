"""`make test-models` stops at this file, since its venv lacks what the other tests import."""

from tests.conftest import (  # noqa: F401
    _own_environment,
    public_data,
    pytest_runtest_makereport,
)

pytest_plugins = ["tests.support.commands", "tests.support.daemon", "tests.support.workspace"]
