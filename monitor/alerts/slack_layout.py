"""An event as a Slack message that stays within Slack's limits and pings no one."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from html import escape
from typing import Any

from monitor.alerts.events import Event

_HEADER_LENGTH = 150
_SECTION_LENGTH = 3000
_LINE_LENGTH = 900
# Slack is known to fail on messages of about 13,000 characters.
_BODY_LENGTH = 6000
_LINKS_LENGTH = 3000
_LATE = timedelta(minutes=10)
_ICONS = {"alert": "🔴", "notice": "🟡", "resolved": "✅", "announcement": "📋"}


def layout(event: Event, base_url: str, now: datetime) -> dict[str, Any]:
    title = f"{_ICONS[event.severity if event.kind == 'firing' else event.kind]} {event.headline}"
    header = _fit(title, _HEADER_LENGTH)
    lines = [_fit(line, _LINE_LENGTH) for line in event.message.lines if line.strip()]
    if header != _fit(title, _LINE_LENGTH):
        lines.insert(0, _fit(event.headline, _LINE_LENGTH))
    shown = _first_that_fit(lines, _BODY_LENGTH)
    if len(shown) < len(lines):
        shown.append(f"… and {len(lines) - len(shown)} more lines; see `ragmon alerts`.")

    # Plain text, so that the * and _ in an id are not taken for formatting.
    blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(header)}]
    blocks += [{"type": "section", "text": _plain(text)} for text in _sections(shown)]
    links = [
        f"<{escape(url, quote=False)}|{_fit(label, 80)}>"
        for label, url in event.message.absolute_links(base_url)
    ]
    if row := "  ".join(_first_that_fit(links, _LINKS_LENGTH)):
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": row}})
    if now - event.at > _LATE:
        delay = f"Delivered late: this dates from {event.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC."
        blocks.append({"type": "context", "elements": [_plain(delay)]})
    notification = "\n".join([header, *_first_that_fit(shown, _LINE_LENGTH * 2)])
    return {"text": notification, "blocks": blocks, "unfurl_links": False}


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": text, "emoji": False}


def _fit(text: str, most: int) -> str:
    """Escaped, and cut to `most` without splitting an escape."""
    escaped = escape(text, quote=False)
    if _length(escaped) <= most:
        return escaped
    characters = [escape(character, quote=False) for character in text[:most]]
    return "".join(_first_that_fit(characters, most - 1, gap=0)) + "…"


def _length(text: str) -> int:
    """In UTF-16 units, the strictest way to count an emoji."""
    return len(text.encode("utf-16-le")) // 2


def _first_that_fit(parts: Sequence[str], most: int, gap: int = 2) -> list[str]:
    taken = []
    for part in parts:
        most -= _length(part) + gap
        if most < 0:
            break
        taken.append(part)
    return taken


def _sections(lines: list[str]) -> list[str]:
    sections = []
    while taken := _first_that_fit(lines, _SECTION_LENGTH):
        sections.append("\n".join(taken))
        lines = lines[len(taken) :]
    return sections
