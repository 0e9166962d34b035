"""Failures that a user can act on. Anything else is a bug and keeps its traceback."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails


class RagmonError(Exception):
    """Shown to the user as it stands, so the message names the cause and the fix.

    Words about options, commands or headers go `in_terminal`, which scripts get too. A person in a
    browser gets those `in_browser` in their place.
    """

    def __init__(
        self, message: str | None = None, *, in_terminal: str = "", in_browser: str = ""
    ) -> None:
        super().__init__(" ".join(filter(None, (message, in_terminal))))
        self.for_browser = " ".join(filter(None, (message, in_browser)))


class InputError(RagmonError):
    """A file, argument or setting cannot be used."""


class NotFound(InputError):
    """What was asked for by its id is not stored."""


class TooLarge(InputError):
    """The input is past a stated limit."""


class StoreUnavailable(RagmonError):
    """The store cannot take writes just now. The same call may work later."""


class StoreDamaged(StoreUnavailable):
    """Some of what was stored cannot be read. `what` is that alone, without the advice."""

    def __init__(self, message: str, what: str = "") -> None:
        super().__init__(message)
        self.what = what


class CompactionFailed(RagmonError):
    """The store is whole, and still holds the bytes of what was deleted."""


def describe_invalid(error: "ValidationError", most: int = 3) -> str:
    """The fields at fault and why, without their values, which may be private."""
    problems = error.errors(include_url=False, include_input=False)
    return "; ".join(map(describe_problem, problems[:most]))


def describe_problem(problem: "ErrorDetails") -> str:
    field = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message


class StoreInUse(RagmonError):
    """Another process has the store to itself."""
