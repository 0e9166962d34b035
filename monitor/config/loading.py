"""Reads settings from TOML and the environment, and explains mistakes in them."""

import os
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_settings import EnvSettingsSource, SettingsError
from pydantic_settings.main import BaseSettings

from monitor.config.settings import Settings
from monitor.errors import InputError, describe_problem

_PREFIX = "RAGMON_"


class _FromEnvironment(Settings, BaseSettings):  # type: ignore[misc]
    """Tells pydantic-settings which variables hold lists and tables."""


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
    for variable in os.environ:
        if variable.startswith(_PREFIX):
            _refuse_mistyped(variable)
    source = EnvSettingsSource(
        _FromEnvironment, env_prefix=_PREFIX, env_nested_delimiter="__", env_ignore_empty=True
    )
    try:
        return source()
    except SettingsError as error:
        raise InputError(f"Unusable settings in the environment: {error}. Use JSON.") from None


def _refuse_mistyped(variable: str) -> None:
    """pydantic-settings passes over a variable whose section it does not know."""
    name = variable.removeprefix(_PREFIX).lower().replace("__", ".")
    if name.split(".")[0] in Settings.model_fields:
        return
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
