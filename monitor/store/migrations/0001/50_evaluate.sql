CREATE SEQUENCE golden_replay_ids;

CREATE TABLE golden_replays (
    id BIGINT NOT NULL DEFAULT nextval('golden_replay_ids'),
    pipeline VARCHAR NOT NULL,
    ran_at TIMESTAMPTZ NOT NULL,
    passed BOOLEAN NOT NULL,
    figures VARCHAR NOT NULL
);

-- Every case of the last passing replay, as `ragmon eval --save` writes them.
CREATE TABLE golden_baselines (pipeline VARCHAR NOT NULL, result BLOB NOT NULL);

-- Production requests that repeated a labelled question, by question and hour.
CREATE TABLE known_answer_hours (
    pipeline VARCHAR NOT NULL,
    question VARCHAR NOT NULL,
    hour TIMESTAMPTZ NOT NULL,
    requests BIGINT NOT NULL,
    recall_sum DOUBLE NOT NULL,
    first_at TIMESTAMPTZ NOT NULL,
    first_recall DOUBLE NOT NULL,
    last_at TIMESTAMPTZ NOT NULL,
    last_recall DOUBLE NOT NULL,
    last_seq BIGINT NOT NULL
);

CREATE TABLE known_answer_watches (
    pipeline VARCHAR NOT NULL,
    through_seq BIGINT NOT NULL,
    state VARCHAR NOT NULL
);
