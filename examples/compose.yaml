# Workers on RabbitMQ with Redis as their store, a relay, and Prometheus.
# This file is untested: the project's tests do not run containers.
#
#   export BROKER_PASSWORD=$(openssl rand -hex 16)
#   docker compose -f examples/compose.yaml up --build
#
# To add the relay, also set PUG_API_KEY and PUG_ENDPOINT, and pass --profile relay.
name: pug-workers

x-broker: &broker amqp://pug:${BROKER_PASSWORD:?choose a password}@rabbitmq/

x-process: &process
  build:
    context: ..
    dockerfile: examples/Dockerfile
  restart: unless-stopped
  stop_grace_period: 35s
  depends_on:
    rabbitmq: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  redis:
    image: redis:7
    command: ["redis-server", "--appendonly", "yes", "--requirepass", "${BROKER_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${BROKER_PASSWORD}
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep PONG"]
      interval: 5s

  rabbitmq:
    image: rabbitmq:3.13
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: pug
      RABBITMQ_DEFAULT_PASS: ${BROKER_PASSWORD}
    ports: ["127.0.0.1:5672:5672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      test: ["CMD", "rabbitmq-diagnostics", "-q", "check_port_connectivity"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *process
    environment:
      PUG_BROKER: *broker
      PUG_STORE: redis://:${BROKER_PASSWORD}@redis:6379/0
    deploy:
      replicas: 2

  relay:
    <<: *process
    profiles: [relay]
    command: [relay]
    environment:
      PUG_BROKER: *broker
      PUG_API_KEY:
      PUG_ENDPOINT:

  prometheus:
    image: prom/prometheus:v2.55.1
    ports: ["127.0.0.1:9090:9090"]
    configs:
      - source: prometheus
        target: /etc/prometheus/prometheus.yml

configs:
  prometheus:
    content: |
      scrape_configs:
        - job_name: pug
          scrape_interval: 15s
          dns_sd_configs:
            - { names: [worker, relay], type: A, port: 9100 }

volumes:
  redis:
  rabbitmq:
