"""Adds cases to a golden set without duplicates, and without undoing anyone's edits."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from monitor.evaluate.golden.cases import Case, case_id
from monitor.passages.matching import matches, same_passage
from monitor.passages.passage import Passage


@dataclass
class Merged:
    cases: list[Case]
    added: int = 0
    conflicts: list[str] = field(default_factory=list)
    """The cases that the two sides label differently."""


def merge(existing: Iterable[Case], incoming: Iterable[Case], prefer_incoming: bool) -> Merged:
    merged = Merged(list(existing))
    places = {key: place for place, case in enumerate(merged.cases) for key in identities(case)}
    for case in incoming:
        place = next((places[key] for key in identities(case) if key in places), None)
        if place is None:
            places |= dict.fromkeys(identities(case), len(merged.cases))
            merged.cases.append(case)
            merged.added += 1
            continue
        old = merged.cases[place]
        if _disagree(old, case):
            merged.conflicts.append(old.id)
        if prefer_incoming:
            new = _with_labels_of(old, case)
        else:
            new = old if _disagree(old, case) else _completed(old, case)
        merged.cases[place] = new
    return merged


def identities(case: Case) -> list[str]:
    """A case is the same as another with its question and tenant, or with its id."""
    return [case_id(case.question, case.tenant), case.id] if case.question else [case.id]


def _disagree(old: Case, new: Case) -> bool:
    overruled = [one for one in old.passages if old.relevant[one.id] <= 0]
    rejected = any(same_passage(label, one) for label in overruled for one in new.passages)
    answered = any(grade > 0 for grade in old.relevant.values())
    return rejected or (answered if new.should_abstain else old.should_abstain)


def _completed(old: Case, new: Case) -> Case:
    """A passage that the case has already, under whatever id, only gains what was not known."""
    labels, incoming = old.passages, list(enumerate(new.passages))
    known = set()
    for label in labels:
        for match in matches(label, incoming):
            known.add(match.passage.id)
            if match.how != "overlap" and not label.text:
                label.text, label.text_hash = match.passage.text, match.passage.text_hash
            label.source = label.source or match.passage.source
    # An id that now stands for another text leaves the file's label as it is, for `check` to flag.
    added = [one for _, one in incoming if one.id not in known and one.id not in old.relevant]
    grades = {**new.relevant, **old.relevant}
    merged = old.with_passages((one, grades[one.id]) for one in (*labels, *added))
    return replace(merged, should_abstain=old.should_abstain or new.should_abstain)


def _with_labels_of(old: Case, new: Case) -> Case:
    def grade(passage: Passage) -> float:
        earlier = (old.relevant[one.id] for one in old.passages if same_passage(one, passage))
        return max([new.relevant[passage.id], *earlier])

    merged = old.with_passages((passage, grade(passage)) for passage in new.passages)
    return replace(merged, should_abstain=new.should_abstain)
