"""One pass over all that ragmon keeps, which finds what erasures cover and may remove it.

Each step is safe to repeat, and leaves what the later ones need. So a pass that was cut short is
simply made again.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from monitor.drift.leases import analysis_paused
from monitor.erasure import archives, names, samples, sheets
from monitor.erasure.folders import known_folders
from monitor.erasure.rejects import RejectSearch
from monitor.errors import InputError, StoreUnavailable
from monitor.judge.backlog import CACHE_FOLDER
from monitor.pipelines import pipeline_names
from monitor.replay.golden_replay import drop_from_baseline, lease_name
from monitor.replay.known_answers import watch_known_answers
from monitor.store.state import erased_samples, known_answers, replays, review_queue
from monitor.store.state.erasures import Erasure, FolderKind
from monitor.store.traffic import erased, erasing, own_names, retention, rollups, unused_texts
from monitor.store.traffic.cursor import stored_seqs
from monitor.store.traffic.subject_search import SubjectSearch
from monitor.subjects import SESSION, USER, Mentions
from monitor.workspace import Workspace


@dataclass
class Found:
    requests: int = 0
    sampled: int = 0
    """Of the requests, those that were drawn for review."""
    rejects: int = 0
    traces: int = 0
    """Those with spans that name the subject."""
    passages: int = 0
    """Those of a whole document or pipeline."""
    archived: int = 0
    """Requests and rejects."""
    sheets: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Files that may still hold some of it."""


class Sweep:
    def __init__(self, ws: Workspace, subjects: Sequence[Erasure], *, remove: bool) -> None:
        mapping = ws.settings.mapping
        self.found = Found()
        self._ws, self._db, self._erasures, self._remove = ws, ws.db, subjects, remove
        self._search = SubjectSearch(subjects, {USER: mapping.user_id, SESSION: mapping.session_id})
        self._reject_search = RejectSearch(ws.db, Mentions(one.terms for one in subjects))
        self._sheet_keys = erased_samples.sheet_keys(ws.db, [one.id for one in subjects])

    def run(self, now: datetime, *, in_part: bool = False) -> Found:
        """`in_part` where another machine has files to search, in a pass of its own."""
        self._search.add_passages_of_sources(self._db)
        # Retention must not move rows to the archive from under the pass.
        with self._leases("retention"):
            with self._leases(review_queue.COPYING, *map(lease_name, pipeline_names(self._ws))):
                self._requests(now)
            self._traces()
            self._rejects()
            self._each_file("archive", archives.files_in, self._archive)
        if self._sheet_keys:
            self._each_file("sheets", sheets.files_in, self._sheet)
        # Only these say which requests retrieved a document, so they wait for the archive.
        if not in_part:
            self._passages()
        if self._remove:
            self._what_was_derived()
        return self.found

    def _requests(self, now: datetime) -> None:
        db, named = self._db, names.in_incidents(self._db)
        self._samples(erased_samples.covered(db, self._search), now)
        for seqs in stored_seqs(db, rollups.progress(db)[1]):
            self._check_for_stop()
            found = erasing.requests_among(db, self._search, seqs)
            if len(found):
                self.found.requests += len(found)
                self._samples(erased_samples.among_found(db, found), now)
                if self._remove:
                    own_names.note(db, named, found)
                    erasing.delete_requests(db, found)
                else:
                    self._reject_search.requests.append(found.select(["key"]))
        self.found.sampled = len(self._sheet_keys)

    def _samples(self, covered: dict[int, str], now: datetime) -> None:
        requests = review_queue.with_seqs(self._db, list(covered))
        self._sheet_keys.update(request.sheet_key for request in requests)
        if self._remove:
            samples.blank(self._ws, requests, covered, now)

    def _traces(self) -> None:
        traces = erasing.traces_naming(self._db, self._search)
        self.found.traces = len(traces)
        self._reject_search.traces.update(traces)
        if self._remove:
            erased.add_keys(self._db, traces)
            erasing.delete_spans(self._db)

    def _rejects(self) -> None:
        for page in retention.reject_pages(self._db):
            self._check_for_stop()
            gone = page.filter(self._reject_search.among(page))
            self.found.rejects += len(gone)
            if self._remove and len(gone):
                erasing.delete_rejects(self._db, gone)

    def _archive(self, path: Path) -> None:
        rows = archives.covered(self._db, path, self._search, self._reject_search)
        self.found.archived += len(rows)
        if self._remove and rows:
            archives.remove_rows(path, rows)

    def _sheet(self, path: Path) -> None:
        if sheets.holds(path, self._sheet_keys):
            self.found.sheets.append(path)
            if self._remove:
                sheets.remove_rows(path, self._sheet_keys)

    def _passages(self) -> None:
        passages = erasing.passages_of(self._db, self._erasures)
        self.found.passages = len(passages)
        if self._remove and len(passages):
            with self._db.transaction():
                erased_samples.unname_missing(self._db, passages)
                erasing.delete_passages(self._db, passages)

    def _what_was_derived(self) -> None:
        ws, db = self._ws, self._db
        erasing.delete_thumbs(db, self._search)
        for _ in unused_texts.delete_in_steps(db):
            self._check_for_stop()
        # Release 0.1.0 kept whole answers in them, which may quote a document.
        for pipeline in replays.with_baselines(db):
            with db.transaction():
                drop_from_baseline(ws, pipeline, [])
        with db.lease("known answers"):
            known_answers.outdate_watches(db)
            watch_known_answers(ws)
        with analysis_paused(db):
            names.remove(db, [one.terms for one in self._erasures])
        # A verdict's file is named for a prompt that can no longer be put together.
        cache = ws.settings.data_dir / CACHE_FOLDER
        if (self._sheet_keys or self.found.passages) and cache.exists():
            with self._noting_problems(cache):
                shutil.rmtree(cache)

    def _each_file(
        self, kind: FolderKind, files_in: Callable[[Path], list[Path]], act: Callable[[Path], None]
    ) -> None:
        for folder in known_folders(self._ws, kind):
            if not folder.is_dir():
                if not folder.is_relative_to(self._ws.settings.data_dir):
                    self.found.warnings.append(f"{folder} ({kind}) is not there to be searched.")
                continue
            with self._noting_problems(folder):
                # Unlike a glob, this fails on a folder that cannot be read.
                unfinished = [one for one in folder.iterdir() if one.name.startswith(".part-")]
                for path in files_in(folder):
                    self._check_for_stop()
                    with self._noting_problems(path):
                        act(path)
                for path in unfinished if self._remove else ():
                    if files_in(path):
                        shutil.rmtree(path)

    @contextmanager
    def _noting_problems(self, path: Path) -> Iterator[None]:
        """One bad file must not keep the rest from being erased."""
        try:
            yield
        except InputError as error:
            self.found.problems.append(str(error))
        except OSError as error:
            self.found.problems.append(f"Cannot change {path}: {error.strerror}.")

    def _leases(self, *leases: str) -> ExitStack:
        with ExitStack() as held:
            for name in leases if self._remove else ():
                held.enter_context(self._db.lease(name))
            return held.pop_all()

    def _check_for_stop(self) -> None:
        if self._ws.stopping.is_set():
            raise StoreUnavailable("The daemon is stopping. An erasure goes on at its next start.")
