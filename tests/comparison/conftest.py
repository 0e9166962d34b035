from datetime import UTC, timedelta
from random import Random

import pytest

from tests.support.review import DOCS, WEEK


@pytest.fixture
def traffic():
    def simulated(count=1_200, variant=lambda n, day: "ab"[n % 2], fields=None, week=WEEK):
        """A week. `fields` is given each request's variant, its day and a random number."""
        random, records = Random(str(week)), []
        for n in range(count):
            day = 7 * n / count
            value = variant(n, day)
            record = {
                "request_id": f"{week}-{value}-{n}",
                "timestamp": (week.start(UTC) + timedelta(days=day)).isoformat(),
                "query": f"question {n} of {week}",
                "retrieved_doc_ids": DOCS[:2],
                "tags": {"variant": value},
            }
            records.append(record | (fields(value, day, random.random()) if fields else {}))
        return records

    return simulated
