"""The services whose recent spans hold no retrieval, and what they send instead."""

from dataclasses import dataclass

from monitor.store.database import Database
from monitor.store.traffic.spans import RETRIEVING, SpanRole, has_role

MOST_SERVICES, MOST_NAMES = 20, 5


@dataclass(frozen=True)
class ServiceSpans:
    service: str
    spans: int
    calls_models: bool
    names: dict[str, int]
    """The commonest names, each with its number of spans."""


def without_retrievals(db: Database) -> list[ServiceSpans]:
    """Those that call a model first. One that shares a trace with a retriever is left out."""
    # A span has no name if it came together with a retrieval, so most services end here.
    quiet = db.arrow(
        f"""
        SELECT service, count(*) AS spans, bool_or(role = {SpanRole.LLM}) AS calls_models
        FROM spans WHERE service IS NOT NULL GROUP BY service
        HAVING NOT bool_or(name IS NULL OR {has_role(RETRIEVING)})
        """
    )
    if not len(quiet):
        return []
    chosen = db.arrow(
        f"""
        FROM quiet ANTI JOIN (
            SELECT service FROM spans SEMI JOIN quiet USING (service)
            WHERE trace_key IN (SELECT trace_key FROM spans WHERE {has_role(RETRIEVING)})
        ) USING (service)
        ORDER BY calls_models DESC, spans DESC, service LIMIT {MOST_SERVICES}
        """,
        quiet=quiet,
    )
    found = {row["service"]: ServiceSpans(**row, names={}) for row in chosen.to_pylist()}
    commonest = db.rows(
        f"""
        SELECT service, name, count(*) AS spans FROM spans SEMI JOIN chosen USING (service)
        WHERE name IS NOT NULL GROUP BY service, name
        QUALIFY {MOST_NAMES} >= row_number()
            OVER (PARTITION BY service ORDER BY count(*) DESC, name)
        ORDER BY spans DESC, name
        """,
        chosen=chosen.select(["service"]),
    )
    for row in commonest:
        found[row["service"]].names[row["name"]] = row["spans"]
    return list(found.values())
