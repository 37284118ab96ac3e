# Jaeger 2 on loopback ports. Recordings hold request data, so nothing is open to the network.
#
#   docker compose -f collector-config/compose.yaml up

name: tower-replay

services:
  jaeger:
    image: jaegertracing/jaeger:2.12.0
    command: [--config, /etc/jaeger/jaeger.yaml]
    environment:
      LISTEN_HOST: 0.0.0.0 # inside the container
    volumes:
      - ./jaeger.yaml:/etc/jaeger/jaeger.yaml:ro
    ports:
      - 127.0.0.1:${OTLP_GRPC_PORT:-4317}:4317
      - 127.0.0.1:${OTLP_HTTP_PORT:-4318}:4318
      - 127.0.0.1:${QUERY_HTTP_PORT:-16686}:16686
