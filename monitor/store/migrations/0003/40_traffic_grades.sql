-- What the local models made of a random share of all requests. A row goes with its request.
CREATE TABLE traffic_grades (
    seq BIGINT NOT NULL,
    pipeline VARCHAR NOT NULL,
    timestamp TIMESTAMPTZ NOT NULL,
    -- Equal for requests with the same question and answer, which are one piece of evidence.
    repeat_key UINTEGER,
    judge VARCHAR,
    outcome VARCHAR,
    faithfulness DOUBLE,
    -- Positions in the answer, in characters, so that no text is kept here.
    claims STRUCT(start INTEGER, stop INTEGER, supported BOOLEAN)[],
    relevance_model VARCHAR,
    passage_relevance DOUBLE
);
