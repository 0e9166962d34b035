"""Turns one raw record into a validated one."""

import codecs
from collections.abc import Callable

from pydantic import ValidationError
from pydantic_core import from_json

from monitor.config.settings import Settings
from monitor.errors import describe_invalid
from monitor.records import LateFeedback, LogRecord


class RecordParser:
    def __init__(self, settings: Settings) -> None:
        self.parse: Callable[[bytes], LogRecord] = LogRecord.__pydantic_validator__.validate_json
        """Runs for every record, so it must be quick. Raises ValidationError."""

    def second_look(self, payload: bytes, error: ValidationError) -> LogRecord | LateFeedback | str:
        """What a payload that failed `parse` is after all, or the reason to reject it."""
        try:
            if payload.startswith(codecs.BOM_UTF8):
                payload = payload.removeprefix(codecs.BOM_UTF8)
                return self.parse(payload)
        except ValidationError as without_mark:
            error = without_mark
        lacks = {problem["loc"] for problem in error.errors() if problem["type"] == "missing"}
        if lacks >= {("query",), ("retrieved_doc_ids",)} and "feedback" in from_json(payload):
            try:
                return LateFeedback.model_validate_json(payload)
            except ValidationError as not_feedback:
                error = not_feedback
        return describe_invalid(error)

    def keepable(self, payload: bytes) -> bytes:
        """What may be stored of a rejected record."""
        return payload
