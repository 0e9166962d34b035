"""Runs the benchmarks one after another: `python -m benchmarks [NAME...]`.

All of them take about two hours and 20 GB of disk. Exits 1 if any target is missed.
"""

import subprocess
import sys

RUNS = [
    "ingest",
    "daemon_ingest",
    "schemas",
    "otlp",
    "otlp_memory",
    "scale --records 10000",
    "scale",
    "scale --quick",
    "scale --pipelines 50",
    "scale --records 50000 --results 100 --passage-words 150",
    "cluster",
    "limits",
    "soak",
    "retention --archive",
    "compaction",
    "crashes",
    "chaos",
    "eval_speed",
    "eval_known_answers",
    "rechunking",
    "document_ranking",
    "export",
    "drift",
    "drift_questions",
    "drift_speed",
    "verdict",
    "gaps",
    "comparisons",
    "growth",
    "answer_alerts",
    "faithfulness_alerts",
]


def main(names: list[str]) -> int:
    known = sorted({run.split()[0] for run in RUNS})
    if not set(names) <= set(known):
        sys.exit(f"The benchmarks are: {', '.join(known)}")
    missed = []
    for run in RUNS:
        name, *options = run.split()
        if name in (names or known):
            print(f"\n== {run}", flush=True)
            if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options]).returncode:
                missed.append(run)
    print(f"\nMissed or failed: {'; '.join(missed)}" if missed else "\nEvery target is met.")
    return 1 if missed else 0


sys.exit(main(sys.argv[1:]))
