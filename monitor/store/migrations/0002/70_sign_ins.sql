-- Secrets that stand in for a token and can end without it: sign-in links, and browsers' sessions.
CREATE TABLE token_secrets (
    secret_hash VARCHAR NOT NULL,
    token_hash VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    created_at TIMESTAMPTZ NOT NULL,
    -- For a session, the hashes of the links that its browser has opened.
    opened_links VARCHAR[]
);
