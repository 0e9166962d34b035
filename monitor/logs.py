"""The daemon's own log: JSON Lines for machines, text for a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime

from monitor.config.core import LogSettings
from monitor.text import printable

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "color_message"}
# Their routine lines are noise, and some would show a URL that holds a secret.
_LIBRARY_LEVELS = {
    "apscheduler": logging.ERROR,
    "httpcore": logging.WARNING,
    "httpx": logging.WARNING,
    "kafka": logging.CRITICAL,
    "openai": logging.WARNING,
    "uvicorn": logging.WARNING,
}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        extra = {key: value for key, value in vars(record).items() if key not in _BUILT_IN}
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            entry = {"time": at, "level": level, "logger": record.name, "message": message}
            return json.dumps(entry | extra | ({"traceback": trace} if trace else {}), default=str)
        line = " ".join([at, f"{level:7}", message, *(f"{k}={v}" for k, v in extra.items())])
        return f"{printable(line)}\n{trace}".rstrip()


def configure_logging(settings: LogSettings) -> None:
    as_json = settings.format == "json" or (settings.format == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(level=settings.level.upper(), handlers=[handler], force=True)
    for name, level in _LIBRARY_LEVELS.items():
        logging.getLogger(name).setLevel(level)
