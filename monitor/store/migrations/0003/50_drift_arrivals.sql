-- New or newly rated requests that whoever analyses their pipeline has yet to take in.
CREATE TABLE drift_arrivals (
    pipeline VARCHAR NOT NULL,
    earliest TIMESTAMPTZ NOT NULL,
    newest TIMESTAMPTZ,
    -- When the newest came.
    received_at TIMESTAMPTZ
);
