"""What a restored store takes over from the one that it replaces."""

import pyarrow as pa

from monitor.store.database import Database

TOKEN_TABLES = ("tokens", "token_secrets")


def add_missing(db: Database, table: str, earlier: pa.Table) -> None:
    """For a table whose rows are never changed."""
    db.execute(f"INSERT INTO {table} FROM earlier EXCEPT FROM {table}", earlier=earlier)


def follow_tokens(db: Database, earlier: dict[str, pa.Table]) -> None:
    """Each token that the earlier store knew is as it was there, with its links and sessions.

    One that only the backup knows stays, and keeps its name.
    """
    if (tokens := earlier.get("tokens")) is None:
        return
    with db.transaction():
        db.execute(
            """
            MERGE INTO tokens t USING earlier e USING (secret_hash)
            WHEN MATCHED THEN UPDATE SET revoked_at = least(t.revoked_at, e.revoked_at)
            """,
            earlier=tokens,
        )
        db.execute(
            """
            INSERT INTO tokens BY NAME FROM earlier ANTI JOIN tokens USING (secret_hash)
            WHERE revoked_at IS NOT NULL
                OR name NOT IN (SELECT name FROM tokens WHERE revoked_at IS NULL)
            """
        )
        db.execute(
            "DELETE FROM token_secrets WHERE token_hash IN (SELECT secret_hash FROM earlier)"
        )
        if (secrets := earlier.get("token_secrets")) is not None:
            db.insert("token_secrets", secrets)
        db.invalidate("tokens")
