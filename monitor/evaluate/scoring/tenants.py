"""Finds passages that were retrieved for one tenant and belong to another."""

from dataclasses import dataclass

from monitor.evaluate.golden.cases import GoldenSet
from monitor.evaluate.runs.run import Run
from monitor.passages.chunks import prefix_owner

SHARED = {"shared", "public", "global", "common", "all", "*"}


@dataclass(frozen=True)
class Leak:
    case_id: str
    tenant: str
    doc_id: str
    owner: str
    certain: bool
    """False where only the golden set says so: the passage might be shared between tenants."""


def find_leaks(golden: GoldenSet, run: Run) -> list[Leak] | None:
    """None where no case names a tenant. Passages that the reranker dropped count too."""
    tenants = {case.tenant.casefold() for case in golden.described if case.tenant}
    if not tenants:
        return None
    labelled_for: dict[str, set[str]] = {}
    for case in golden.described:
        for doc, grade in case.relevant.items():
            if grade > 0:
                labelled_for.setdefault(doc, set()).add(case.tenant or "shared")
    leaks = []
    for index, case in enumerate(golden.described):
        if not case.tenant:
            continue
        retrieval = run[index]
        for passage in {p.id: p for p in (*retrieval.final_passages, *retrieval.passages)}.values():
            owner = passage.tenant or prefix_owner(passage.id, tenants)
            owners = {owner} if owner else labelled_for.get(passage.id, set())
            if len(owners) == 1 and min(owners).casefold() not in {*SHARED, case.tenant.casefold()}:
                leaks.append(Leak(case.id, case.tenant, passage.id, min(owners), bool(owner)))
    return leaks
