-- The next offset to read. It is written in the same transaction as the records before it.
CREATE TABLE kafka_positions (
    topic VARCHAR NOT NULL,
    partition INTEGER NOT NULL,
    topic_id VARCHAR,
    next_offset BIGINT NOT NULL,
    leader_epoch INTEGER NOT NULL,
    PRIMARY KEY (topic, partition)
);

CREATE TABLE kafka_gaps (
    noticed_at TIMESTAMPTZ NOT NULL,
    topic VARCHAR NOT NULL,
    partition INTEGER NOT NULL,
    reason VARCHAR NOT NULL,
    expected_offset BIGINT NOT NULL,
    resumed_offset BIGINT NOT NULL,
    lost BIGINT
);
