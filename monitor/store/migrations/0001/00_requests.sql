CREATE TABLE schema_version (version INTEGER NOT NULL, applied_at TIMESTAMPTZ NOT NULL);

-- No key or index: DuckDB holds indexes in memory, and this table grows without bound.
CREATE TABLE request_log (
    seq BIGINT NOT NULL,
    request_id VARCHAR NOT NULL,
    timestamp TIMESTAMPTZ NOT NULL,
    query VARCHAR NOT NULL,
    answer VARCHAR USING COMPRESSION zstd,
    retrieved_doc_ids VARCHAR[] NOT NULL,
    retrieval_scores DOUBLE[],
    text_hashes UBIGINT[],
    reranked_doc_ids VARCHAR[],
    retrieval_latency_ms DOUBLE,
    generation_latency_ms DOUBLE,
    total_latency_ms DOUBLE,
    embedding_model VARCHAR,
    llm_model VARCHAR,
    pipeline VARCHAR NOT NULL,
    tags MAP(VARCHAR, VARCHAR),
    feedback VARCHAR,
    extra JSON,
    top_score DOUBLE,
    received_at TIMESTAMPTZ NOT NULL,
    -- These two find resent records without reading text. Place is kept only without a timestamp.
    id_hash UBIGINT NOT NULL,
    place UBIGINT
);

CREATE TABLE late_feedback (
    seq BIGINT NOT NULL,
    request_id VARCHAR NOT NULL,
    pipeline VARCHAR,
    feedback VARCHAR NOT NULL,
    received_at TIMESTAMPTZ NOT NULL,
    place UBIGINT
);

-- Late feedback that names a pipeline wins over feedback that names none.
CREATE VIEW requests AS
SELECT r.* EXCLUDE (id_hash, place)
    REPLACE (coalesce(named.feedback, unnamed.feedback, r.feedback) AS feedback)
FROM request_log r
LEFT JOIN (
    SELECT request_id, pipeline, arg_max(feedback, seq) AS feedback
    FROM late_feedback WHERE pipeline IS NOT NULL GROUP BY request_id, pipeline
) named ON named.request_id = r.request_id AND named.pipeline = r.pipeline
LEFT JOIN (
    SELECT request_id, arg_max(feedback, seq) AS feedback
    FROM late_feedback WHERE pipeline IS NULL GROUP BY request_id
) unnamed ON unnamed.request_id = r.request_id;

CREATE TABLE rejects (
    id UUID NOT NULL DEFAULT uuidv7(),
    received_at TIMESTAMPTZ NOT NULL,
    source VARCHAR NOT NULL,
    origin VARCHAR NOT NULL,
    reason VARCHAR NOT NULL,
    payload BLOB,
    -- What a replay needs to give the record the id and time that it would have had.
    place UBIGINT,
    source_time TIMESTAMPTZ
);

-- Counts that stay when rejects are replayed or expire.
CREATE TABLE reject_totals (source VARCHAR NOT NULL, records BIGINT NOT NULL);

CREATE TABLE passage_texts (
    text_hash UBIGINT NOT NULL,
    text VARCHAR NOT NULL
);

-- The newest known text of each passage. One without a pipeline serves all that lack their own.
CREATE TABLE passages (
    pipeline VARCHAR,
    doc_id VARCHAR NOT NULL,
    text_hash UBIGINT NOT NULL,
    title VARCHAR,
    seen_at TIMESTAMPTZ NOT NULL
);

-- Several rows may cover one quarter of an hour; readers add them up.
CREATE TABLE traffic_rollups (
    through_seq BIGINT NOT NULL,
    pipeline VARCHAR NOT NULL,
    embedding_model VARCHAR,
    quarter TIMESTAMPTZ NOT NULL,
    first_at TIMESTAMPTZ NOT NULL,
    last_at TIMESTAMPTZ NOT NULL,
    requests BIGINT NOT NULL,
    empty BIGINT NOT NULL,
    missing_scores BIGINT NOT NULL,
    scored BIGINT NOT NULL,
    top_sum DOUBLE,
    highest_top DOUBLE,
    under_half BIGINT NOT NULL,
    rising BIGINT NOT NULL,
    falling BIGINT NOT NULL,
    top_is_one BIGINT NOT NULL,
    beyond_one BIGINT NOT NULL,
    unit_fractions BIGINT NOT NULL,
    retrieval_bins MAP(SMALLINT, UBIGINT),
    generation_bins MAP(SMALLINT, UBIGINT),
    total_bins MAP(SMALLINT, UBIGINT)
);

CREATE TABLE rollup_mark (through_seq BIGINT NOT NULL);
INSERT INTO rollup_mark VALUES (0);

CREATE TABLE job_runs (
    job VARCHAR PRIMARY KEY,
    last_attempt TIMESTAMPTZ NOT NULL,
    last_success TIMESTAMPTZ,
    error VARCHAR
);
