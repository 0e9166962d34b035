"""How a DuckDB column is kept in Postgres. Values travel between the two as text."""

from dataclasses import dataclass

_POSTGRES_TYPES = {
    "BOOLEAN": "boolean",
    "BLOB": "bytea",
    "DATE": "date",
    "DOUBLE": "double precision",
    "FLOAT": "real",
    "TIMESTAMP WITH TIME ZONE": "timestamptz",
    "UBIGINT": "numeric",
    "UUID": "uuid",
    **dict.fromkeys(("TINYINT", "UTINYINT", "SMALLINT", "USMALLINT", "INTEGER"), "integer"),
    **dict.fromkeys(("UINTEGER", "BIGINT"), "bigint"),
}
# Postgres has no NUL in text, so it is written as a non-character and a digit.
_ESCAPE = "\uffff"


def escaped(text: str) -> str:
    return text.replace(_ESCAPE, _ESCAPE + "1").replace("\0", _ESCAPE + "0")


@dataclass(frozen=True)
class StoredColumn:
    name: str
    type: str
    """As DuckDB names it. Lists, maps and structs are kept as JSON."""
    default: str | None

    @property
    def quoted(self) -> str:
        return f'"{self.name}"'

    @property
    def postgres_type(self) -> str:
        return _POSTGRES_TYPES.get(self.type, "text")

    def to_text(self) -> str:
        """DuckDB's SQL for the text that Postgres is sent."""
        value = self.quoted
        if self.type == "VARCHAR":
            return f"replace(replace({value}, '{_ESCAPE}', '{_ESCAPE}1'), chr(0), '{_ESCAPE}0')"
        if self.type == "BLOB":
            return rf"'\x' || hex({value})"
        return f"to_json({value})::VARCHAR" if self._is_nested else f"{value}::VARCHAR"

    def from_text(self) -> str:
        value = self.quoted
        if self.type == "VARCHAR":
            return f"replace(replace({value}, '{_ESCAPE}0', chr(0)), '{_ESCAPE}1', '{_ESCAPE}')"
        if self.type == "BLOB":
            return f"unhex({value}[3:])"
        return f"{value}::JSON::{self.type}" if self._is_nested else f"{value}::{self.type}"

    def from_arrow(self) -> str:
        """Arrow holds these two as plain strings."""
        return f"{self.quoted}::{self.type}" if self.type in ("JSON", "UUID") else self.quoted

    @property
    def _is_nested(self) -> bool:
        return self.type.endswith(("]", ")"))
