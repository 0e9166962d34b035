"""The engine that replicas share: Postgres and Delta Lake store, and DuckDB computes."""
