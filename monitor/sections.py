"""A report as a list of sections, laid out for a terminal or as Markdown."""

import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from monitor.text import printable

# The daemon makes sections, and need not hold Rich for that.
if TYPE_CHECKING:
    from rich.console import Console

_STYLES = {None: "bold", True: "bold green", False: "bold red"}
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])")
# A forge would notify @name and link #12 or a bare URL, even when they are escaped.
_AUTOLINK = re.compile(r"(?<!\w)[@#](?=\w)|:(?=//)|\bwww(?=\.)")


@dataclass(frozen=True)
class Section:
    title: str
    lines: Sequence[str] = ()
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    """Shown before the lines."""
    passed: bool | None = None
    """Set on the section that gives a verdict."""


def show(sections: Sequence[Section]) -> None:
    from monitor.tabular import terminal

    _print(sections, terminal.console())


def _print(sections: Sequence[Section], console: "Console") -> None:
    from rich.text import Text

    from monitor.tabular import terminal

    for number, section in enumerate(sections):
        if number:
            console.print()
        console.print(Text(printable(section.title), _STYLES[section.passed]))
        if section.rows:
            console.print(terminal.text_table(section.headers, section.rows))
        for line in section.lines:
            console.print(Text(printable(line)), soft_wrap=True)


def to_text(sections: Sequence[Section]) -> str:
    from rich.console import Console

    from monitor.tabular import terminal

    text = io.StringIO()
    _print(sections, Console(file=text, width=terminal.UNFOLDED, color_system=None))
    return text.getvalue()


def to_markdown(sections: Sequence[Section]) -> str:
    """A verdict comes first, where a reader of the pull request starts."""
    blocks = []
    for section in sorted(sections, key=lambda section: section.passed is None):
        blocks.append(f"### {_escaped(section.title)}")
        if section.rows:
            rows = [section.headers, ["---"] * len(section.headers), *section.rows]
            blocks.append("\n".join(map(_markdown_row, rows)))
        if section.lines:
            blocks.append("\n".join(f"- {_escaped(line)}" for line in section.lines))
    return "\n\n".join(blocks) + "\n"


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))
    return _AUTOLINK.sub(r"\g<0>&#8203;", escaped)
