"""Finds the request and passage that a row means, though a spreadsheet may have rewritten ids."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from monitor.errors import InputError
from monitor.review.export import NOTHING_FOUND
from monitor.review.spreadsheet_ids import NUMBER, ROUNDED, Ids, could_have_become
from monitor.store.state import review_extras, review_queue
from monitor.store.state.review_queue import REPLACED, SampledRequest
from monitor.tabular.lists import split_list
from monitor.tabular.rows import Row
from monitor.weeks import Week
from monitor.workspace import Workspace

_RETYPE = "Format the column as text and type the id again."


class OtherQueue(InputError):
    """Said once for a whole sheet, and not for each of its rows."""

    def __init__(self, row: Row, request: SampledRequest) -> None:
        super().__init__(
            f"{row.where()}: it is from the queue of {request.pipeline}, {request.week}, "
            "which is not the one asked for.",
            in_browser="Open that queue under Review, and upload it there.",
        )


class Matcher:
    """Goes by the row_key column, and without it by the ids."""

    def __init__(
        self, ws: Workspace, rows: Sequence[Row], pipeline: str | None, week: Week | None
    ) -> None:
        self._pipeline, self._week = pipeline, week
        self._extras = set(review_extras.seqs(ws.db))
        keys = {key_of(row)[0] for row in rows}
        ids = {row.get("request_id") for row in rows if not row.get("row_key")}
        numeric = any(map(NUMBER.fullmatch, ids))
        found = review_queue.named_in_sheet(ws.db, keys, ids, numeric_ids=numeric)
        self._by_key = {request.sheet_key: request for request in found}
        by_id = defaultdict(list)
        for request in found:
            if not request.erasure:
                by_id[request.request_id].append(request)
        known = Ids(by_id)
        self._by_id = {
            cell: [request for meant in known.meant_by(cell) for request in by_id[meant]]
            for cell in ids
        }
        # Where ids repeat from week to week, the sheet belongs to the queue that has them all.
        self._ids_in_queue = Counter(
            queue
            for requests in self._by_id.values()
            for queue in {(request.pipeline, request.week) for request in requests}
        )

    def keyed(self, key: str) -> SampledRequest | None:
        return self._by_key.get(key)

    def is_erased(self, row: Row) -> bool:
        request = self.keyed(key_of(row)[0])
        return bool(request and request.erasure)

    def request(self, row: Row) -> SampledRequest:
        key, cell = key_of(row)[0], row.get("request_id")
        if not key:
            return self._request_by_id(row, cell)
        request = self._by_key.get(key)
        if request is None:
            raise InputError(f"{row.where('row_key')}: this row is from no review queue here.")
        if cell and not could_have_become(request.request_id, cell):
            raise _moved(row, "request_id", request.request_id)
        if not self._is_asked_for(request):
            raise OtherQueue(row, request)
        return request

    def _is_asked_for(self, request: SampledRequest) -> bool:
        # A later week's sample may have taken an extra request over while the sheet was out.
        moved = request.seq in self._extras and request.batch != REPLACED
        in_week = moved or self._week in (None, request.week)
        return in_week and self._pipeline in (None, request.pipeline)

    def _request_by_id(self, row: Row, cell: str) -> SampledRequest:
        if not cell:
            raise InputError(f"{row.where('request_id')}: a marked row needs its request_id.")
        found = self._by_id[cell]
        pipeline, week = row.get("pipeline"), row.get("week").upper()
        # A sheet's own columns only choose among several, since people put all sorts in them.
        found = [r for r in found if pipeline in ("", r.pipeline)] or found
        found = [r for r in found if week in ("", str(r.week))] or found
        if found and not any(map(self._is_asked_for, found)):
            raise OtherQueue(row, found[0])
        found = list(filter(self._is_asked_for, found))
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
            raise InputError(
                f"{where} is in several queues.", in_terminal="Give --week and --pipeline."
            )
        raise InputError(f"{where} could be several requests. Keep the export's row_key column.")


def passage_of(row: Row, request: SampledRequest) -> str | None:
    """The passage that the row is about, or None where it is about the whole request."""
    cell, place, shown = row.get("doc_id"), key_of(row)[1], request.shown_doc_ids
    keyed = {str(n): doc for n, doc in enumerate(shown)}.get(place)
    if keyed and not cell and row.get("passage") == NOTHING_FOUND:
        raise InputError(f"{row.where()}: this request's passages are known now. Export again.")
    if keyed and (not cell or could_have_become(keyed, cell)):
        return keyed
    if not cell:
        return None
    doc = _one_of(_retrieved(request), cell, row.where("doc_id"))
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
    listed = set()
    for item in [cell] if cell in known else split_list(cell):
        parts = re.split(r"[\s,;]+", item)
        for part in parts if item not in known and any(one in known for one in parts) else [item]:
            doc = _one_of(known, part, row.where(column))
            if doc is None and ROUNDED.fullmatch(part):
                raise InputError(
                    f"{row.where(column)}: the spreadsheet has rounded an id to {part}. {_RETYPE}"
                )
            listed.add(doc or part)
    return listed


def _one_of(known: Ids, cell: str, where: str) -> str | None:
    found = known.meant_by(cell)
    if len(found) > 1:
        raise InputError(f"{where}: {cell!r} could be {found[0]!r} or {found[1]!r}. {_RETYPE}")
    return found[0] if found else None


def _retrieved(request: SampledRequest) -> Ids:
    return Ids(filter(None, [*request.retrieved_doc_ids, *request.final_doc_ids]))


def key_of(row: Row) -> tuple[str, str]:
    key, _, place = row.get("row_key").lower().partition("-")
    return key, place


def _moved(row: Row, column: str, exported: str) -> InputError:
    return InputError(
        f"{row.where(column)}: it holds {row.get(column)[:80]!r}, but this row was exported with "
        f"{exported[:80]!r}. Was it edited, or were only some columns sorted?"
    )
