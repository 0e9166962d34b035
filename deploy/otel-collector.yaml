# An OpenTelemetry Collector that passes traces on to ragmon.
# RAGMON_TOKEN is from `ragmon token create collector --role ingest`.
receivers:
  otlp:
    protocols:
      grpc: { endpoint: "0.0.0.0:4317" }
      http: { endpoint: "0.0.0.0:4318" }

processors:
  # Retrievers' spans carry passages, so a batch is kept well under ragmon's 64 MiB.
  batch: { send_batch_size: 512, send_batch_max_size: 512 }

exporters:
  # Newer Collectors also call this exporter otlp_http.
  otlphttp/ragmon:
    endpoint: http://ragmon:8741
    headers:
      Authorization: "Bearer ${env:RAGMON_TOKEN}"
    compression: zstd

service:
  pipelines:
    # Traces only: ragmon turns logs and metrics away.
    traces:
      receivers: [otlp]
      processors: [batch]
      exporters: [otlphttp/ragmon]
