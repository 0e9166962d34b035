-- The tables that can hold wide rows become views of tables with padding rows (store/padding.py).
-- Their rows move over in steps once this has committed, so later scripts of this version see none.
-- Free text is compressed with zstd: on long texts DuckDB's own choice is ten times slower.

ALTER TABLE request_log RENAME TO request_log_unpadded;
CREATE TABLE request_log_padded (
    seq BIGINT NOT NULL,
    request_id VARCHAR,
    timestamp TIMESTAMPTZ NOT NULL,
    query VARCHAR USING COMPRESSION zstd,
    answer VARCHAR USING COMPRESSION zstd,
    retrieved_doc_ids VARCHAR[],
    retrieval_scores DOUBLE[],
    text_hashes UBIGINT[],
    reranked_doc_ids VARCHAR[],
    retrieval_latency_ms DOUBLE,
    generation_latency_ms DOUBLE,
    total_latency_ms DOUBLE,
    embedding_model VARCHAR,
    llm_model VARCHAR,
    pipeline VARCHAR,
    tags MAP(VARCHAR, VARCHAR),
    feedback VARCHAR,
    extra JSON USING COMPRESSION zstd,
    top_score DOUBLE,
    received_at TIMESTAMPTZ,
    id_hash UBIGINT NOT NULL,
    place UBIGINT,
    retrieved_sources VARCHAR[],
    padding BOOLEAN
);
CREATE VIEW request_log AS SELECT * EXCLUDE (padding) FROM request_log_padded WHERE padding IS NULL;

ALTER TABLE rejects RENAME TO rejects_unpadded;
CREATE TABLE rejects_padded (
    id UUID NOT NULL DEFAULT uuidv7(),
    received_at TIMESTAMPTZ NOT NULL,
    source VARCHAR,
    origin VARCHAR,
    reason VARCHAR,
    payload BLOB USING COMPRESSION zstd,
    place UBIGINT,
    source_time TIMESTAMPTZ,
    padding BOOLEAN
);
CREATE VIEW rejects AS SELECT * EXCLUDE (padding) FROM rejects_padded WHERE padding IS NULL;

ALTER TABLE passage_texts RENAME TO passage_texts_unpadded;
CREATE TABLE passage_texts_padded (
    text_hash UBIGINT NOT NULL,
    text VARCHAR USING COMPRESSION zstd,
    padding BOOLEAN
);
CREATE VIEW passage_texts AS SELECT text_hash, text FROM passage_texts_padded WHERE padding IS NULL;

ALTER TABLE spans RENAME TO spans_unpadded;
CREATE TABLE spans_padded (
    trace_key UBIGINT NOT NULL,
    span_id UBIGINT,
    parent_id UBIGINT,
    parent_is_remote BOOLEAN,
    role UTINYINT,
    start_ns BIGINT,
    end_ns BIGINT,
    query_mark USMALLINT,
    facts VARCHAR USING COMPRESSION zstd,
    received_at TIMESTAMPTZ NOT NULL,
    request_key UBIGINT,
    padding BOOLEAN
);
CREATE VIEW spans AS SELECT * EXCLUDE (padding) FROM spans_padded WHERE padding IS NULL;

ALTER TABLE review_requests RENAME TO review_requests_unpadded;
CREATE TABLE review_requests_padded (
    seq BIGINT NOT NULL,
    pipeline VARCHAR,
    week DATE,
    batch INTEGER,
    position INTEGER,
    sheet_key VARCHAR,
    request_id VARCHAR,
    timestamp TIMESTAMPTZ,
    query VARCHAR USING COMPRESSION zstd,
    answer VARCHAR USING COMPRESSION zstd,
    retrieved_doc_ids VARCHAR[],
    reranked_doc_ids VARCHAR[],
    retrieval_scores DOUBLE[],
    top_score DOUBLE,
    text_hashes UBIGINT[],
    embedding_model VARCHAR,
    llm_model VARCHAR,
    tags MAP(VARCHAR, VARCHAR),
    retrieved_sources VARCHAR[],
    erasure VARCHAR,
    padding BOOLEAN
);
CREATE VIEW review_requests AS
SELECT * EXCLUDE (padding) FROM review_requests_padded WHERE padding IS NULL;
