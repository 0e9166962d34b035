"""Yes and no, as people and spreadsheets write them."""

import re
import unicodedata

from monitor.errors import InputError
from monitor.tabular.rows import Row

YES = {
    *("1", "1.0", "y", "yes", "t", "true", "x", "relevant"),
    *("✓", "✔", "✅", "☑", "ja", "oui", "sí", "si", "sim"),
    # A spreadsheet saves TRUE and FALSE in its own language.
    *("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"),
}
NO = {
    *("0", "0.0", "n", "no", "f", "false", "not relevant", "irrelevant"),
    *("✗", "✘", "❌", "nein", "non", "não", "nee"),
    *("falsch", "faux", "falso", "onwaar"),
}
_DECORATION = re.compile(r"(?<=^[01])([.,]0+)?(e[-+]?0+)?$|\N{VARIATION SELECTOR-16}$")


def read_mark(text: str) -> bool | None:
    """None where the text is neither."""
    mark = _DECORATION.sub("", unicodedata.normalize("NFKC", text).casefold())
    return True if mark in YES else False if mark in NO else None


def yes_or_no(row: Row, column: str) -> bool | None:
    """None for an empty cell."""
    text = row.get(column)
    mark = read_mark(text)
    if text and mark is None:
        raise InputError(f"{row.where(column)}: {text[:40]!r} is not a mark. Write yes or no.")
    return mark
