"""How much memory a value takes, for the bounds on what is held at once."""

from typing import Any

_ENTRY_WEIGHT = 32


def weight_of(value: Any) -> int:
    """Roughly its bytes in memory."""
    if type(value) is str:
        return len(value)
    if type(value) is dict:
        return (
            _ENTRY_WEIGHT * len(value) + sum(map(len, value)) + sum(map(weight_of, value.values()))
        )
    if type(value) is list:
        return _ENTRY_WEIGHT * len(value) + sum(map(weight_of, value))
    return 0
