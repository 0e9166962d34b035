"""Reads rejected records again, under the settings of today."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from uuid import UUID

import pyarrow as pa

from monitor.ingest.batching import build_batch
from monitor.ingest.json_object import as_object
from monitor.ingest.loading import Loaded
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.ingest.schemas.framing import Unframer
from monitor.shared_settings import for_storing
from monitor.store.database import Row
from monitor.store.traffic import rejects
from monitor.store.traffic.append import Counts, append
from monitor.workspace import Workspace

Step = tuple[Counts, pa.Table, UUID]
"""What was stored, what failed again, and the last reject that was read."""


def replay(take_step: Callable[[UUID], Step | None]) -> Loaded:
    loaded, after = Loaded(), UUID(int=0)
    while step := take_step(after):
        counts, failed, after = step
        loaded.add(counts, failed)
    return loaded


def replay_step(ws: Workspace, after: UUID, now: datetime) -> Step | None:
    """Bounded, so that live ingest is not held up. None when no rejects are left."""
    parser = RecordParser(for_storing(ws))
    in_kafka = bool(ws.settings.kafka.bootstrap_servers and ws.settings.schema_registry.url)
    rows = rejects.replayable(ws.db, after, in_kafka=in_kafka)
    if not rows:
        return None
    _fetch_unkept(ws, rows)
    payloads = Payloads(
        "file",
        [row["payload"] for row in rows],
        lambda n: rows[n]["origin"],
        # A posted record has no place. Its reject's id serves, should two replays overlap.
        lambda n: rows[n]["place"] or rows[n]["id"].int % 2**64,
        times_ms=[row["time_ms"] for row in rows],
        # Unless they are framed, their first reading knew best what is wrong with these.
        refused={
            n: row["reason"] for n, row in enumerate(rows) if as_object(row["payload"]) is None
        },
    )
    batch = build_batch(Unframer(ws.settings).unframed(payloads), parser, now)
    failed = batch.rejects.select(["position", "origin", "reason"])
    reasons = {rows[reject["position"]]["id"]: reject["reason"] for reject in failed.to_pylist()}
    with ws.db.transaction():
        counts = append(ws.db, replace(batch, rejects=batch.rejects[:0])).counts
        rejects.settle(ws.db, [row["id"] for row in rows], reasons)
    return replace(counts, rejected=len(failed)), failed, max(row["id"] for row in rows)


def _fetch_unkept(ws: Workspace, rows: list[Row]) -> None:
    if not (unkept := [row for row in rows if not row["payload"]]):
        return
    from monitor.ingest.kafka.reread import reread

    values = reread(ws.settings.kafka, [row["origin"] for row in unkept])
    for row in unkept:
        row["payload"] = values.get(row["place"], b"")
        if row["place"] not in values:
            row["reason"] = "its bytes were not kept, and Kafka no longer has the record"
