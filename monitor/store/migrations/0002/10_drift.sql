CREATE TABLE marks (
    pipeline VARCHAR,
    marked_at TIMESTAMPTZ NOT NULL,
    text VARCHAR NOT NULL,
    noticed_at TIMESTAMPTZ
);

-- An acceptance covers one test in one segment. One without a test covers its whole family.
ALTER TABLE drift_acceptances ADD COLUMN test VARCHAR;
ALTER TABLE drift_acceptances ADD COLUMN segment VARCHAR;
-- Labels, and no person, showed the change to be no worse.
ALTER TABLE drift_acceptances ADD COLUMN harmless BOOLEAN;

-- What people knew of an incident when it was last sent, acknowledged or silenced.
ALTER TABLE incidents ADD COLUMN told JSON;
-- An earlier detector's incident stays, whether or not the present one finds it again.
ALTER TABLE incidents ADD COLUMN inherited BOOLEAN;
UPDATE incidents SET inherited = true;
