"""Adds cases to a golden set without duplicates, and without undoing anyone's edits."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from monitor.evaluate.golden.cases import Case, case_id


@dataclass
class Merged:
    cases: list[Case]
    added: int = 0
    updated: int = 0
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
        merged.updated += new != old
        merged.cases[place] = new
    return merged


def identities(case: Case) -> list[str]:
    """A case is the same as another with its question and tenant, or with its id."""
    return [case_id(case.question, case.tenant), case.id] if case.question else [case.id]


def _disagree(old: Case, new: Case) -> bool:
    rejected = any(old.relevant.get(doc, 1) <= 0 for doc in new.relevant)
    answered = any(grade > 0 for grade in old.relevant.values())
    return rejected or (answered if new.should_abstain else old.should_abstain)


def _completed(old: Case, new: Case) -> Case:
    added = {doc: grade for doc, grade in new.relevant.items() if doc not in old.relevant}
    return replace(
        old,
        relevant={**old.relevant, **added},
        should_abstain=old.should_abstain or new.should_abstain,
        passage_hashes={**new.passage_hashes, **old.passage_hashes},
    )


def _with_labels_of(old: Case, new: Case) -> Case:
    relevant = {doc: max(old.relevant.get(doc, 0), grade) for doc, grade in new.relevant.items()}
    return replace(
        old, relevant=relevant, should_abstain=new.should_abstain, passage_hashes=new.passage_hashes
    )
