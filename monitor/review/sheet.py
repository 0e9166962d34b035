"""Turns a filled-in sheet into labels, or lists everything that is wrong with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from monitor.errors import InputError
from monitor.quality.labels import Label
from monitor.review.export import COLUMNS
from monitor.review.matching import Matcher, passage_of, passages_listed
from monitor.store.state.review_queue import SampledRequest
from monitor.tabular.marks import yes_or_no
from monitor.tabular.reader import read_table
from monitor.tabular.rows import Row
from monitor.weeks import Week
from monitor.workspace import Workspace

MAX_SHEET_BYTES = 128 * 2**20
PROBLEMS_LISTED = 20
_ANSWERS = ("relevant", "relevant_doc_ids", "missing_doc_ids", "unanswerable", "notes")
_NOTHING = {"none", "no", "0", "-", "n/a", "[]"}


@dataclass
class _Draft:
    """What one reviewer's rows say about one request."""

    request: SampledRequest
    reviewer: str
    marks: dict[str, bool] = field(default_factory=dict)
    marked_in: dict[str, str] = field(default_factory=dict)
    named: set[str] = field(default_factory=set)
    said_no: bool = False
    unanswerable: bool = False
    notes: dict[str, None] = field(default_factory=dict)

    def add(self, row: Row) -> None:
        self._add_mark(row)
        self.named |= self._listed(row, "missing_doc_ids") | self._listed(row, "relevant_doc_ids")
        unanswerable = yes_or_no(row, "unanswerable")
        self.unanswerable |= bool(unanswerable)
        self.said_no |= unanswerable is False or bool(row.get("relevant_doc_ids"))
        if row.get("notes"):
            self.notes[row.get("notes")] = None

    @property
    def relevant(self) -> frozenset[str]:
        return frozenset(self.named).union(doc for doc, mark in self.marks.items() if mark)

    def label(self) -> Label:
        notes = "\n".join(sorted(self.notes))
        if self.unanswerable:
            return Label(self.reviewer, unanswerable=True, notes=notes)
        shown, relevant = frozenset(self.request.shown_doc_ids), self.relevant
        return Label(
            self.reviewer,
            relevant & shown,
            (shown - relevant).intersection(self.marks),
            relevant - shown,
            none_relevant=self.said_no and not relevant & shown,
            notes=notes,
        )

    def _add_mark(self, row: Row) -> None:
        mark = yes_or_no(row, "relevant")
        if mark is None:
            return
        doc, where = passage_of(row, self.request), row.where("relevant")
        self.said_no |= not mark
        if doc is None and mark:
            raise InputError(f"{where}: it says yes, but the row names no passage.")
        if doc is not None and self.marks.setdefault(doc, mark) != mark:
            raise InputError(
                f"{where}: it contradicts {self.marked_in[doc]} about the same passage."
            )
        if doc is not None:
            self.marked_in[doc] = where

    def _listed(self, row: Row, column: str) -> set[str]:
        cell = row.get(column)
        if not cell or (cell.casefold() in _NOTHING and cell not in self.request.shown_doc_ids):
            return set()
        return passages_listed(row, column, self.request)


@dataclass(frozen=True)
class Sheet:
    labels: list[tuple[SampledRequest, Label]]
    warnings: list[str]


def read_sheet(
    ws: Workspace,
    data: bytes,
    name: str,
    reviewer: str | None,
    default_reviewer: str,
    pipeline: str | None,
    week: Week | None,
) -> Sheet:
    problems: list[str] = []
    rows = _answered_rows(data, name, problems)
    matcher = Matcher(ws, rows, pipeline, week)
    matched = []
    for row in rows:
        try:
            if any(map(row.get, _ANSWERS)):
                matched.append((row, matcher.request(row)))
        except InputError as error:
            problems.append(str(error))
    # A name typed once stands for its request, and for the whole sheet if it is the only one.
    names = {row.get("reviewer") for row in rows} - {""}
    usual = next(iter(names)) if len(names) == 1 else default_reviewer
    by_request = {
        request.seq: row.get("reviewer") for row, request in matched if row.get("reviewer")
    }
    drafts: dict[tuple[int, str], _Draft] = {}
    for row, request in matched:
        who = reviewer or row.get("reviewer") or by_request.get(request.seq, usual)
        try:
            drafts.setdefault((request.seq, who), _Draft(request, who)).add(row)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise _refusal(name, problems)
    warnings = [
        f"Request {draft.request.request_id} is marked unanswerable and also has a relevant "
        "passage. It is counted as unanswerable."
        for draft in drafts.values()
        if draft.unanswerable and draft.relevant
    ]
    # In a fixed order, so that sorting the sheet cannot change which reviewer breaks a tie.
    return Sheet([(drafts[key].request, drafts[key].label()) for key in sorted(drafts)], warnings)


def _answered_rows(data: bytes, name: str, problems: list[str]) -> list[Row]:
    if len(data) > MAX_SHEET_BYTES:
        raise InputError(f"{name} is larger than {MAX_SHEET_BYTES >> 20} MiB.")
    table = read_table(data, name, [*COLUMNS, "relevant_doc_ids"])
    if not table.columns.keys() & {"request_id", "row_key"}:
        raise InputError(f"{name} has no request_id column.")
    if not table.columns.keys() & {"relevant", "relevant_doc_ids"}:
        raise InputError(f"{name} has neither a relevant nor a relevant_doc_ids column.")
    rows = []
    for row in table.rows:
        if row.problem:
            problems.append(f"{row.where()}: {row.problem}")
        elif any(map(row.get, [*_ANSWERS, "reviewer"])):
            rows.append(row)
    return rows


def _refusal(name: str, problems: Sequence[str]) -> InputError:
    count = f"{len(problems)} problems" if len(problems) > 1 else "a problem"
    lines = [f"{name} has {count}, so nothing was imported:", *problems[:PROBLEMS_LISTED]]
    if len(problems) > PROBLEMS_LISTED:
        lines.append(f"and {len(problems) - PROBLEMS_LISTED} more.")
    return InputError("\n".join(lines))
