"""Puts incidents into plain words."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from monitor.drift.model import Finding, Mark
from monitor.text import moment, shorten

_NAMED_IN_SUMMARY = 5
_LONGEST_NAME = 120


def title(lead: Finding) -> str:
    segment = lead.evidence.segment
    return lead.evidence.title + (f" in {short(segment)}" if segment else "")


def summary(
    findings: Sequence[Finding], began_at: datetime, mark: Mark | None, zone: ZoneInfo
) -> str:
    """`findings` has the leading one first."""
    lead = findings[0].evidence
    parts = [
        f"{title(findings[0])}. It began at {moment(began_at, zone)}.",
        lead.sentence.removeprefix(scope(lead.segment)),
    ]
    if lead.segment:
        parts.append(f"Requests outside {short(lead.segment)} do not show this.")
    if lead.coincides_with:
        parts.append(f"It came with {short(lead.coincides_with)}, which is new.")
    if mark:
        parts.append(f'The last change before it was "{mark.text}", at {moment(mark.at, zone)}.')
    for what, named in (("Source documents", sources(findings)), ("Passages", lead.passages)):
        if named:
            shown = ", ".join(map(short, named[:_NAMED_IN_SUMMARY]))
            parts.append(f"{what} most involved: {shown}.")
    alike = [other for other in findings if other.severity == findings[0].severity]
    others = [text for text in dict.fromkeys(f.evidence.title for f in alike) if text != lead.title]
    if others:
        parts.append(f"Also: {'; '.join(text[0].lower() + text[1:] for text in others[:4])}.")
    return " ".join(parts)


def sources(findings: Sequence[Finding]) -> list[str]:
    return next((one.evidence.sources for one in findings if one.evidence.sources), [])


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def scope(segment: str | None) -> str:
    return f"In {short(segment)}: " if segment else ""


def short(name: str) -> str:
    return shorten(name, _LONGEST_NAME)
