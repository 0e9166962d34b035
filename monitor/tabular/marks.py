"""Yes and no, as people and spreadsheets write them."""

from monitor.errors import InputError
from monitor.tabular.rows import Row

YES = {
    *("1", "1.0", "1,0", "1.00", "1,00", "y", "yes", "t", "true", "x", "relevant"),
    *("✓", "✔", "✅", "☑", "ja", "oui", "sí", "si", "sim"),
    # A spreadsheet saves TRUE and FALSE in its own language.
    *("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"),
}
NO = {
    *("0", "0.0", "0,0", "0.00", "0,00", "n", "no", "f", "false", "not relevant", "irrelevant"),
    *("✗", "✘", "❌", "nein", "non", "não", "nee"),
    *("falsch", "faux", "falso", "onwaar"),
}


def yes_or_no(row: Row, column: str) -> bool | None:
    """None for an empty cell."""
    text = row.get(column)
    mark = text.casefold().rstrip("\N{VARIATION SELECTOR-16}")
    if mark and mark not in YES and mark not in NO:
        raise InputError(f"{row.where(column)}: {text[:40]!r} is not a mark. Write yes or no.")
    return mark in YES if mark else None
