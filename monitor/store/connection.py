"""Until ingest/kafka/fetch.py takes `BATCH_ROWS`."""

from monitor.store import BATCH_ROWS

ROW_GROUP = BATCH_ROWS
