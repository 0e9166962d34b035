"""Removes what the settings say must never be stored."""

import re
from functools import cached_property, lru_cache
from typing import Any

import pyarrow as pa
from pydantic_core import to_json

from monitor.config.field_paths import dropped_paths, mapped_paths
from monitor.config.settings import Settings
from monitor.ingest.column_checks import Mask
from monitor.ingest.json_object import as_object
from monitor.ingest.mapping import DISPLACED
from monitor.ingest.private_columns import ColumnRedactor
from monitor.ingest.redaction import FREE_TEXT, PHONE_KEY, PHONE_VALUE, redactor, signs
from monitor.records import IDENTITY_FIELDS, LogRecord
from monitor.tabular.paths import FieldPath
from monitor.text import unescaped

_EXACT = LogRecord.model_fields.keys() - FREE_TEXT
"""Ids, names, numbers and times. Redacting them would merge passages or requests."""
_LONGEST_REMEMBERED = 4096


class Privacy:
    def __init__(self, settings: Settings) -> None:
        privacy, mapped = settings.privacy, mapped_paths(settings.mapping)
        self.redacts = bool(privacy.redact or privacy.patterns)
        self._phones = "phone" in privacy.redact
        self._redact = redactor(privacy.redact, privacy.patterns)
        self._signs = signs(privacy.redact, privacy.patterns)
        # The same passages, keys and tags come back in request after request.
        self._redact_short = lru_cache(4096)(self._redact)
        dropped = dropped_paths(settings)
        self._drops_query = "query" in dropped
        self._dropped = [
            FieldPath.parse(DISPLACED * times + path) for path in dropped for times in range(3)
        ]
        exact = {path for field in _EXACT for path in mapped.get(field, ())} | _EXACT
        self._exact_in_logs = {re.sub(r"\[.*?\]", "", path) for path in exact}
        # Bare digits are known for a phone number by their key, which the mapping replaces.
        self._logged_keys = {
            field: path
            for field in IDENTITY_FIELDS
            for path in filter(PHONE_KEY.search, mapped.get(field, ()))
        }
        self.drops = bool(dropped)
        self.is_on = self.redacts or self.drops

    def clean(self, record: dict[str, Any]) -> None:
        """For a record, or a part of one, whose fields have the record's own names."""
        self.drop(record)
        self.redact(record)

    def redact(self, record: dict[str, Any]) -> None:
        if self.redacts:
            for name in list(record):
                if name not in _EXACT:
                    value = self._redacted(record.pop(name), self._logged_keys.get(name, name))
                    record[name if name in FREE_TEXT else self.redacted_text(name)] = value

    def redact_columns(self, columns: dict[str, pa.Array]) -> Mask:
        """As `redact`. Gives the rows that it cannot vouch for."""
        return self._column_redactor.clean(columns)

    @cached_property
    def _column_redactor(self) -> ColumnRedactor:
        phone_fields = list(self._logged_keys) if self._phones else None
        return ColumnRedactor(self._signs, self.redacted_text, self.redact, phone_fields)

    def keepable(self, payload: bytes) -> bytes:
        """What may be stored of a rejected record."""
        if not self.is_on:
            return payload
        if (record := as_object(payload)) is not None:
            self.drop(record)
            return to_json(self._redacted(record, "", "") if self.redacts else record)
        if self._dropped:
            return b""  # There is no telling where the dropped fields are.
        # Without the NULs, text in UTF-16 can be searched too.
        return self.redacted_text(payload.replace(b"\0", b"").decode(errors="replace")).encode()

    def redacted_text(self, text: str) -> str:
        redact = self._redact_short if len(text) <= _LONGEST_REMEMBERED else self._redact
        text = redact(text)
        if "\\" in text:
            # Text may hold JSON, whose escapes hide an address or touch a number.
            plain = unescaped(text)
            if (redacted := redact(plain)) != plain:
                return redacted
        return text

    def drop(self, record: dict[str, Any]) -> None:
        had_query = self._drops_query and "query" in record
        for path in self._dropped:
            path.remove(record)
        if had_query:
            record["query"] = ""

    def _redacted(self, value: Any, key: str, path: str | None = None) -> Any:
        """With a `path`, the value is part of a raw log, whose exact fields are left alone."""
        if type(value) is list:
            return [self._redacted(item, key, path) for item in value]
        if type(value) is dict:
            return {
                self.redacted_text(name): self._redacted(
                    item, name, None if path is None else f"{path}.{name}" if path else name
                )
                for name, item in value.items()
            }
        if type(value) not in (str, int) or (path in self._exact_in_logs and _is_word(value)):
            return value
        text = str(value)
        if self._phones and PHONE_VALUE.fullmatch(text) and PHONE_KEY.search(key):
            return "[phone]"
        if type(value) is str:
            return self.redacted_text(value)
        is_card = len(text) in (15, 16) and not key.lower().endswith(("id", "ids"))
        return "[card]" if is_card and self._redact(text) == "[card]" else value


def _is_word(value: str | int) -> bool:
    """A rejected record may hold anything in an id's place. Prose there is still redacted."""
    return len(str(value).split(None, 2)) <= 2
