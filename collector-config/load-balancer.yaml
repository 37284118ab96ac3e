# The first of two tiers. It sends all spans of a trace to the same instance of the second, which runs
# tail-sampling.yaml. What it has acknowledged waits in a queue on disk, through its own restarts and the second tier's.
#
#   SAMPLERS_HOST=samplers.example otelcol-contrib --config load-balancer.yaml
#
# SAMPLERS_HOST resolves to the address of every instance of the second tier, as a headless Kubernetes service does.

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
  load_balancing:
    sending_queue:
      enabled: true
      storage: file_storage
      sizer: bytes
      queue_size: ${env:QUEUE_BYTES:-1073741824}
    retry_on_failure:
      enabled: true
      # This exporter has no defaults for these. Without a multiplier it would retry every second for ever.
      initial_interval: 1s
      multiplier: 1.5
      randomization_factor: 0.5
      max_interval: 30s
      max_elapsed_time: 0s # for as long as it takes
    timeout: 10s
    routing_key: traceID
    resolver:
      dns:
        hostname: ${env:SAMPLERS_HOST:-samplers}
        port: "${env:SAMPLERS_PORT:-4317}"
    protocol:
      otlp:
        tls:
          insecure: ${env:SAMPLERS_INSECURE:-true}
        # A failure goes back to the queue on disk, and from there to whichever instance owns the trace by then.
        sending_queue:
          enabled: false
        retry_on_failure:
          enabled: false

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
      exporters: [load_balancing]
  telemetry:
    metrics:
      level: ${env:METRICS_LEVEL:-none}
