import json
from datetime import UTC, datetime

import pytest

from monitor.review.importing import import_labels
from monitor.review.sampling import draw_sample
from monitor.weeks import Week


@pytest.fixture
def label():
    """Samples a week, and has a simulated reviewer give each request id its relevant ids."""

    def send(ws, week, labels):
        now = datetime.now(UTC)
        draw_sample(ws, "default", Week.parse(week), now)
        rows = [
            {"request_id": request, "unanswerable": "yes"}
            if relevant is None
            else {"request_id": request, "relevant_doc_ids": relevant}
            for request, relevant in labels.items()
        ]
        import_labels(ws, json.dumps(rows).encode(), "labels.json", now)

    return send
