"""Paths into a JSON record, such as `input.question`, `results[].id` or `choices[0].text`.

A key may itself hold dots, a key applies to each item of a list, and a path may lead on into text
that holds JSON.
"""

import re
from collections.abc import Collection
from typing import Any

from monitor.tabular.lists import structure

_STEP = re.compile(r"\[(-?\d+)\]|(\[\*?\])(?=\[)|\[\*?\]|([^.\[\]]+)")
_EACH = None
_Step = str | int | None


class FieldPath:
    """The first step of a path, linked to the rest."""

    def __init__(self, steps: list[_Step]) -> None:
        self._step = steps[0]
        self._next = FieldPath(steps[1:]) if steps[1:] else None
        self._keys: list[tuple[str, FieldPath | None]] = []
        """Each way to spell the start of the path as one key, with what then remains."""
        if isinstance(self._step, str):
            self._keys.append((self._step, self._next))
            longer = self._next._keys if self._next else []
            self._keys += [(f"{self._step}.{key}", rest) for key, rest in longer]

    @classmethod
    def parse(cls, text: str) -> "FieldPath":
        found = [step for step in _STEP.findall(text) if any(step)]
        return cls([int(index) if index else _EACH if each else key for index, each, key in found])

    def find(self, value: Any) -> Any:
        """None where the record has nothing there."""
        if type(value) is dict:
            for key, rest in self._keys:
                if key in value:
                    found = rest.find(_opened(value, key)) if rest else value[key]
                    if found is not None:
                        return found
        elif type(value) is list:
            return self._find_in_list(value)
        # An empty cell stays one, however deep the path: it means "no results", not "absent".
        return "" if value == "" else None

    def starts_among(self, keys: Collection[object]) -> bool:
        return any(key in keys for key, _ in self._keys)

    def is_among(self, keys: Collection[object]) -> bool:
        return any(key in keys and not rest for key, rest in self._keys)

    def is_in(self, value: Any) -> bool:
        """Whether the place is there, even with a null in it."""
        value = structure(value) if type(value) is str else value
        if type(value) is dict:
            for key, rest in self._keys:
                if key in value and (not rest or rest.is_in(value[key])):
                    return True
            return False
        step, rest = self._step, self._next
        if type(value) is not list or type(step) is not int:
            return type(value) is list and step is _EACH
        return -len(value) <= step < len(value) and (not rest or rest.is_in(value[step]))

    def remove(self, value: Any) -> None:
        """Also removes the objects and lists that this leaves empty."""
        if type(value) is dict:
            for key, rest in self._keys:
                if key not in value:
                    continue
                if rest:
                    rest.remove(_opened(value, key))
                if not rest or _is_hollow(value[key]):
                    del value[key]
        elif type(value) is list:
            self._remove_from_list(value)

    def _find_in_list(self, items: list[Any]) -> Any:
        step, rest = self._step, self._next
        if type(step) is int:
            if not -len(items) <= step < len(items):
                return None
            return rest.find(_opened(items, step)) if rest else items[step]
        if not rest:
            try:
                return [item[step] for item in items]
            except (KeyError, TypeError):
                pass
        each = rest if rest and step is _EACH else self
        found = [each.find(_opened(items, index)) for index in range(len(items))]
        return None if found and found.count(None) == len(found) else found

    def _remove_from_list(self, items: list[Any]) -> None:
        step, rest = self._step, self._next
        if type(step) is int:
            if -len(items) <= step < len(items):
                if rest:
                    rest.remove(_opened(items, step))
                else:
                    items[step] = None
            return
        if not rest:
            try:
                for item in items:
                    del item[step]
                return
            except (KeyError, TypeError):
                pass
        each = rest if rest and step is _EACH else self
        for index in range(len(items)):
            each.remove(_opened(items, index))


def _opened(holder: Any, key: str | int) -> Any:
    value = holder[key]
    if type(value) is str:
        holder[key] = value = structure(value)
    return value


def _is_hollow(value: Any) -> bool:
    if type(value) is list:
        return value.count({}) == len(value) or all(map(_is_hollow, value))
    return value is None or value in ({}, "")
