-- One row for each sampled request and series, which is the model, prompts and passages together.
CREATE TABLE answer_grades (
    seq BIGINT NOT NULL,
    model VARCHAR NOT NULL,
    prompts INTEGER NOT NULL,
    passages INTEGER NOT NULL,
    graded_at TIMESTAMPTZ NOT NULL,
    attempts INTEGER NOT NULL,
    had_passages BOOLEAN NOT NULL,
    outcome VARCHAR NOT NULL,
    claims STRUCT(text VARCHAR, support VARCHAR)[],
    relevance VARCHAR,
    error VARCHAR,
    judged_by VARCHAR
);

-- What reviewers said of an answer without seeing the judge's grade: one row a reviewer.
CREATE TABLE answer_audits (
    seq BIGINT NOT NULL,
    reviewer VARCHAR NOT NULL,
    faithful BOOLEAN NOT NULL,
    audited_at TIMESTAMPTZ NOT NULL
);

-- The week is the Monday of the week in which the calls were made.
CREATE TABLE judge_spending (
    week DATE NOT NULL,
    calls INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost DOUBLE,
    estimated BOOLEAN NOT NULL
);
