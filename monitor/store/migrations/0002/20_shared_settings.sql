-- Each change of a shared setting. The last row of a name is in force.
CREATE TABLE shared_settings (
    id BIGINT NOT NULL,
    name VARCHAR NOT NULL,
    value JSON NOT NULL,
    since TIMESTAMPTZ NOT NULL
);

INSERT INTO shared_settings
SELECT row_number() OVER (ORDER BY kind), 'privacy.' || replace(kind, 'pattern', 'patterns'),
    to_json(list(if(kind = 'pattern', left(item, 5), item) ORDER BY item)), now()
FROM (
    SELECT split_part(rule, ' ', 1) AS kind, rule[length(kind) + 2:] AS item FROM privacy_rules
) GROUP BY kind;
DROP TABLE privacy_rules;

-- The old value of a setting, for a week that was drawn or judged before it changed.
-- Figure is recall or answers. A week that is drawn again leaves its rows behind.
CREATE TABLE week_settings (
    pipeline VARCHAR NOT NULL,
    week DATE NOT NULL,
    drawn_at TIMESTAMPTZ NOT NULL,
    figure VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    -- NULL until the setting is first recorded, for weeks from schema 1, which recorded none.
    value JSON
);

INSERT INTO week_settings
SELECT pipeline, week, drawn_at, figure, name, NULL
FROM review_batches b, unnest(['recall', 'answers']) AS figures(figure), unnest([
    'schedule.timezone', 'review.rule', 'review.drop_threshold', 'review.baseline_weeks',
    'judge.min_scored'
]) AS names(name)
WHERE batch = 1 AND CASE figure
    WHEN 'recall' THEN name = 'schedule.timezone' OR reviewed >= 0.8 * sampled
    ELSE EXISTS (
        FROM answer_grades JOIN review_requests r USING (seq)
        WHERE r.pipeline = b.pipeline AND r.week = b.week AND outcome <> 'failed'
    )
END;

-- Changes with the labels of a week or of any before it.
CREATE VIEW review_totals AS
SELECT pipeline, week, sum(sum(reviewed + answerable)) OVER so_far AS labels,
    sum(sum(round(recall_total * 1e6)::BIGINT)) OVER so_far AS recall
FROM review_batches GROUP BY pipeline, week WINDOW so_far AS (PARTITION BY pipeline ORDER BY week);

-- Schema 1 kept no rules, but it did keep what it posted. That was a week's verdict unless labels
-- or a baseline changed it after the next week's review had begun, or it was still to be posted.
CREATE TABLE verdicts_before_upgrade AS
WITH changes AS (
    SELECT pipeline, week, min(labelled_at) AS begun_at, max(labelled_at) AS changed_at
    FROM review_labels JOIN review_requests USING (seq) GROUP BY ALL
    UNION ALL
    SELECT pipeline, coalesce(from_week, '-infinity'), NULL, set_at
    FROM review_baselines WHERE kind <> 'target'
),
posts AS (
    SELECT pipeline, week, list(split_part(outcome, '/', 1) ORDER BY place) AS verdicts
    FROM (
        SELECT *, rowid AS place, (outcome NOT LIKE '%/early', split_part(outcome, '/', 2)) AS stage
        FROM review_posts QUALIFY stage = max(stage) OVER (PARTITION BY pipeline, week)
    ) GROUP BY ALL
)
FROM posts p JOIN review_totals USING (pipeline, week)
WHERE (SELECT max(changed_at) FROM changes c WHERE c.pipeline = p.pipeline AND c.week <= p.week)
    < coalesce(
        (SELECT min(begun_at) FROM changes c WHERE c.pipeline = p.pipeline AND c.week > p.week),
        if(pipeline IN (SELECT pipeline FROM review_pending), '-infinity', 'infinity')::TIMESTAMPTZ
    );
