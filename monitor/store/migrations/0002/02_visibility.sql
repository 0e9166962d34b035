-- What each pipeline's latest requests hold, counted when it had `requests` of them.
CREATE TABLE pipeline_contents (
    pipeline VARCHAR NOT NULL,
    requests BIGINT NOT NULL,
    sampled INTEGER NOT NULL,
    unknown INTEGER NOT NULL,
    with_scores INTEGER NOT NULL,
    with_texts INTEGER NOT NULL,
    with_sources INTEGER NOT NULL,
    with_query INTEGER NOT NULL,
    ids_churn BOOLEAN NOT NULL,
    counted_at TIMESTAMPTZ NOT NULL
);
