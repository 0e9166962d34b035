import pytest

from monitor.store.migrate import latest_version
from tests.support import crashes
from tests.support.kills import KillTally


@pytest.mark.parametrize("otlp", [False, True], ids=["logs", "traces"])
def test_kills_during_http_ingest_lose_nothing_acknowledged_and_double_nothing(data_dir, otlp):
    tally = crashes.kill_during_http_ingest(data_dir, kills=3, otlp=otlp)
    assert tally.sent > 500
    assert tally == KillTally(tally.sent, lost=0, doubled=0, miscounted=0)


def test_kills_during_delivery_may_repeat_an_alert_and_never_lose_one(data_dir, slack):
    received = crashes.kill_during_alert_delivery(data_dir, slack, kills=3)
    assert min(received.values()) == 1
    assert sum(received.values()) <= len(received) + 3


def test_a_killed_label_import_leaves_the_whole_sheet_or_none_of_it(data_dir):
    assert set(crashes.kill_during_label_import(data_dir, kills=5)) <= {0, crashes.QUEUE_SIZE}


def test_a_store_whose_migration_was_killed_opens(tmp_path):
    assert crashes.kill_during_migration(tmp_path, kills=6) == {latest_version(): 6}
