"""What an alert says, whichever channel carries it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

# An alert needs someone now; a notice is worth knowing.
Severity = Literal["alert", "notice"]


@dataclass(frozen=True)
class Message:
    """Plain text, which each channel escapes. It leaves the daemon, so it holds no questions.

    A link is a label and a path on the daemon, such as ("Open the report", "/reports/2026-W50").
    """

    title: str
    lines: Sequence[str] = ()
    links: Sequence[tuple[str, str]] = ()

    def absolute_links(self, base_url: str) -> list[tuple[str, str]]:
        # Quoted again, leaving escapes alone, so that no character can end a link early.
        return [
            (label, base_url.rstrip("/") + quote(path, safe="/?&=#%+:,"))
            for label, path in self.links
        ]
