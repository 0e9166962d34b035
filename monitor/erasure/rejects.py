"""Tells a subject's rejects, stored or archived, from the others."""

import re

import pyarrow as pa

from monitor.binary_values import is_binary, possible_texts
from monitor.store.database import Database, Row
from monitor.store.traffic import erased, erasing
from monitor.subjects import Mentions

_TRACE = re.compile(r", trace ([0-9a-f]{32}) span [0-9a-f]{16}$")
_REQUEST_ID = re.compile(rb'"request_id"\s*:\s*"?([^",}]{1,4096})')
_ID = re.compile(r"[!-~]+")


class RejectSearch:
    """Covers those that mention the subject, and those of its requests and traces."""

    def __init__(self, db: Database, mentions: Mentions) -> None:
        self._db, self._mentions = db, mentions
        # A pass that only looks has recorded none of these as erased.
        self.requests: list[pa.Table] = []
        self.traces: set[int] = set()

    def among(self, rejects: pa.Table) -> list[bool]:
        rows = rejects.drop_columns("received_at").to_pylist()
        keys, ids = list(map(_keys, rows)), list(map(_request_ids, rows))
        gone_keys = self.traces | erased.known_keys(self._db, set().union(*keys))
        gone_ids = erased.known_ids(self._db, named := set[str]().union(*ids))
        if named and self.requests:
            gone_ids |= erasing.ids_among(self._db, named, pa.concat_tables(self.requests))
        return [
            not own.isdisjoint(gone_keys)
            or not request_ids.isdisjoint(gone_ids)
            or self._mentions.in_payload(row["payload"] or b"")
            for row, own, request_ids in zip(rows, keys, ids, strict=True)
        ]


def _keys(reject: Row) -> set[int]:
    trace = _TRACE.search(reject["origin"])
    return erased.reject_keys(reject) | ({erasing.trace_key(trace[1])} if trace else set())


def _request_ids(reject: Row) -> set[str]:
    payload = reject["payload"] or b""
    if named := _REQUEST_ID.search(payload):
        return {named[1].decode(errors="replace").strip()}
    return set(filter(_ID.fullmatch, possible_texts(payload))) if is_binary(payload) else set()
