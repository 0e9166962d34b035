"""An export of OTLP logs, which ragmon must not keep."""

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest


def otlp_logs(timed=True):
    export = ExportLogsServiceRequest()
    lines = export.resource_logs.add().scope_logs.add().log_records
    for number in range(50):
        line = lines.add(time_unix_nano=timed * 1_798_700_000 * 10**9)
        line.body.string_value = f"signed in:\nuser{number}@example.org"
    return export
