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
    *("score_scale", "empty", "one_list", "hub", "copies", "tied", "short", "dropped", "overdue"),
    *("strangers", "reordered", "reranked", "not_reranked", "low_scores", "top_down", "top_up"),
    *("word_match", "gap_down", "gap_up"),
]


class Group:
    """An alert's notices are shown with it, and do not move its times."""

    def __init__(self, first: Finding) -> None:
        self.first = first
        self.core = [first]
        self.extra: list[Finding] = []

    @property
    def ended_at(self) -> datetime | None:
        # Passages that are back stay overdue until they are asked for, which dates the end late.
        prompt = any(one.test == "dropped" for one in self.core)
        return _end(self.core) and _end([f for f in self.core if not prompt or f.test != "overdue"])

    @property
    def recovering_since(self) -> datetime | None:
        calm = [one.ended_at or one.recovering_since for one in self.core]
        return None if self.ended_at or None in calm else max(filter(None, calm))

    @property
    def findings(self) -> list[Finding]:
        """The leading one first. Of those that say the same thing, only the most telling."""
        bar = _STRONG * max(one.strength * (one.test in _PRIORITY) for one in self.core)
        over = self.ended_at or self.recovering_since

        def rank(f: Finding) -> tuple[bool, bool, int, float]:
            return bool(f.ended_at and not over), f.strength < bar, _priority(f), -f.strength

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
        """A fault that plainly began later, or lies in another segment, is another incident."""
        if not self.is_open_at(finding.began_at if finding.test else finding.detected_at):
            return False
        first, own = self.first, finding.watched
        segments = {one.watched for one in self.core}
        if own and None not in segments and any(_siblings(own, other) for other in segments):
            return False
        earliest = finding.earliest_at or finding.began_at
        related = finding.aspect == "feedback" and first.family == "retrieval"
        related |= any(one.kind == finding.kind for one in self.core)
        if related and (own in segments or None in segments or not finding.test):
            # A slight shift is found late, and its onset is vague.
            return not finding.sudden or earliest <= first.detected_at + _SAME_ONSET
        onset = earliest if finding.sudden else finding.began_at
        together = finding.began_at + _SAME_ONSET >= (first.earliest_at or first.began_at)
        return together and onset <= first.detected_at + _SAME_ONSET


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
        causes = [one for one in reversed(groups) if one.shares_cause_with(finding)]
        if causes:
            min(causes, key=lambda one: one.first.watched != finding.watched).core.append(finding)
        else:
            groups.append(Group(finding))
    return groups


def _siblings(segment: str, other: str | None) -> bool:
    """Two values of one tag, such as two tenants."""
    tag = segment.partition("=")[0]
    return segment != other and tag != "query_length" and (other or "").startswith(f"{tag}=")


def _end(findings: Sequence[Finding]) -> datetime | None:
    ends = [finding.ended_at for finding in findings if finding.ended_at]
    return max(ends) if len(ends) == len(findings) else None


def _priority(finding: Finding) -> int:
    return _PRIORITY.index(finding.test) if finding.test in _PRIORITY else len(_PRIORITY)
