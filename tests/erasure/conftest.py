from datetime import timedelta

import pytest

from monitor.erasure.forgetting import forget
from tests.support.review import NOW

LATER = NOW + timedelta(days=1)


@pytest.fixture
def erase():
    """`erase(ws, user="alice")`, a day after `NOW`."""

    def run(ws, confirmed=True, now=LATER, **subject):
        values = {name: [one] if isinstance(one, str) else one for name, one in subject.items()}
        return forget(ws, values, "a test", now, confirmed=confirmed)

    return run
