"""Sections laid out for a terminal, or as Markdown for a pull request."""

import io
import re
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from monitor.evaluate.summary import Section
from monitor.text import printable

_PIPE_WIDTH = 240
_STYLES = {"Gate passed": "bold green", "Gate failed": "bold red"}
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])")
# A forge would notify @name and link #12 or a bare URL, even when they are escaped.
_AUTOLINK = re.compile(r"(?<!\w)[@#](?=\w)|:(?=//)|\bwww(?=\.)")


def show(sections: Sequence[Section]) -> None:
    _print(sections, Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH))


def _print(sections: Sequence[Section], console: Console) -> None:
    for number, section in enumerate(sections):
        if number:
            console.print()
        console.print(Text(section.title, _STYLES.get(section.title, "bold")))
        if section.rows:
            table = Table(
                box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
            )
            for header in section.headers:
                table.add_column(header, overflow="fold")
            for row in section.rows:
                table.add_row(*(Text(printable(cell)) for cell in row))
            console.print(table)
        for line in section.lines:
            console.print(Text(printable(line)), soft_wrap=True)


def to_text(sections: Sequence[Section]) -> str:
    text = io.StringIO()
    _print(sections, Console(file=text, width=_PIPE_WIDTH, color_system=None))
    return text.getvalue()


def to_markdown(sections: Sequence[Section]) -> str:
    """The gate's verdict comes first, where a reader of the pull request starts."""
    blocks = []
    for section in sorted(sections, key=lambda section: section.title not in _STYLES):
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
