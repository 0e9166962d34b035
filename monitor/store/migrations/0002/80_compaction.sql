-- Deletions whose bytes may still be in the store's files.
CREATE TABLE compaction_requests (
    id UUID NOT NULL DEFAULT uuidv7(),
    requested_at TIMESTAMPTZ NOT NULL DEFAULT now()
);
