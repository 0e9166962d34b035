-- What `forget` was asked to erase, as digests. Rows here and in the next three tables are only
-- ever added, so a restore can carry them over as a union.
CREATE TABLE erasures (
    id VARCHAR NOT NULL,
    erased_at TIMESTAMPTZ NOT NULL,
    erased_by VARCHAR NOT NULL,
    terms STRUCT(field VARCHAR, digest UBIGINT, length INTEGER)[] NOT NULL
);

-- Enough to know each erased request again, and the thumbs that name it.
CREATE TABLE erased_requests (
    erasure VARCHAR NOT NULL,
    pipeline VARCHAR NOT NULL,
    timestamp TIMESTAMPTZ NOT NULL,
    id_hash UBIGINT NOT NULL,
    id_digest UBIGINT NOT NULL,
    place UBIGINT
);

-- Hashes of erased traces, rejects, texts and names, and the places of erased rejects.
CREATE TABLE erased_keys (key UBIGINT NOT NULL);

-- Where archives and sheets have been written, so that a command without the settings finds them.
CREATE TABLE written_folders (kind VARCHAR NOT NULL, path VARCHAR NOT NULL);

-- An erasure that has no time here is still to be carried out on this store.
CREATE TABLE finished_erasures (id VARCHAR NOT NULL, finished_at TIMESTAMPTZ);

-- An erased sample keeps its place and its marks, so that the week's figures stay.
ALTER TABLE review_requests ADD COLUMN erasure VARCHAR;

-- For a retriever's span, the id_hash of its request.
ALTER TABLE spans ADD COLUMN request_key UBIGINT;

-- Enough to know each expired request again. A row without a key stands for its whole quarter.
CREATE TABLE expired_requests (
    pipeline VARCHAR NOT NULL,
    quarter TIMESTAMPTZ NOT NULL,
    key UINTEGER,
    place UBIGINT
);

INSERT INTO expired_requests (pipeline, quarter)
SELECT pipeline, quarter FROM (
    SELECT pipeline, quarter, requests FROM traffic_rollups
    UNION ALL
    SELECT pipeline, make_timestamptz(epoch_us(timestamp) // 900000000 * 900000000), -count(*)
    FROM request_log WHERE seq <= (SELECT through_seq FROM rollup_mark) GROUP BY ALL
) GROUP BY ALL HAVING sum(requests) > 0 ORDER BY quarter;

-- A passage from `docs import` stays. One from the logs goes with the last request that uses it.
ALTER TABLE passages ADD COLUMN imported BOOLEAN DEFAULT false;

-- Schema 1 did not say which. A logged one has the time of a request, stored or expired, and an
-- import gave all of its passages one time. Where that leaves doubt, the passage stays.
UPDATE passages SET imported = true
WHERE pipeline IS NULL OR title IS NOT NULL OR (pipeline, seen_at) IN (
    SELECT (pipeline, seen_at) FROM (
        SELECT pipeline, seen_at, count(*) AS passages FROM passages GROUP BY ALL
    ) p
    ANTI JOIN request_log r ON r.pipeline = p.pipeline AND r.timestamp = p.seen_at
    WHERE passages > 100
        OR (pipeline, make_timestamptz(epoch_us(seen_at) // 900000000 * 900000000))
            NOT IN (SELECT (pipeline, quarter) FROM expired_requests)
);
