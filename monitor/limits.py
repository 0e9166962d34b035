"""The most that ingest accepts. Each is far above what a RAG request needs."""

MIB = 1024 * 1024

MAX_RECORD_BYTES = 8 * MIB
MAX_BODY_BYTES = 64 * MIB
"""An HTTP body, both as sent and after decompression."""
MAX_WAITING_BYTES = 128 * MIB
"""All HTTP bodies that are not yet on disk. Past it, senders are asked to retry."""
MAX_BODY_RECORDS = 500_000
MAX_RESULTS = 10_000
MAX_TAGS = 256
MAX_SCORES = 100
"""Of one request's answer scores that arrive late."""
MAX_SCORE_NAME_LENGTH = 128
MAX_SCORE = 1e100
"""In size. Sums of larger ones could overflow."""
MAX_ID_LENGTH = 4_096
MAX_NAME_LENGTH = 512
KEPT_OF_OVERSIZED = 64 * 1024
"""How much of a record over the size limit is kept in `rejects`."""
