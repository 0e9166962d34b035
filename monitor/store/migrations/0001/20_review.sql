-- A week is stored as its Monday. Batch 1 is the sample and batch 2 its top-up.
CREATE TABLE review_batches (
    pipeline VARCHAR NOT NULL,
    week DATE NOT NULL,
    batch INTEGER NOT NULL,
    drawn_at TIMESTAMPTZ NOT NULL,
    -- How many requests the week had by then.
    drawn_from BIGINT NOT NULL,
    sampled INTEGER NOT NULL,
    -- The rest is summed from the labels whenever they change, so verdicts never read them all.
    reviewed INTEGER NOT NULL DEFAULT 0,
    skipped INTEGER NOT NULL DEFAULT 0,
    misses INTEGER NOT NULL DEFAULT 0,
    answerable INTEGER NOT NULL DEFAULT 0,
    recall_total DOUBLE NOT NULL DEFAULT 0,
    recall_squares DOUBLE NOT NULL DEFAULT 0
);

-- Copies, so that reviewing never searches the request log. Batch 0 is a replaced sample.
CREATE TABLE review_requests (
    seq BIGINT NOT NULL,
    pipeline VARCHAR NOT NULL,
    week DATE NOT NULL,
    batch INTEGER NOT NULL,
    position INTEGER NOT NULL,
    sheet_key VARCHAR NOT NULL,
    request_id VARCHAR NOT NULL,
    timestamp TIMESTAMPTZ NOT NULL,
    query VARCHAR NOT NULL,
    answer VARCHAR,
    retrieved_doc_ids VARCHAR[] NOT NULL,
    reranked_doc_ids VARCHAR[],
    retrieval_scores DOUBLE[],
    top_score DOUBLE,
    text_hashes UBIGINT[],
    embedding_model VARCHAR,
    llm_model VARCHAR,
    tags MAP(VARCHAR, VARCHAR)
);

-- Every change adds a row. A reviewer's label is their last row that is not undone.
CREATE TABLE review_labels (
    id BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    reviewer VARCHAR NOT NULL,
    labelled_at TIMESTAMPTZ NOT NULL,
    source VARCHAR NOT NULL,
    undone BOOLEAN NOT NULL DEFAULT false,
    relevant VARCHAR[] NOT NULL,
    not_relevant VARCHAR[] NOT NULL,
    missing VARCHAR[] NOT NULL,
    none_relevant BOOLEAN NOT NULL,
    unanswerable BOOLEAN NOT NULL,
    notes VARCHAR NOT NULL,
    text_hashes MAP(VARCHAR, UBIGINT) NOT NULL
);

-- Kind is value, weeks, relearn or target. Without from_week, a change applies to every week.
CREATE TABLE review_baselines (
    id BIGINT NOT NULL,
    pipeline VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    value DOUBLE,
    weeks DATE[] NOT NULL,
    from_week DATE,
    set_by VARCHAR NOT NULL,
    reason VARCHAR NOT NULL,
    set_at TIMESTAMPTZ NOT NULL
);

-- Pipelines whose verdict has yet to be posted, written together with the labels that changed it.
CREATE TABLE review_pending (pipeline VARCHAR NOT NULL, due_at TIMESTAMPTZ NOT NULL);

CREATE TABLE review_posts (pipeline VARCHAR NOT NULL, week DATE NOT NULL, outcome VARCHAR NOT NULL);

-- The weeks that the weekly job has finished.
CREATE TABLE review_scheduled (week DATE NOT NULL);

-- For `ragmon sql`: each reviewer's label of each request, as it stands.
CREATE VIEW labels AS
SELECT pipeline, strftime(week, '%G-W%V') AS week, request_id, seq, query, reviewer, labelled_at,
    relevant AS relevant_doc_ids, missing AS missing_doc_ids, unanswerable, notes
FROM (
    FROM review_labels WHERE NOT undone QUALIFY id = max(id) OVER (PARTITION BY seq, reviewer)
) JOIN review_requests USING (seq)
WHERE none_relevant OR unanswerable OR len(relevant || not_relevant || missing) > 0;
