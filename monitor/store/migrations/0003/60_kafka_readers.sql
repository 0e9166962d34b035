-- What each replica of a shared store last knew of Kafka, for the others and for commands.
CREATE TABLE kafka_readers (
    reader BIGINT NOT NULL,
    reported_at TIMESTAMPTZ NOT NULL,
    problem VARCHAR,
    lag MAP(VARCHAR, BIGINT) NOT NULL,
    stored_through TIMESTAMPTZ
);
