CREATE TABLE disk_usage (
    measured_at TIMESTAMPTZ NOT NULL,
    store_bytes BIGINT NOT NULL,
    free_bytes BIGINT NOT NULL
);
