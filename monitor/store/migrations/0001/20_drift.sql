-- How far drift detection has read: the last seq of request_log and of late_feedback.
CREATE TABLE drift_marks (requests BIGINT NOT NULL, feedback BIGINT NOT NULL, rejects JSON);
INSERT INTO drift_marks VALUES (0, 0, NULL);

CREATE TABLE drift_progress (
    pipeline VARCHAR NOT NULL,
    analysed_through TIMESTAMPTZ,
    -- Its newest requests arrived as they were made, and not from a backfill.
    live BOOLEAN NOT NULL,
    silent_through TIMESTAMPTZ,
    -- It has records that no run has seen, and its findings may be wrong from `stale_from` on.
    unread BOOLEAN NOT NULL,
    stale_from TIMESTAMPTZ,
    rewound_at TIMESTAMPTZ
);

-- The detector after one of its epochs, whose last request was (through_time, through_seq).
CREATE TABLE drift_checkpoints (
    pipeline VARCHAR NOT NULL,
    through_time BIGINT NOT NULL,
    through_seq BIGINT NOT NULL,
    format VARCHAR NOT NULL,
    state BLOB NOT NULL
);

CREATE TABLE drift_findings (
    pipeline VARCHAR,
    source VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    finding JSON NOT NULL
);

-- Traffic after `since` is the new normal for this family of signals.
CREATE TABLE drift_acceptances (
    pipeline VARCHAR,
    family VARCHAR NOT NULL,
    since TIMESTAMPTZ NOT NULL
);

CREATE SEQUENCE incident_ids;
CREATE TABLE incidents (
    id BIGINT NOT NULL,
    pipeline VARCHAR,
    signal VARCHAR NOT NULL,
    family VARCHAR NOT NULL,
    severity VARCHAR NOT NULL,
    segment VARCHAR,
    began_at TIMESTAMPTZ NOT NULL,
    detected_at TIMESTAMPTZ NOT NULL,
    ended_at TIMESTAMPTZ,
    title VARCHAR NOT NULL,
    summary VARCHAR NOT NULL,
    details JSON NOT NULL,
    acknowledged_at TIMESTAMPTZ,
    acknowledged_by VARCHAR,
    silenced_until TIMESTAMPTZ,
    silenced_by VARCHAR,
    accepted_at TIMESTAMPTZ,
    accepted_by VARCHAR
);
