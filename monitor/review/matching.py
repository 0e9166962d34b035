"""Finds the request and passage that a row means, though a spreadsheet may have rewritten ids."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal

from monitor.errors import InputError
from monitor.store import review_queue
from monitor.store.review_queue import SampledRequest
from monitor.tabular.rows import Row, split_list
from monitor.weeks import Week
from monitor.workspace import Workspace

_NUMBER = re.compile(r"[-+]?\d{1,100}([.,]\d{1,100})?(e[-+]?\d{1,3})?", re.IGNORECASE)
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet may read as a date, a time, an amount, a truth value or a formula.
_REWRITABLE = re.compile(rf"([\d\s.,:/+\-%$()et]|{_MONTH}|[ap]m)+|true|false|['=+\-@].*", re.I)
_BEYOND_ASCII = re.compile(r"[^ ->@-~]+")
_DIGITS_KEPT = 15


class Matcher:
    """Goes by the row_key column, and without it by the ids."""

    def __init__(
        self, ws: Workspace, rows: Sequence[Row], pipeline: str | None, week: Week | None
    ) -> None:
        self._pipeline, self._week = pipeline, week
        keys = {_key(row)[0] for row in rows}
        ids = {row.get("request_id") for row in rows if not row.get("row_key")}
        numeric = any(map(_NUMBER.fullmatch, ids))
        found = review_queue.named_in_sheet(ws.db, keys, ids, numeric_ids=numeric)
        self._by_key = {request.sheet_key: request for request in found}
        by_id = defaultdict(list)
        for request in found:
            by_id[request.request_id.strip()].append(request)
        self._by_id = {
            cell: [request for match in _meant(cell, by_id) for request in by_id[match]]
            for cell in ids
        }
        # Where ids repeat from week to week, the sheet belongs to the queue that has them all.
        self._ids_in_queue = Counter(
            queue
            for requests in self._by_id.values()
            for queue in {(request.pipeline, request.week) for request in requests}
        )

    def request(self, row: Row) -> SampledRequest:
        key, cell = _key(row)[0], row.get("request_id")
        if not key:
            return self._request_by_id(row, cell)
        request = self._by_key.get(key)
        if request is None:
            raise InputError(f"{row.where('row_key')}: this row is from no review queue here.")
        if cell and not _could_have_become(request.request_id, cell):
            raise _moved(row, "request_id", request.request_id)
        if self._pipeline not in (None, request.pipeline) or self._week not in (None, request.week):
            raise InputError(
                f"{row.where()}: it is from the queue of {request.pipeline}, {request.week}, "
                "which is not the one asked for."
            )
        return request

    def _request_by_id(self, row: Row, cell: str) -> SampledRequest:
        if not cell:
            raise InputError(f"{row.where('request_id')}: a marked row needs its request_id.")
        pipeline = self._pipeline or row.get("pipeline")
        week = str(self._week or row.get("week")).upper()
        found = self._by_id[cell]
        # A sheet's own columns only choose among several, since people put all sorts in them.
        narrowed = [r for r in found if pipeline in ("", r.pipeline) and week in ("", str(r.week))]
        if narrowed or self._pipeline or self._week:
            found = narrowed
        if len(found) > 1:
            everything = len(self._by_id)
            found = [
                r for r in found if self._ids_in_queue[r.pipeline, r.week] == everything
            ] or found
        if len(found) == 1:
            return found[0]
        where = f"{row.where('request_id')}: {cell[:80]!r}"
        if not found:
            queue = "that review queue" if self._pipeline or self._week else "any review queue"
            raise InputError(f"{where} is not in {queue}.")
        if len({(request.pipeline, request.week) for request in found}) == len(found):
            raise InputError(f"{where} is in several queues. Give --week and --pipeline.")
        raise InputError(f"{where} could be several requests. Keep the export's row_key column.")


def passage_of(row: Row, request: SampledRequest) -> str | None:
    """The passage that the row is about, or None where it is about the whole request."""
    cell, place, shown = row.get("doc_id"), _key(row)[1], request.shown_doc_ids
    keyed = shown[int(place)] if place.isdecimal() and int(place[:9]) < len(shown) else None
    if keyed and (not cell or _could_have_become(keyed, cell)):
        return keyed
    if not cell:
        return None
    doc = _one_of(row, "doc_id", cell, request)
    if doc is None:
        raise InputError(
            f"{row.where('doc_id')}: {cell[:80]!r} was not retrieved for this request. "
            "A passage that retrieval missed goes under missing_doc_ids."
        )
    if keyed:
        raise _moved(row, "doc_id", keyed)
    return doc


def passages_listed(row: Row, column: str, request: SampledRequest) -> set[str]:
    """The ids in a cell, with those of the request's own passages restored."""
    cell, known = row.get(column), _retrieved(request)
    if cell in known:
        return {known[cell]}
    listed = set()
    for item in split_list(cell):
        parts = item.split()
        for part in parts if item not in known and known.keys() & parts else [item]:
            doc = _one_of(row, column, part, request)
            if doc is None and _ROUNDED.fullmatch(part):
                raise InputError(
                    f"{row.where(column)}: the spreadsheet has rounded an id to {part}. "
                    "Format the column as text and type the id again."
                )
            listed.add(doc or part)
    return listed


def _one_of(row: Row, column: str, cell: str, request: SampledRequest) -> str | None:
    known = _retrieved(request)
    found = _meant(cell, known)
    if len(found) > 1:
        raise InputError(
            f"{row.where(column)}: {cell!r} could be {found[0]!r} or {found[1]!r}. "
            "Format the column as text and type the id again."
        )
    return known[found[0]] if found else None


def _retrieved(request: SampledRequest) -> dict[str, str]:
    return {doc.strip(): doc for doc in [*request.retrieved_doc_ids, *request.final_doc_ids] if doc}


def _key(row: Row) -> tuple[str, str]:
    key, _, place = row.get("row_key").lower().partition("-")
    return key, place


def _meant(cell: str, ids: Collection[str]) -> list[str]:
    if cell in ids:
        return [cell]
    if _NUMBER.fullmatch(cell):
        return [each for each in ids if _same_number(each, cell)]
    return [each for each in ids if _folded(each) == _folded(cell)]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def _could_have_become(original: str, cell: str) -> bool:
    original = original.strip()
    if _NUMBER.fullmatch(original) and _NUMBER.fullmatch(cell):
        return _same_number(original, cell)
    # Saving in a narrower encoding turns letters into question marks, or into other letters.
    kept, now = (_BEYOND_ASCII.sub("?", _folded(text)) for text in (original, cell))
    return kept == now or bool(_REWRITABLE.fullmatch(original[:60]))


def _same_number(original: str, cell: str) -> bool:
    """Whether the cell is the id as a number: without its zeros, or with only its first digits."""
    if not _NUMBER.fullmatch(original):
        return False
    exact, shown = (Decimal(text.replace(",", ".")) for text in (original, cell))
    last_shown = int(shown.as_tuple().exponent) if "e" in cell.lower() else 0
    last_kept = (
        shown.adjusted() + 1 - _DIGITS_KEPT if cell.endswith("0") or "e" in cell.lower() else 0
    )
    place = max(last_shown, last_kept)
    return abs(exact - shown) < Decimal(10) ** place if place > 0 else exact == shown


def _moved(row: Row, column: str, exported: str) -> InputError:
    return InputError(
        f"{row.where(column)}: it holds {row.get(column)[:80]!r}, but this row was exported with "
        f"{exported[:80]!r}. Was it edited, or were only some columns sorted?"
    )
