-- The request that each reviewer has on screen, so that two who work at once get different ones.
CREATE TABLE review_open (
    reviewer VARCHAR NOT NULL,
    seq BIGINT NOT NULL,
    seen_at TIMESTAMPTZ NOT NULL
);

-- Recent actions on the review page. One that is sent again, or arrives late, is done only once.
CREATE TABLE review_actions (
    id VARCHAR NOT NULL,
    reviewer VARCHAR NOT NULL,
    -- NULL for an undo that found nothing to take back.
    seq BIGINT,
    done_at TIMESTAMPTZ NOT NULL,
    -- Labels keep their own history. An audit's answer has its earlier value here, until undone.
    changed_audit BOOLEAN NOT NULL,
    was_faithful BOOLEAN
);
