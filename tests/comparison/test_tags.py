from datetime import timedelta

from monitor.comparison.tags import count_values
from monitor.erasure.forgetting import forget
from tests.support.review import NOW
from tests.support.workspace import record, store


def test_the_kept_tags_follow_new_requests_and_erasures(ws):
    def after(*tags):
        store(ws, [record(timestamp=NOW, tags=own) for own in tags], NOW)
        return list(count_values(ws.db, "default", NOW, NOW + timedelta(days=1)).items())

    assert after({"variant": "a"}, {"plan": "x"}) == [("plan", 1), ("variant", 1)]
    assert after({"variant": "a"}, {"variant": "b"}) == after() == [("variant", 2), ("plan", 1)]
    forget(ws, {"tag:plan": ["x"]}, "a test", NOW, confirmed=True)
    assert after() == [("variant", 2)]
