-- Every change of an alert's state, and every announcement.
CREATE TABLE alert_events (
    id BIGINT NOT NULL,
    key VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    pipeline VARCHAR,
    severity VARCHAR NOT NULL,
    escalated BOOLEAN NOT NULL,
    since TIMESTAMPTZ NOT NULL,
    happened_at TIMESTAMPTZ NOT NULL,
    message VARCHAR NOT NULL,
    -- True once a daemon has put it in the outbox of each of its channels.
    queued BOOLEAN NOT NULL DEFAULT false
);

CREATE TABLE firing_alerts (
    key VARCHAR NOT NULL,
    pipeline VARCHAR,
    severity VARCHAR NOT NULL,
    since TIMESTAMPTZ NOT NULL,
    message VARCHAR NOT NULL
);

-- The channels that the daemon had when it last ran.
CREATE TABLE alert_channels (name VARCHAR NOT NULL);

-- A row leaves only after its channel has taken the event.
CREATE TABLE outbox (
    channel VARCHAR NOT NULL,
    event_id BIGINT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    failed_at TIMESTAMPTZ,
    retry_at TIMESTAMPTZ,
    refused BOOLEAN NOT NULL DEFAULT false,
    last_error VARCHAR
);
