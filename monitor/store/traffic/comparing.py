"""Reads a period's requests by the value of a tag."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from monitor.store.database import Database, Row
from monitor.store.traffic import answer_scores, extra_fields
from monitor.store.traffic.passages import RESULTS_ARE_KNOWN
from monitor.store.traffic.rollups import QUARTER, STAGES

MODELS = ("embedding_model", "llm_model")
"""They can be compared like tags."""

MOST_TAGS = 100
_PROBED = 20_000
_WITHIN = "pipeline = $pipeline AND timestamp >= $start AND timestamp < $end"
_QUARTER = f"epoch_us(timestamp) // {QUARTER}"
# A request's place between 0 and 1 in a fixed shuffle. Samples take those under their share.
_LOT = f"(hash(request_id) / {2.0**64})"


@dataclass(frozen=True)
class Tagged:
    pipeline: str
    tag: str
    start: datetime
    end: datetime

    @property
    def value(self) -> str:
        model = self.tag if self.tag in MODELS else "NULL"
        return f"coalesce(nullif(tags[$tag], ''), {model})"


@dataclass(frozen=True)
class Shares:
    """How much of one value's requests is read: of all, of the rated and of the scored."""

    requests: float
    rated: float
    scored: float


def tags_in_use(
    db: Database,
    pipeline: str,
    span: tuple[datetime, datetime],
    seqs: range,
    share: float,
    most: int,
) -> list[Row]:
    """Each one's `name`, `uses` and hashes of `most` of its `values`, in a sample."""
    models = ", ".join(f"{{'key': '{name}', 'value': {name}}}" for name in MODELS)
    return db.rows(
        f"""
        SELECT tag.key AS name, count(*) AS uses, min(DISTINCT hash(tag.value), {most:d}) AS values
        FROM (
            SELECT unnest(list_concat(map_entries(tags), [{models}])) AS tag FROM request_log
            WHERE {_WITHIN} AND seq >= {seqs.start} AND seq < {seqs.stop}
                AND hash(seq) / {2.0**64} <= $share
        ) WHERE tag.value <> '' GROUP BY name ORDER BY uses DESC, name LIMIT {MOST_TAGS}
        """,
        {"pipeline": pipeline, "start": span[0], "end": span[1], "share": share},
    )


def early_values(db: Database, tagged: Tagged) -> int:
    """How many the first requests have, which quickly tells a tag that is an id."""
    first = f"""
        SELECT {tagged.value} AS value FROM request_log
        WHERE {_WITHIN} AND value IS NOT NULL LIMIT {_PROBED}
    """
    return int(db.value(f"SELECT count(DISTINCT value) FROM ({first})", vars(tagged)))


def values(db: Database, tagged: Tagged, among: Sequence[str], limit: int) -> list[Row]:
    """The busiest, with their counts, and their `quarters` of an hour with the `counts` in each.

    Each also has the number of all `values`, and of the requests that are `tagged` with any.
    """
    return db.rows(
        f"""
        WITH quarters AS MATERIALIZED (
            SELECT {tagged.value} AS value, {_QUARTER} AS quarter, count(*) AS requests,
                count(feedback) AS rated, min(timestamp) AS first_at, max(timestamp) AS last_at
            FROM requests WHERE {_WITHIN} AND value IS NOT NULL
                AND (len($among::VARCHAR[]) = 0 OR list_contains($among, value))
            GROUP BY ALL
        ),
        busiest AS (
            SELECT value, sum(requests) AS requests, sum(rated) AS rated,
                min(first_at) AS first_at, max(last_at) AS last_at,
                count(*) OVER () AS values, sum(sum(requests)) OVER () AS tagged
            FROM quarters GROUP BY value ORDER BY requests DESC, value LIMIT {limit}
        )
        FROM busiest JOIN (
            SELECT value, list(quarter) AS quarters, list(requests) AS counts
            FROM quarters SEMI JOIN busiest USING (value) GROUP BY value
        ) USING (value) ORDER BY requests DESC, value
        """,
        vars(tagged) | {"among": list(among)},
    )


def observe(
    db: Database, tagged: Tagged, shares: Mapping[str, Shares], seqs: Collection[int]
) -> pa.Table:
    """The requests that a sample takes and those named, with `value` as an index into `shares`."""
    by_kind = {kind: [vars(one)[kind] for one in shares.values()] for kind in Shares.__match_args__}
    scored = f"{_LOT} <= {max(by_kind['scored'])}"
    late = f"SELECT request_id FROM late_feedback WHERE answer_scores IS NOT NULL AND {scored}"
    # The lot comes first, so that the tags and fields of most requests are never looked into.
    chosen = f"""(
        FROM (
            SELECT *,
                CASE WHEN is_named OR lot <= {max(*by_kind["requests"], *by_kind["scored"])}
                    OR feedback IS NOT NULL AND lot <= {max(by_kind["rated"])}
                THEN list_position($values, {tagged.value}) END AS value
            FROM (SELECT *, {_LOT} AS lot, seq IN (FROM named) AS is_named FROM requests)
            WHERE {_WITHIN}
        ) WHERE CASE
            WHEN value IS NULL THEN false
            WHEN is_named OR lot <= $requests[value] THEN true
            WHEN feedback IS NOT NULL AND lot <= $rated[value] THEN true
            WHEN lot <= $scored[value] THEN {extra_fields.MAY_HAVE_SCORES} OR request_id IN ({late})
        END
    )"""
    user, session = map(extra_fields.value, ("user_id", "session_id"))
    latencies = (f"if(lot <= $requests[value], {s}_latency_ms, NULL) AS {s}" for s in STAGES)
    return db.arrow(
        f"""
        SELECT seq, value - 1 AS value, {_QUARTER} AS quarter,
            hash(coalesce({user}, {session}, seq::VARCHAR || chr(0))) AS asker,
            hash(lower(trim(query))) AS question,
            -- Results that were hidden may or may not be empty.
            if(lot <= $requests[value] AND retrieved_doc_ids IS DISTINCT FROM [NULL],
                len(retrieved_doc_ids) = 0, NULL)::DOUBLE AS empty,
            if(lot <= $rated[value], feedback = 'down', NULL)::DOUBLE AS down,
            {", ".join(latencies)},
            CASE WHEN lot <= $scored[value] THEN answer_scores END AS answer_scores
        FROM {answer_scores.with_late(chosen, scored)}
        """,
        vars(tagged) | by_kind | {"values": list(shares)},
        named=_numbers(seqs),
    ).sort_by("seq")


def draw(
    db: Database,
    tagged: Tagged,
    among: Sequence[str],
    quarters: Collection[int],
    taken: Collection[int],
    size: int,
    seed: int,
) -> dict[str, list[int]]:
    """For each value, that many of its requests in those quarters, in a random order."""
    rows = db.rows(
        f"""
        SELECT {tagged.value} AS value,
            min_by(seq, hash(xor(hash(id_hash, timestamp), $seed::UBIGINT)), {size:d}) AS seqs
        FROM request_log
        WHERE {_WITHIN} AND list_contains($among, value) AND {_QUARTER} IN (FROM quarters)
            AND seq NOT IN (FROM taken) AND {RESULTS_ARE_KNOWN}
        GROUP BY value ORDER BY value
        """,
        vars(tagged) | {"among": list(among), "seed": seed},
        quarters=_numbers(quarters),
        taken=_numbers(taken),
    )
    return {row["value"]: row["seqs"] for row in rows}


def _numbers(numbers: Collection[int]) -> pa.Table:
    return pa.table({"number": pa.array(list(numbers), pa.int64())})
