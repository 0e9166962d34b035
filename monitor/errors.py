"""Failures that a user can act on. Anything else is a bug and keeps its traceback."""

from pydantic import ValidationError


class RagmonError(Exception):
    """Shown to the user as it stands, so the message names the cause and the fix."""


class InputError(RagmonError):
    """A file, argument or setting cannot be used."""


class StoreUnavailable(RagmonError):
    """The store cannot take writes just now. The same call may work later."""


def describe_invalid(error: ValidationError, most: int = 3) -> str:
    """The fields at fault and why, without their values, which may be private."""
    problems = error.errors(include_url=False, include_input=False)
    return "; ".join(
        ": ".join(
            filter(None, [".".join(map(str, p["loc"])), p["msg"].removeprefix("Value error, ")])
        )
        for p in problems[:most]
    )
