-- A queued request with an unknown result among its first five can only be scored as a miss. It
-- leaves the queue, unless someone has labelled it.
UPDATE review_requests SET batch = 0
WHERE seq NOT IN (SELECT seq FROM review_labels) AND len(list_filter(
    (CASE WHEN len(reranked_doc_ids) > 0 THEN reranked_doc_ids ELSE retrieved_doc_ids END)[:5],
    lambda id: id IS NULL
)) > 0;

UPDATE review_requests SET position = closed_up.position FROM (
    SELECT seq, row_number() OVER (PARTITION BY pipeline, week, batch ORDER BY position) AS position
    FROM review_requests WHERE batch > 0
) closed_up
WHERE review_requests.seq = closed_up.seq AND review_requests.position <> closed_up.position;

-- A sample with nothing left can be drawn again, now with ids from the texts.
DELETE FROM review_batches b WHERE NOT EXISTS (
    FROM review_requests r WHERE (r.pipeline, r.week) = (b.pipeline, b.week) AND r.batch > 0
);

UPDATE review_batches b SET sampled = (
    SELECT count(*) FROM review_requests r
    WHERE (r.pipeline, r.week, r.batch) = (b.pipeline, b.week, b.batch)
), skipped = (
    SELECT greatest(coalesce(max(position), 0) - b.reviewed, 0)
    FROM review_requests r JOIN labels USING (seq)
    WHERE (r.pipeline, r.week, r.batch) = (b.pipeline, b.week, b.batch)
);

-- The watch reads the labels again, for their texts.
UPDATE known_answer_watches SET state = json_merge_patch(state, '{"labels_version": -1}');
