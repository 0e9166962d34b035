-- Each sheet that changed labels. It stored the rows of review_labels from first to last.
CREATE TABLE review_uploads (
    id BIGINT NOT NULL,
    name VARCHAR NOT NULL,
    uploaded_by VARCHAR NOT NULL,
    uploaded_at TIMESTAMPTZ NOT NULL,
    -- Of its marks and notes, so that the same sheet is known in any format and under any name.
    digest VARCHAR NOT NULL,
    reviewers VARCHAR[] NOT NULL,
    first_label BIGINT NOT NULL,
    last_label BIGINT NOT NULL,
    undone BOOLEAN NOT NULL DEFAULT false
);
