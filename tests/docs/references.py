"""Writes the reference pages from the code. `make docs` runs this."""

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path

import typer
from pydantic import BaseModel
from pydantic_core import PydanticUndefined

from monitor.cli.main import app
from monitor.config.settings import Settings
from monitor.exporter.collectors import all_collectors
from monitor.exporter.registry import MAX_LABEL_LENGTH, MAX_SERIES
from monitor.exporter.traffic import MAX_PIPELINE_MODELS

DOCS = Path(__file__).parents[2] / "docs"
GENERATED = "<!-- Written by `make docs` from the code. -->"

COMMANDS = """# Commands

`ragmon [--config FILE] [--data-dir DIR] COMMAND`. `RAGMON_CONFIG` and `RAGMON_DATA_DIR` stand for
the two options. A command gives the same result whether or not the daemon is running.

With `--json`, standard output is one strict JSON value. Progress and warnings go to standard error.
`--pipeline` may be left out where there is only one.

| Exit status | Meaning |
|---|---|
| 0 | Done, also when some records were rejected |
| 1 | A gate failed |
| 2 | Unusable input or settings |
"""
SETTINGS = """# Settings

None is needed to start. Settings come from the TOML file that `--config` names, and
`RAGMON_<SECTION>__<KEY>` overrides one: `RAGMON_HTTP__PORT=9000`. In a variable, write a list or a
table as JSON. [`config/starter.toml`](../config/starter.toml) is a short example.

Those that decide shared results are [recorded in the store](operations.md#shared-settings), and
commands follow them without being given the file.
"""
METRICS = f"""# Metrics

`GET /metrics` serves these, and the standard process metrics as `ragmon_process_*`.

- A value that is not known is absent, never 0.
- The recent window is `metrics.window_seconds` by the requests' own timestamps, so loading or
  replaying old records moves neither its gauges nor the histograms. Histograms count from the
  daemon's start. Percentiles are exact up to 50,000 requests in the window, and sampled above that.
- Traffic metrics cover at most {MAX_PIPELINE_MODELS} pairs of pipeline and embedding model, the
  busiest first. No metric has more than {MAX_SERIES:,} series, or a label longer than
  {MAX_LABEL_LENGTH} characters.
- Values are worked out in the background, so a scrape does not wait for the store.
- Among replicas, only the leader exports the store's figures, so `sum` over them is right. After a
  hand-over they are absent for a scrape or two. Each exports its own: `ragmon_process_*`, and those
  marked with an asterisk.
"""


def _table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def leaf_commands(group=None, path="ragmon"):
    group = group or typer.main.get_command(app)
    for name, command in group.commands.items():
        is_group = hasattr(command, "commands")
        if not command.hidden and (not is_group or command.invoke_without_command):
            yield f"{path} {name}", command
        if is_group:
            yield from leaf_commands(command, f"{path} {name}")


def _parameter(parameter):
    is_option = parameter.param_type_name == "option"
    name = ", ".join(parameter.opts + parameter.secondary_opts)
    notes = [parameter.help or ""]
    if parameter.required and is_option:
        notes.append("Required.")
    elif parameter.default and not isinstance(parameter.default, bool):
        notes.append(f"Default: `{getattr(parameter.default, 'value', parameter.default)}`.")
    return [f"`{name if is_option else name.upper()}`", " ".join(notes)]


def commands_page():
    parts = [COMMANDS]
    for path, command in leaf_commands():
        parts.append(f"## {path}\n\n{command.help.strip()}\n")
        if shown := [_parameter(each) for each in command.params if not each.hidden]:
            parts.append(_table(["Takes", "Meaning"], shown))
    return parts


def _default(value):
    if value in (None, [], {}, (), PydanticUndefined):
        return ""
    return f"`{json.dumps(value, default=str)}`"


def _meanings(table):
    """The docstring under each key."""
    found = {}
    for owner in reversed(table.__mro__[: table.__mro__.index(BaseModel)]):
        [definition] = ast.parse(inspect.getsource(owner)).body
        for key, after in pairwise(definition.body):
            if isinstance(key, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[key.target.id] = after.value.value
    return found


def settings_page():
    parts = [SETTINGS]
    top = Settings.model_fields["data_dir"]
    row = ["`data_dir`", _default(top.default), _meanings(Settings)["data_dir"]]
    parts.append(_table(["Key", "Default", "Meaning"], [row]))
    for name, section in Settings.model_fields.items():
        if isinstance(section.default, BaseModel):
            fields, meanings = section.annotation.model_fields, _meanings(section.annotation)
            rows = [
                [f"`{key}`", _default(field.default), meanings[key]]
                for key, field in fields.items()
            ]
            parts.append(f"## [{name}]\n")
            parts.append(_table(["Key", "Default", "Meaning"], rows))
    return parts


def metrics_page():
    rows = [
        [
            f"`{metric.name}`" + " \\*" * collector.per_replica,
            metric.kind,
            ", ".join(metric.labels),
            metric.help,
        ]
        for collector in all_collectors([])
        for metric in collector.metrics
    ]
    return [METRICS, _table(["Name", "Type", "Labels", "Meaning"], rows)]


def pages():
    built = {"commands": commands_page(), "settings": settings_page(), "metrics": metrics_page()}
    return {
        DOCS / f"{name}.md": "\n".join([*parts, GENERATED, ""]) for name, parts in built.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
