"""Moved to `monitor.sections`."""

from collections.abc import Iterable
from typing import Any

from monitor import sections


def _moved(old: Iterable[Any]) -> list[sections.Section]:
    passed = {"Gate passed": True, "Gate failed": False}
    return [sections.Section(s.title, s.lines, s.headers, s.rows, passed.get(s.title)) for s in old]


def show(old: Iterable[Any]) -> None:
    sections.show(_moved(old))


def to_text(old: Iterable[Any]) -> str:
    return sections.to_text(_moved(old))


def to_markdown(old: Iterable[Any]) -> str:
    return sections.to_markdown(_moved(old))
