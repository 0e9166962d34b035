"""Turns a filled-in sheet into labels, or lists everything that is wrong with it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from monitor.errors import InputError
from monitor.quality.labels import Label
from monitor.review.cut_off import check_ending
from monitor.review.export import COLUMNS
from monitor.review.matching import Matcher, OtherQueue, key_of, passage_of, passages_listed
from monitor.store.state.review_queue import SampledRequest
from monitor.tabular.marks import yes_or_no
from monitor.tabular.reader import read_table
from monitor.tabular.rows import Row, Table
from monitor.weeks import Week
from monitor.workspace import Workspace

MAX_SHEET_BYTES = 128 * 2**20
PROBLEMS_LISTED = 20
_ANSWERS = ("relevant", "relevant_doc_ids", "missing_doc_ids", "unanswerable", "notes")
_SEEN = re.compile(r"v([0-9]{1,18})")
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
    seen: dict[int, int]
    """By seq, the id of the newest label that was stored when the sheet was exported."""


def read_sheet(
    ws: Workspace,
    data: bytes,
    name: str,
    reviewer: str | None,
    default_reviewer: str,
    pipeline: str | None,
    week: Week | None,
) -> Sheet:
    table = _read(data, name)
    every = list(table.rows)
    problems = [InputError(f"{row.where()}: {row.problem}") for row in every if row.problem]
    every = [row for row in every if not row.problem]
    rows = [row for row in every if any(map(row.get, [*_ANSWERS, "reviewer"]))]
    matcher = Matcher(ws, rows, pipeline, week)
    erased = {key_of(row)[0] for row in rows if matcher.is_erased(row)}
    matched = []
    for row in rows:
        try:
            if any(map(row.get, _ANSWERS)) and not matcher.is_erased(row):
                matched.append((row, matcher.request(row)))
        except InputError as error:
            problems.append(error)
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
            problems.append(error)
    if problems:
        raise _refusal(name, problems)
    warnings = [
        f"Request {draft.request.request_id} is marked unanswerable and also has a relevant "
        "passage. It is counted as unanswerable."
        for draft in drafts.values()
        if draft.unanswerable and draft.relevant
    ]
    if erased:
        warnings.append(
            f"Left out, as erased since the export: {len(erased):,} of the requests. "
            f"{name} still holds them, so delete it."
        )
    if matched:
        warnings += check_ending(table, every, matcher, name)
    seen = {
        request.seq: int(v[1])
        for row, request in matched
        if (v := _SEEN.fullmatch(row.get("labels_seen")))
    }
    # In a fixed order, so that sorting the sheet cannot change which reviewer breaks a tie.
    labels = [(drafts[key].request, drafts[key].label()) for key in sorted(drafts)]
    return Sheet(labels, warnings, seen)


def _read(data: bytes, name: str) -> Table:
    if len(data) > MAX_SHEET_BYTES:
        raise InputError(f"{name} is larger than {MAX_SHEET_BYTES >> 20} MiB.")
    table = read_table(data, name, [*COLUMNS, "relevant_doc_ids"])
    if not table.columns.keys() & {"request_id", "row_key"}:
        raise InputError(f"{name} has no request_id column.")
    if not table.columns.keys() & {"relevant", "relevant_doc_ids"}:
        raise InputError(f"{name} has neither a relevant nor a relevant_doc_ids column.")
    return table


def _refusal(name: str, problems: Sequence[InputError]) -> InputError:
    misplaced = [problem for problem in problems if isinstance(problem, OtherQueue)]
    problems = misplaced[:1] or problems
    count = f"{len(problems)} problems" if len(problems) > 1 else "a problem"
    opening, listed = f"{name} has {count}, so nothing was imported:", problems[:PROBLEMS_LISTED]
    more = [f"and {len(problems) - len(listed)} more."] if len(problems) > len(listed) else []
    refusal = InputError("\n".join([opening, *map(str, listed), *more]))
    refusal.for_browser = "\n".join([opening, *(each.for_browser for each in listed), *more])
    return refusal
