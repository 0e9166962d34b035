"""Puts alarms and incidents into plain words."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from monitor.drift.detector import MODEL_CHANGE
from monitor.drift.model import Evidence, Example, Finding, Point
from monitor.drift.observation import Observation
from monitor.drift.sample import to_datetime
from monitor.drift.signals.catalogue import SIGNALS
from monitor.drift.signals.signal import Signal
from monitor.drift.watch import Alarm
from monitor.text import moment

_PASSAGES_IN_SUMMARY = 5
_LONGEST_NAME = 120


def finding(
    alarm: Alarm, seen: Observation, request_ids: dict[int, str], names: dict[int, str]
) -> Finding:
    signal = None if alarm.lane == MODEL_CHANGE else SIGNALS[alarm.lane]
    watched = names.get(alarm.segment) if alarm.segment else None
    evidence = _of_signal(signal, seen, watched, names) if signal else _of_model(seen, watched)
    evidence.examples = [
        Example(seq=seq, request_id=request_ids[seq]) for seq in seen.examples if seq in request_ids
    ]
    return Finding(
        signal=signal.name if signal else "model_change",
        family=signal.family if signal else "model",
        severity=signal.severity if signal else "notice",
        watched=watched,
        strength=round(seen.strength, 4),
        began_at=to_datetime(alarm.began),
        detected_at=to_datetime(alarm.detected),
        evidence=evidence,
    )


def title(lead: Finding) -> str:
    segment = lead.evidence.segment
    return lead.evidence.title + (f" in {_short(segment)}" if segment else "")


def summary(findings: Sequence[Finding], began_at: datetime, zone: ZoneInfo) -> str:
    """`findings` has the leading one first."""
    lead = findings[0].evidence
    parts = [
        f"{title(findings[0])}. It began at {moment(began_at, zone)}.",
        lead.sentence.removeprefix(_scope(lead.segment)),
    ]
    if lead.segment:
        parts.append(f"Requests outside {_short(lead.segment)} are much as usual.")
    if lead.coincides_with:
        parts.append(f"It came with {_short(lead.coincides_with)}, which is new.")
    if lost := sources(findings):
        shown = ", ".join(map(_short, lost[:_PASSAGES_IN_SUMMARY]))
        parts.append(f"Source documents no longer retrieved: {shown}.")
    if lead.passages:
        shown = ", ".join(map(_short, lead.passages[:_PASSAGES_IN_SUMMARY]))
        parts.append(f"Passages most involved: {shown}.")
    alike = [other for other in findings if other.severity == findings[0].severity]
    others = [text for text in dict.fromkeys(f.evidence.title for f in alike) if text != lead.title]
    if others:
        parts.append(f"Also: {'; '.join(text[0].lower() + text[1:] for text in others[:4])}.")
    return " ".join(parts)


def sources(findings: Sequence[Finding]) -> list[str]:
    return list(dict.fromkeys(name for one in findings for name in one.evidence.sources))


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def _of_signal(
    signal: Signal, seen: Observation, watched: str | None, names: dict[int, str]
) -> Evidence:
    evidence = Evidence(
        title=signal.title,
        sentence="",
        inspect=signal.inspect,
        segment=names.get(seen.blamed) if seen.blamed else None,
        coincides_with=names.get(seen.new_segment) if seen.new_segment else None,
        usual=seen.usual,
        observed=seen.share,
        series=[Point(at=to_datetime(time), value=value) for time, value in seen.series],
        passages=[names[passage] for passage in seen.passages if passage in names],
        sources=[names[source] for source in seen.sources if source in names],
    )
    sentences = []
    if signal.counts:
        sentences.append(
            f"{percent(seen.share)} of {signal.counts}, against {percent(seen.usual)} normally."
        )
    else:
        sentences.append("The same questions find the same best passage with other scores.")
    if quantity := signal.quantity:
        evidence.measure, evidence.is_share = f"median {quantity.label}", False
        evidence.usual, evidence.observed = seen.before, seen.after
        if seen.before is not None and seen.after is not None:
            before, after = (_figure(one) + quantity.unit for one in (seen.before, seen.after))
            sentences.append(f"The {evidence.measure} went from {before} to {after}.")
    evidence.sentence = _scope(evidence.segment or watched) + " ".join(sentences)
    return evidence


def _of_model(seen: Observation, segment: str | None) -> Evidence:
    model = _short((segment or "").partition("=")[2])
    return Evidence(
        title=f"The embedding model changed to {model}",
        sentence=f"It serves {percent(seen.share)} of requests. Its scores get a baseline of their "
        "own; the signals that still compare keep watching.",
        inspect="Check that the index was rebuilt with this model, and run the golden set.",
        observed=seen.share,
    )


def _scope(segment: str | None) -> str:
    return f"In {_short(segment)}: " if segment else ""


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
