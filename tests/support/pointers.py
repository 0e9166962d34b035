"""Counting gaps takes a process of its own, too much for each of the suite's many verdicts."""

import pytest


@pytest.fixture
def with_counts():
    """Lets weekly messages count gaps and documents, as they do for users."""


@pytest.fixture(autouse=True)
def _without_counts(request, monkeypatch):
    if "with_counts" not in request.fixturenames:
        monkeypatch.setattr("monitor.review.pointers.COUNTS", {})
