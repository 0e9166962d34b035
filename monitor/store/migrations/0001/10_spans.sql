-- What assembly needs of recent OpenTelemetry spans. Questions and results are only in request_log.
CREATE TABLE spans (
    trace_key UBIGINT NOT NULL,
    span_id UBIGINT NOT NULL,
    -- 0 for a root.
    parent_id UBIGINT NOT NULL,
    parent_is_remote BOOLEAN NOT NULL,
    role UTINYINT NOT NULL,
    start_ns BIGINT NOT NULL,
    end_ns BIGINT NOT NULL,
    query_mark USMALLINT NOT NULL,
    -- JSON: what the span adds to a request, such as an answer or tags.
    facts VARCHAR,
    received_at TIMESTAMPTZ NOT NULL
);
