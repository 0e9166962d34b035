"""Runs applications under instrumentors, and prints when each ran.

    python -m tests.otlp.apps URL '{"INSTRUMENTOR": ["MODULE.FUNCTION", ...], ...}'

Instrumentors patch libraries for good, so each gets a process. It is forked once the libraries are
imported, which is most of the work.
"""

import atexit
import json
import multiprocessing
import os
import sys
import time
from importlib import import_module

NO_CALLING_OUT = {
    "ANONYMIZED_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "true",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


def application(name):
    module, function = name.split(".")
    return getattr(import_module(f"tests.otlp.apps.with_{module}"), function)


def run(source, applications):
    os.environ["OTEL_SERVICE_NAME"] = source
    config = getattr(instrumentors, source)() or {}
    for name, function in applications.items():
        start = time.time()
        function(config)
        print(json.dumps([source, name, start, time.time()]), flush=True)
    # A forked process would skip these, and they send the last spans.
    atexit._run_exitfuncs()


if __name__ == "__main__":
    os.environ |= NO_CALLING_OUT | {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": sys.argv[1]}
    from tests.otlp.apps import instrumentors

    for source, names in json.loads(sys.argv[2]).items():
        applications = {name: application(name) for name in names}
        process = multiprocessing.get_context("fork").Process(
            target=run, args=(source, applications)
        )
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"{source} failed")
