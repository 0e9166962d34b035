"""Simulated questions on a few subjects, of which the index covers some."""

from datetime import UTC, timedelta
from random import Random

from tests.support.review import WEEK

COVERED = {
    "password": "reset forgotten password login",
    "invoice": "download monthly invoice receipt",
    "calendar": "sync google calendar events",
    "refund": "refund cancelled booking deposit",
    "staff": "invite staff member permissions",
    "export": "export client list spreadsheet",
}
MISSING = {
    "bitcoin": "bitcoin crypto wallet coins",
    "payroll": "payroll wages pension payslip",
    "stock": "stock inventory products shelf",
    "fax": "fax machine paper dial",
}
_FRAMES = ("How do I {}?", "Can I {}", "help with {} please", "{}", "Where is the {}?")


def asked(subject, count, week=WEEK, **fields):
    """Each request's id starts with its subject. Missing subjects all retrieve the same."""
    random, (name, *words) = Random(f"{subject}{week}"), (COVERED | MISSING)[subject].split()
    nearest = subject if subject in COVERED else "password"
    return [
        {
            "request_id": f"{subject}-{week}-{n}",
            "timestamp": week.start(UTC) + timedelta(days=7 * random.random()),
            "query": random.choice(_FRAMES).format(" ".join([name, *random.sample(words, 2)])),
            "retrieved_doc_ids": [f"{nearest}/{rank}" for rank in range(3)],
        }
        | fields
        for n in range(count)
    ]


def healthy(each=30, week=WEEK, **fields):
    return [one for subject in COVERED for one in asked(subject, each, week, **fields)]
