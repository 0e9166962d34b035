from tests.support.kills import KillTally, kill_during_kafka_ingest


def test_twenty_kills_during_kafka_ingest_leave_every_record_stored_once(broker, data_dir):
    tally = kill_during_kafka_ingest(broker, data_dir, kills=20)
    assert tally.sent >= 4000
    assert tally == KillTally(tally.sent, lost=0, doubled=0, miscounted=0)
