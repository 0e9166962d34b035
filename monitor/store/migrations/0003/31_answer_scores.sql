-- Scores that arrive after their request are kept with the late thumbs. A row has either or both,
-- and holds all the late scores that its request had by then.
ALTER TABLE late_feedback ALTER feedback DROP NOT NULL;
ALTER TABLE late_feedback ADD COLUMN answer_scores MAP(VARCHAR, DOUBLE);

CREATE OR REPLACE VIEW requests AS
SELECT r.* EXCLUDE (id_hash, place)
    REPLACE (coalesce(named.feedback, unnamed.feedback, r.feedback) AS feedback)
FROM request_log r
LEFT JOIN (
    SELECT request_id, pipeline, arg_max(feedback, seq) AS feedback FROM late_feedback
    WHERE feedback IS NOT NULL AND pipeline IS NOT NULL GROUP BY request_id, pipeline
) named ON named.request_id = r.request_id AND named.pipeline = r.pipeline
LEFT JOIN (
    SELECT request_id, arg_max(feedback, seq) AS feedback FROM late_feedback
    WHERE feedback IS NOT NULL AND pipeline IS NULL GROUP BY request_id
) unnamed ON unnamed.request_id = r.request_id;

-- Requests logged with answer scores. Where it is NULL, as in older rollups, any may have been.
ALTER TABLE traffic_rollups ADD COLUMN with_answer_scores BIGINT;
