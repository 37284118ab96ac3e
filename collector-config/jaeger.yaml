# Jaeger 2 for development: OTLP in, traces in memory, UI and API on port 16686.
#
#   jaeger --config jaeger.yaml

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_GRPC_PORT:-4317}
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_HTTP_PORT:-4318}

exporters:
  jaeger_storage_exporter:
    trace_storage: memory

extensions:
  jaeger_storage:
    backends:
      memory:
        memory:
          max_traces: ${env:MAX_TRACES:-100000}
  jaeger_query:
    storage:
      traces: memory
    enable_tracing: false
    http:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:QUERY_HTTP_PORT:-16686}
    grpc:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:QUERY_GRPC_PORT:-16685}

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
