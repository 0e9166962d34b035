"""Tables for a terminal."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from monitor.text import printable

# Folding lines to a width that a pipe does not have would split values.
UNFOLDED = 100_000


def console() -> Console:
    return Console(width=None if sys.stdout.isatty() else UNFOLDED)


def text_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Cells are shown as text, never as markup. None is an empty cell."""
    columns = [Column(Text(printable(header)), overflow="fold") for header in headers]
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
    return table
