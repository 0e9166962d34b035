-- The requests that were drawn for a comparison, at random within each value of its tag. They
-- are shuffled, and are among review_extras or in a weekly sample.
CREATE TABLE comparison_draws (
    pipeline VARCHAR NOT NULL,
    tag_digest UBIGINT NOT NULL,
    drawn_at TIMESTAMPTZ NOT NULL,
    seqs BIGINT[] NOT NULL
);
