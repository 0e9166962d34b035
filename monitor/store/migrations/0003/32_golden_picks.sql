-- The queued requests that `golden export` writes even before they are labelled.
CREATE TABLE golden_picks (seq BIGINT NOT NULL);
