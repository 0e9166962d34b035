-- The weeks whose first verdict came from an earlier version of the rule, which they keep.
-- Figure is recall or answers. Here and below, a week that is drawn again leaves its rows behind.
CREATE TABLE rule_versions (
    pipeline VARCHAR NOT NULL,
    week DATE NOT NULL,
    drawn_at TIMESTAMPTZ NOT NULL,
    figure VARCHAR NOT NULL,
    version INTEGER NOT NULL
);

INSERT INTO rule_versions
SELECT pipeline, week, drawn_at, figure, 1
FROM week_settings JOIN review_batches USING (pipeline, week, drawn_at)
WHERE name = 'review.rule' AND batch = 1 AND (
    figure = 'answers' OR reviewed = sampled
    OR misses > 0 AND skipped <= least(misses / 2, 0.05 * sampled)
);

-- The incident that a week's verdict knew of: a copy, since drift detection rewrites its own.
CREATE TABLE review_incidents (
    pipeline VARCHAR NOT NULL,
    week DATE NOT NULL,
    drawn_at TIMESTAMPTZ NOT NULL,
    id BIGINT NOT NULL,
    title VARCHAR NOT NULL,
    began_at TIMESTAMPTZ NOT NULL
);

-- A relearn that was asked for during a drop begins only with the next week that is ok.
ALTER TABLE review_baselines ADD COLUMN after_recovery BOOLEAN DEFAULT false;
