-- Each stretch of time in which a daemon ran and could write.
CREATE TABLE uptime (started_at TIMESTAMPTZ NOT NULL, seen_at TIMESTAMPTZ NOT NULL);
