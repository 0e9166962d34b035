"""`ragmon sql -o` against DuckDB's own COPY of the same rows, each as a whole process.

python -m benchmarks.export [--records 100000] [--passage-words 80]
"""

import argparse
import resource
import sys
import tempfile
from datetime import timedelta
from functools import partial
from pathlib import Path

from benchmarks.logs import Shape, ending_now, write_logs
from benchmarks.measuring import Results, ragmon, run
from monitor.store.engines.embedded.folder import DATABASE_FILE

COPY = """
import sys, duckdb
store, query, path = sys.argv[1:]
options = "(COMPRESSION zstd)" if path.endswith("parquet") else ""
duckdb.connect(store, read_only=True).execute(f"COPY ({query}) TO '{path}' {options}")
"""
# Without ragmon's function, the texts take a join. Its rows come in no order.
JOINED = """
    SELECT r.* EXCLUDE (text_hashes), retrieved_texts FROM requests r LEFT JOIN (
        SELECT seq, list(text ORDER BY rank) AS retrieved_texts FROM (
            SELECT seq, unnest(text_hashes) AS text_hash,
                generate_subscripts(text_hashes, 1) AS rank
            FROM requests
        ) LEFT JOIN passage_texts USING (text_hash) GROUP BY seq
    ) USING (seq)
"""
QUERIES = {
    "without texts": (
        "SELECT * EXCLUDE (retrieved_texts) FROM requests",
        "SELECT * EXCLUDE (text_hashes) FROM requests",
    ),
    "with texts": ("FROM requests", JOINED),
}


def cpu_seconds(command) -> tuple[float, float]:
    """Of the command and its children, and its own peak memory."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    peak = command().peak_mib
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--passage-words", type=int, default=80)
    options, results = parser.parse_args(), Results()
    with tempfile.TemporaryDirectory() as name:
        folder, shape = Path(name), Shape(passage_words=options.passage_words)
        timing = ending_now(options.records, timedelta(weeks=1))
        logs = write_logs(folder / "logs.jsonl", range(options.records), *timing, shape)
        ragmon(folder / "data", "ingest", logs)
        logs.unlink()
        for kind, (ours, theirs) in QUERIES.items():
            for form in ("csv", "parquet", "jsonl"):
                path = folder / f"out.{form}"
                export = partial(ragmon, folder / "data", "sql", ours, "-o", path)
                seconds, peak = cpu_seconds(export)
                path.unlink()
                copy = [sys.executable, "-c", COPY, folder / "data" / DATABASE_FILE, theirs, path]
                least, their_peak = cpu_seconds(partial(run, copy))
                path.unlink()
                results.show(f"{form}, {kind}", options.records / seconds, "a CPU s")
                results.show("  of COPY's CPU time", seconds / least, "x")
                results.show("  peak memory, beside the query's own", peak, "MiB", at_most=400)
                results.show("  COPY's peak memory", their_peak, "MiB")
    return results.status


if __name__ == "__main__":
    sys.exit(main())
