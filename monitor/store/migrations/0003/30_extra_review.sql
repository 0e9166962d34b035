-- Requests queued for review outside the weekly figure. Their copies are in review_requests, in
-- batch 0, until a weekly sample happens to draw them.
CREATE TABLE review_extras (
    seq BIGINT NOT NULL,
    -- Reviewers meet them in this order.
    position BIGINT NOT NULL,
    queued_at TIMESTAMPTZ NOT NULL
);

-- As before, and with `is_extra`, by which a query keeps to the random samples.
CREATE OR REPLACE VIEW labels AS
SELECT pipeline, strftime(week, '%G-W%V') AS week, request_id, seq, query, reviewer, labelled_at,
    relevant AS relevant_doc_ids, missing AS missing_doc_ids, unanswerable, notes,
    batch = 0 AND seq IN (SELECT seq FROM review_extras) AS is_extra
FROM (
    FROM review_labels WHERE NOT undone QUALIFY id = max(id) OVER (PARTITION BY seq, reviewer)
) JOIN review_requests USING (seq)
WHERE none_relevant OR unanswerable OR len(relevant || not_relevant || missing) > 0;
