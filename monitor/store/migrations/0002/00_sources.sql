-- The document that each passage was cut from.
ALTER TABLE request_log ADD COLUMN retrieved_sources VARCHAR[];
ALTER TABLE review_requests ADD COLUMN retrieved_sources VARCHAR[];
ALTER TABLE passages ADD COLUMN source VARCHAR;

-- A view keeps the columns that it was made with.
CREATE OR REPLACE VIEW requests AS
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
