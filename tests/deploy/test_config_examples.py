import re
import tomllib
from pathlib import Path

import pytest

from monitor.config.loading import load_settings, setting_names

CONFIG = Path(__file__).parents[2] / "config"


def with_examples_in_force(name):
    return re.sub(r"^#(?=\w+ = )", "", (CONFIG / name).read_text(), flags=re.MULTILINE)


@pytest.mark.parametrize("name", ["starter.toml", "full.toml"])
def test_the_lines_in_force_are_the_defaults(name):
    assert load_settings(CONFIG / name) == load_settings()


@pytest.mark.parametrize(
    ("name", "left_out"),
    [("starter.toml", "bot_token"), ("full.toml", "bot_token"), ("full.toml", "webhook_url")],
)
def test_the_examples_load_too(name, left_out, tmp_path):
    path = tmp_path / name
    path.write_text(with_examples_in_force(name).replace(f"\n{left_out} =", "\n#"))
    assert load_settings(path).kafka.bootstrap_servers[0].startswith("kafka-1:")


def test_the_full_example_names_every_setting():
    written = tomllib.loads(with_examples_in_force("full.toml"))
    tables = {name: table for name, table in written.items() if isinstance(table, dict)}
    keys = {f"{name}.{key}" for name, table in tables.items() for key in table}
    assert {*written, *keys} == set(setting_names())
