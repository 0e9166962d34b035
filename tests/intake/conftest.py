import pytest


@pytest.fixture
def load(ragmon, tmp_path):
    """`load(content, config="[mapping]...")` runs `ragmon ingest --json` on a file of it."""

    def run(content, *options, config=""):
        path, settings = tmp_path / "logs", tmp_path / "ragmon.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        settings.write_text(config)
        return ragmon("--config", settings, "ingest", path, *options or ["--json"])

    return run


@pytest.fixture
def select(ragmon):
    """The stored rows as tuples, or as plain values where there is one column."""

    def run(columns, table="requests ORDER BY seq"):
        rows = ragmon("sql", f"SELECT {columns} FROM {table}", "--json").json
        return [tuple(row.values()) if len(row) > 1 else next(iter(row.values())) for row in rows]

    return run
