"""Reads settings from TOML and the environment, and explains mistakes in them."""

import json
import os
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from monitor.config.settings import Settings
from monitor.errors import InputError, describe_problem

_PREFIX = "RAGMON_"


def load_settings(config: Path | None = None, data_dir: Path | None = None) -> Settings:
    """Each source overrides the one before: the file, the environment, then `data_dir`."""
    values = _merged(_read_file(config) if config else {}, _read_environment())
    if data_dir:
        values["data_dir"] = data_dir
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems = [
            _unknown(".".join(map(str, problem["loc"])))
            if problem["type"] == "extra_forbidden"
            else describe_problem(problem)
            for problem in error.errors()
        ]
        raise InputError("Unusable settings. " + "\n".join(problems)) from None


def setting_names(model: type[BaseModel] = Settings) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield name
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from (f"{name}.{key}" for key in setting_names(field.annotation))


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None


def _read_environment() -> dict[str, Any]:
    """A variable for one key overrides one for its whole table."""
    values: dict[str, Any] = {}
    for variable in sorted(os.environ, key=len):
        if not variable.upper().startswith(_PREFIX):
            continue
        keys = variable[len(_PREFIX) :].lower().split("__")
        if keys[0] not in Settings.model_fields:
            _refuse_mistyped(variable, ".".join(keys))
        elif text := os.environ[variable]:
            try:
                value: Any = json.loads(text) if _is_table(keys) else text
            except ValueError:
                raise InputError(f"Unusable settings. {variable} is a table. Use JSON.") from None
            for key in reversed(keys):
                value = {key: value}
            values = _merged(values, value)
    return values


def _is_table(keys: list[str]) -> bool:
    """Any other setting reads its own text, be it a number or a list."""
    kind: Any = Settings
    for key in keys:
        if get_origin(kind) is dict:
            kind = get_args(kind)[1]
        elif field := getattr(kind, "model_fields", {}).get(key):
            kind = field.annotation
        else:
            return False
    kind = get_args(kind)[0] if NoneType in get_args(kind) else kind
    return get_origin(kind) is dict or hasattr(kind, "model_fields")


def _refuse_mistyped(variable: str, name: str) -> None:
    """Others may be no setting at all, such as those that Kubernetes adds for a service."""
    if "." in name or name in {known.replace(".", "_") for known in setting_names()}:
        closest = _closest(name)
        hint = closest and f" Did you mean {_PREFIX}{closest.upper().replace('.', '__')}?"
        raise InputError(f"{variable} is not a setting.{hint}")


def _unknown(name: str) -> str:
    closest = _closest(name)
    return f"{name} is not a setting." + (closest and f" Did you mean {closest}?")


def _closest(name: str) -> str:
    names = list(setting_names())
    misplaced = [known for known in names if known.split(".")[-1] == name.split(".")[-1].lower()]
    close = get_close_matches(name.lower(), misplaced or names, n=1, cutoff=0 if misplaced else 0.6)
    return close[0] if close else ""


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in over.items()
    }
