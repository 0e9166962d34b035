"""The privacy rules of the daemon that last ran on this store."""

from monitor.store.database import Database


def stored(db: Database) -> set[str]:
    return set(db.column("SELECT rule FROM privacy_rules"))


def replace(db: Database, rules: set[str]) -> None:
    with db.transaction():
        db.execute("DELETE FROM privacy_rules")
        db.insert("privacy_rules", [{"rule": rule} for rule in rules])
