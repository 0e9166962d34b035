"""Figures on the latest requests, by pipeline and embedding model, for Prometheus."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from monitor.quality.score_kinds import LOW_SIMILARITY
from monitor.store.database import Database, Row
from monitor.store.traffic.rollups import STAGES

# A sender's clock may run a little ahead of ours.
_CLOCK_SKEW = timedelta(minutes=1)
_EXACT_UP_TO = 50_000
_IN_WINDOW = "timestamp > $start AND timestamp <= $end"


def window(db: Database, now: datetime, span: timedelta, quantiles: Sequence[float]) -> list[Row]:
    """Counts and means are exact. Percentiles of a busy series come from an even sample of it."""
    bounds = _bounds(now, span)
    counted = db.rows(
        f"""
        SELECT counted.*, coalesce(empty, 0) / requests AS empty_share FROM (
            SELECT pipeline, embedding_model, count(*) AS requests, avg(top_score) AS mean_top,
                avg((top_score < {LOW_SIMILARITY})::INTEGER) AS low_share,
                avg((feedback = 'down')::INTEGER) AS down_share
            FROM requests WHERE {_IN_WINDOW} GROUP BY ALL
        ) counted LEFT JOIN (
            -- A list's length is read with all its items, so only where there is no score.
            SELECT pipeline AS of_pipeline, embedding_model AS model, count(*) AS empty
            FROM request_log WHERE {_IN_WINDOW} AND top_score IS NULL AND len(retrieved_doc_ids) = 0
            GROUP BY ALL
        ) ON pipeline = of_pipeline AND model IS NOT DISTINCT FROM embedding_model
        ORDER BY requests DESC
        """,
        bounds,
    )
    if not counted:
        return []
    percentiles = db.rows(
        f"""
        WITH strides AS (
            SELECT unnest($pipelines::VARCHAR[]) AS pipeline, unnest($models::VARCHAR[]) AS model,
                unnest($strides::UBIGINT[]) AS stride
        )
        SELECT r.pipeline, embedding_model,
            {", ".join(f"quantile_cont({s}_latency_ms, $quantiles) AS {s}" for s in STAGES)}
        FROM request_log r JOIN strides s
            ON s.pipeline = r.pipeline AND model IS NOT DISTINCT FROM embedding_model
        WHERE {_IN_WINDOW} AND hash(seq) % stride = 0 GROUP BY ALL
        """,
        bounds
        | {
            "quantiles": list(quantiles),
            "pipelines": [row["pipeline"] for row in counted],
            "models": [row["embedding_model"] for row in counted],
            "strides": [row["requests"] // _EXACT_UP_TO + 1 for row in counted],
        },
    )
    latencies = {(row["pipeline"], row["embedding_model"]): row for row in percentiles}
    return [row | latencies.get((row["pipeline"], row["embedding_model"]), {}) for row in counted]


def histograms(
    db: Database,
    seqs: range,
    now: datetime,
    span: timedelta,
    top_bounds: Sequence[float],
    latency_bounds_ms: Sequence[float],
) -> list[Row]:
    """For `top` and each stage: `<name>_bins` maps upper bounds to counts, `<name>_sum` adds up."""
    measures = {"top": ("top_score", "$top")} | {s: (f"{s}_latency_ms", "$ms") for s in STAGES}
    columns = ", ".join(
        f"histogram({column}, {bounds}::DOUBLE[]) AS {name}_bins, sum({column}) AS {name}_sum"
        for name, (column, bounds) in measures.items()
    )
    return db.rows(
        f"""
        SELECT pipeline, embedding_model, {columns} FROM request_log
        WHERE seq >= $first AND seq < $stop AND {_IN_WINDOW} GROUP BY ALL
        """,
        {
            **_bounds(now, span),
            "first": seqs.start,
            "stop": seqs.stop,
            "top": list(top_bounds),
            "ms": list(latency_bounds_ms),
        },
    )


def _bounds(now: datetime, span: timedelta) -> dict[str, datetime]:
    return {"start": now - span, "end": now + _CLOCK_SKEW}
