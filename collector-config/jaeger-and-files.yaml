# Sends every span to Jaeger, and also writes files that Run::load and the command line read.
#
#   JAEGER_ENDPOINT=jaeger:4317 otelcol-contrib --config jaeger-and-files.yaml
#
# Nothing is acknowledged before it is in the file and in the queue on disk, so a recorder sends again whatever a crash
# interrupts. For the same reason there is no batch processor.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_GRPC_PORT:-4317}
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:${env:OTLP_HTTP_PORT:-4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: ${env:MEMORY_LIMIT_MIB:-1024}

exporters:
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_ENDPOINT:-jaeger:4317}
    tls:
      insecure: ${env:JAEGER_INSECURE:-true}
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: ${env:QUEUE_BYTES:-1073741824}
    retry_on_failure:
      max_elapsed_time: 0s # for as long as it takes
  file:
    path: ${env:RUNS_DIR:-runs}/runs.jsonl
    create_directory: true
    directory_permissions: "0700"
    rotation:
      max_megabytes: 100
      max_backups: ${env:RUNS_FILES:-100} # older files are deleted

extensions:
  file_storage:
    directory: ${env:QUEUE_DIR:-queue}
    create_directory: true
    directory_permissions: "0700"

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [file, otlp_grpc/jaeger]
  telemetry:
    metrics:
      level: ${env:METRICS_LEVEL:-none}
