"""One fault makes one incident: decides which findings belong together, and which one leads."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from monitor.drift.model import Finding

# Signals of different families share a cause when they began this close together.
_SAME_ONSET = timedelta(minutes=15)
# A notice may be the first sign of a fault that is an alert within this time.
_FORERUNNER = timedelta(hours=12)
# The most telling signal leads, among those that moved at least this far beside the strongest.
_STRONG = 0.6
_PRIORITY = [
    "empty_results",
    "crowding",
    "near_duplicates",
    "low_scores",
    "short_results",
    "silent_passages",
    "top_score",
    "ranking",
    "reranking",
    "repeated_queries",
    "score_spread",
    "latency",
    "thumbs_down",
]


class Group:
    """An alert's notices are shown with it, and do not move its times."""

    def __init__(self, first: Finding) -> None:
        self.first = first
        self.core = [first]
        self.extra: list[Finding] = []

    @property
    def ended_at(self) -> datetime | None:
        return _end(self.core)

    @property
    def findings(self) -> list[Finding]:
        """The leading one first. Those that say the same thing are shown as one."""
        bar = _STRONG * max(f.strength for f in self.core if self._began_with(f))

        def rank(f: Finding) -> tuple[bool, bool, int, float]:
            return not self._began_with(f), f.strength < bar, _priority(f), -f.strength

        alike: dict[str, list[Finding]] = {}
        for finding in sorted(self.core, key=rank) + self.extra:
            alike.setdefault(finding.evidence.title, []).append(finding)
        return [
            same[0].model_copy(
                update={"detected_at": min(f.detected_at for f in same), "ended_at": _end(same)}
            )
            for same in alike.values()
        ]

    def is_open_at(self, moment: datetime) -> bool:
        return self.ended_at is None or moment <= self.ended_at

    def shares_cause_with(self, finding: Finding) -> bool:
        if not self.is_open_at(finding.detected_at):
            return False
        if self._began_with(finding):
            return True
        related = any(member.family == finding.family for member in self.core)
        return related and not _lies_outside(self.findings[0], finding)

    def _began_with(self, finding: Finding) -> bool:
        return finding.began_at <= self.first.detected_at + _SAME_ONSET


def group(findings: Sequence[Finding]) -> list[Group]:
    """`findings` are in the order of their detection."""
    groups = _gather(finding for finding in findings if finding.severity == "alert")
    groups += [Group(finding) for finding in findings if finding.family == "model"]
    alone = []
    for notice in findings:
        if notice.severity == "notice" and notice.family != "model":
            causes = (
                one
                for one in groups
                if one.first.family in ("retrieval", "model")
                and one.first.began_at <= notice.detected_at + _FORERUNNER
                and one.first.began_at <= (notice.ended_at or one.first.began_at)
                and one.is_open_at(notice.began_at)
            )
            if cause := next(causes, None):
                cause.extra.append(notice)
            else:
                alone.append(notice)
    return sorted(groups + _gather(alone), key=lambda one: one.first.detected_at)


def _gather(findings: Iterable[Finding]) -> list[Group]:
    groups: list[Group] = []
    for finding in findings:
        if cause := next((one for one in groups if one.shares_cause_with(finding)), None):
            cause.core.append(finding)
        else:
            groups.append(Group(finding))
    return groups


def _lies_outside(lead: Finding, finding: Finding) -> bool:
    """It is in another value of the lead's tag, such as another tenant, or far wider than it."""
    segment, other = lead.evidence.segment, finding.evidence.segment or finding.watched
    if not segment or segment == other or segment.startswith("query_length="):
        return False
    if not other:
        return finding.strength > 2 * lead.strength
    return segment.partition("=")[0] == other.partition("=")[0]


def _end(findings: Sequence[Finding]) -> datetime | None:
    ends = [finding.ended_at for finding in findings if finding.ended_at]
    return max(ends) if len(ends) == len(findings) else None


def _priority(finding: Finding) -> int:
    return _PRIORITY.index(finding.signal) if finding.signal in _PRIORITY else len(_PRIORITY)
