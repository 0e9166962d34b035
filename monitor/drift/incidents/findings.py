"""Turns an alarm and its figures into a finding, with names in place of hashes."""

from monitor.drift.alarms import Alarm
from monitor.drift.detect import cusum
from monitor.drift.incidents.explain import percent, scope, short
from monitor.drift.incidents.observation import Observation, Witness
from monitor.drift.model import Evidence, Example, Finding, Point
from monitor.drift.sample import to_datetime
from monitor.drift.signals.catalogue import SIGNALS
from monitor.drift.signals.news import NEW_MODEL
from monitor.drift.signals.signal import Signal
from monitor.store.traffic.drift_requests import Names
from monitor.text import ERASED


def finding(alarm: Alarm, seen: Observation, names: Names) -> Finding:
    signal = SIGNALS[alarm.signal]
    effect = float(cusum.level(seen.share) - cusum.level(seen.usual)) / signal.dispersion**0.5
    over = alarm.ended or alarm.recovering
    return Finding(
        signal=signal.name,
        test=signal.key,
        aspect=signal.aspect,
        family=signal.family,
        severity="alert" if alarm.alert_from else "notice",
        watched=_segment(alarm, names),
        strength=round(effect * seen.reach**0.5, 4),
        excess=round(seen.share - seen.usual, 4),
        excess_error=round(seen.error, 4),
        sudden=alarm.sudden,
        earliest_at=to_datetime(alarm.earliest.time),
        began_at=to_datetime(alarm.began.time),
        detected_at=to_datetime(alarm.alert_from or alarm.detected.time),
        recovering_since=to_datetime(over.time) if over and not alarm.ended else None,
        ended_at=to_datetime(max(alarm.ended.time, alarm.detected.time)) if alarm.ended else None,
        evidence=_evidence(signal, alarm, seen, names),
    )


def _evidence(signal: Signal, alarm: Alarm, seen: Observation, names: Names) -> Evidence:
    def examples(seqs: list[int]) -> list[Example]:
        stored = [seq for seq in seqs if seq in names.request_ids]
        return [Example(seq=seq, request_id=names.request_ids[seq]) for seq in stored]

    evidence = Evidence(
        title=signal.title,
        sentence="",
        inspect=signal.inspect,
        segment=_segment(alarm, names),
        coincides_with=names.segments.get(seen.new_segment) if seen.new_segment else None,
        usual=seen.usual,
        observed=seen.share,
        series=[Point(at=to_datetime(time), value=value) for time, value in seen.series],
        passages=_named(seen.passages, names.passages),
        sources=_named(seen.sources, names.sources),
        examples=examples(seen.examples),
        pair=pair if len(pair := examples(seen.pair)) == 2 else [],
    )
    if signal is NEW_MODEL and evidence.coincides_with:
        evidence.title += f" to {short(evidence.coincides_with.partition('=')[2])}"
        evidence.segment = evidence.coincides_with = None
    sentences = [
        f"{percent(seen.share)} of {signal.counts}, against {percent(seen.usual)} normally."
    ]
    if quantity := signal.quantity:
        evidence.measure, evidence.is_share = f"median {quantity.label}", False
        evidence.usual, evidence.observed = seen.before, seen.after
        if seen.before is not None and seen.after is not None:
            before, after = (_figure(one) + quantity.unit for one in (seen.before, seen.after))
            sentences.append(f"The {evidence.measure} went from {before} to {after}.")
    if signal.shows != "news" and not alarm.alert_from:
        sentences.append(
            f"By {alarm.harmless}, retrieval is no worse, so this is learnt as normal."
            if alarm.harmless
            else "Nothing shows it to be for the worse so far."
        )
    evidence.sentence = scope(evidence.segment) + " ".join(sentences)
    return evidence


def _segment(alarm: Alarm, names: Names) -> str | None:
    return names.segments.get(alarm.segment, ERASED) if alarm.segment else None


def _named(witnesses: list[Witness], lists: dict[int, list[str | None]]) -> list[str]:
    named = (name for seq, rank in witnesses for name in lists.get(seq, [])[rank : rank + 1])
    return list(dict.fromkeys(filter(None, named)))


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
