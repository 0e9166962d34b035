from tests.support.kafka import Broker


def test_reading_follows_a_new_leader_while_another_partition_has_none(source, tmp_path):
    """In a cluster of its own, so that no other test's topic lands on the node that stops."""
    with Broker(tmp_path / "first") as first, Broker(tmp_path / "second", joining=first) as second:
        source.broker, source.topic = first, first.create_topic(replicas={0: [2, 1]})
        unreplicated = first.create_topic(replicas={0: [1], 1: [2]})
        servers = [second.servers, first.servers]
        with source.configure(bootstrap_servers=servers, otlp_topic=unreplicated):
            source.send(range(10), acks="all")
            source.expect(range(10))
            second.stop()
            source.send(range(10, 20), acks="all")
            source.expect(range(20))
            offline = f"Kafka has no leader for partitions [1] of {unreplicated}"
            source.wait_for_status(lambda s: (s.problem, s.lag) == (offline, {source.topic: 0}))
    assert source.gaps() == []
