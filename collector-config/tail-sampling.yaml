# Keeps every trace that holds a failure, and a share of the rest, each with the spans of all of its services.
#
#   JAEGER_ENDPOINT=jaeger:4317 otelcol-contrib --config tail-sampling.yaml
#
# All spans of a trace must reach one instance. To run several, put load-balancer.yaml in front of them.
#
# A tail sampler applies its verdict on a trace to all later spans of it, and so would drop a failure that comes after a
# success. The runs that a recorder marks as kept therefore go around it, straight to the queue on disk. It still sees
# them, so as to keep the rest of their traces. That rest waits in memory, and a crash loses the last DECISION_WAIT of it.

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
  filter/only_kept:
    trace_conditions:
      - span.attributes["replay.kept"] != true
  filter/not_kept:
    trace_conditions:
      - span.attributes["replay.kept"] == true
  tail_sampling:
    decision_wait: ${env:DECISION_WAIT:-30s}
    num_traces: ${env:WAITING_TRACES:-50000} # at least traces a second times DECISION_WAIT
    decision_cache:
      # Late spans of a kept trace are kept too.
      sampled_cache_size: 500000
    policies:
      - name: kept-runs
        type: boolean_attribute
        boolean_attribute:
          key: replay.kept
          value: true
      - name: failed-runs
        type: string_attribute
        string_attribute:
          key: replay.outcome
          values: [failure, panic, cancelled]
      - name: failed-steps-and-other-errors
        type: status_code
        status_code:
          status_codes: [ERROR]
      - name: share-of-the-rest
        type: probabilistic
        probabilistic:
          sampling_percentage: ${env:SAMPLE_PERCENT:-1}

exporters:
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_ENDPOINT:-jaeger:4317}
    tls:
      insecure: ${env:JAEGER_INSECURE:-true}
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: ${env:QUEUE_BYTES:-1073741824}
      batch:
        # The sampler releases a trace in one piece, which can be more than the 4 MiB that gRPC takes.
        sizer: bytes
        min_size: 262144
        max_size: 3670016
        flush_timeout: 200ms
    retry_on_failure:
      max_elapsed_time: 0s # for as long as it takes

extensions:
  file_storage:
    directory: ${env:QUEUE_DIR:-queue}
    create_directory: true
    directory_permissions: "0700"

service:
  extensions: [file_storage]
  pipelines:
    traces/kept:
      receivers: [otlp]
      processors: [memory_limiter, filter/only_kept]
      exporters: [otlp_grpc/jaeger]
    traces/sampled:
      receivers: [otlp]
      processors: [memory_limiter, tail_sampling, filter/not_kept]
      exporters: [otlp_grpc/jaeger]
  telemetry:
    metrics:
      level: ${env:METRICS_LEVEL:-none}
