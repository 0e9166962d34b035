"""Names some 64-bit keys in a statement."""

from collections.abc import Collection

import pyarrow as pa

# A join with an Arrow table costs a millisecond more, however short that is.
_MOST_WRITTEN_OUT = 64


def key_list(keys: Collection[int]) -> tuple[str, dict[str, pa.Table]]:
    """The SQL to put after `IN`, and the tables that it needs. There must be a key."""
    if len(keys) <= _MOST_WRITTEN_OUT:
        return f"({', '.join(f'{key:d}' for key in keys)})", {}
    return "(FROM listed_keys)", {"listed_keys": pa.table({"key": pa.array(keys, pa.uint64())})}
