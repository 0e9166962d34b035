"""Tells by a preset's signature which tool wrote a record, and where its results are."""

import re
from typing import Any, NamedTuple

from monitor.passages.presets import PRESETS, recognised
from monitor.passages.results import tool_of
from monitor.tabular.lists import structure
from monitor.tabular.rows import column_name

_QUESTION = ("query", "question")
_USABLE_IN_A_PATH = re.compile(r"[^.\[\]]{1,200}(\.[^.\[\]]{1,200}){0,9}")


class Recognised(NamedTuple):
    preset: str
    """Empty where the list is, and so could be any tool's."""
    list_at: str = ""
    """The key of a list of the tool's results, in a record of the team's own."""
    reply_at: str = ""
    """Likewise of the tool's whole reply."""
    asked_at: tuple[str, ...] = ()
    """The keys of such a record that spell a name of the question in another way."""

    @property
    def paths(self) -> dict[str, tuple[str, ...]]:
        """Those of each field of `[mapping]`."""
        own = PRESETS[self.preset].record.paths if self.preset else {}
        if not (self.list_at or self.reply_at):
            return own
        paths: dict[str, tuple[str, ...]] = {"results": (self.list_at,)}
        if self.reply_at:
            paths = {field: tuple(f"{self.reply_at}.{p}" for p in own[field]) for field in own}
        asked = (*_QUESTION, *self.asked_at, *(p for p in own.get("query", ()) if "." not in p))
        return paths | {"query": (*asked, *paths.get("query", ()))}


def recognise(record: dict[str, Any]) -> Recognised | None:
    """None also where two fields hold results, since either could be the list to score."""
    if name := recognised("record", record):
        return Recognised(name)
    found: list[tuple[Recognised, str, object]] = []
    for key, logged in record.items():
        value = structure(logged) if type(logged) is str else logged
        if type(value) is list and value and (name := tool_of(value[0])):
            found.append((Recognised(name, list_at=key), key, value))
        elif type(value) is dict and (name := recognised("record", value)):
            found.append((Recognised(name, reply_at=key), key, value))
    if len(found) != 1 or not _USABLE_IN_A_PATH.fullmatch(found[0][1]):
        return None
    # Kept as it was parsed, which is most of the work for a printed list.
    place, key, record[key] = found[0]
    asked = (key for key in record if key not in _QUESTION and column_name(key) in _QUESTION)
    return place._replace(asked_at=tuple(filter(_USABLE_IN_A_PATH.fullmatch, asked)))
