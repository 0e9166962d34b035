"""The database: all SQL, the migrations and the single writer."""

BATCH_ROWS = 32_768
"""The number of requests that is cheapest to write, or to delete, at once."""
