# Two replicas, on ports 8787 and 8788, with PostgreSQL and Redis. docs/replicas.md says what reach.yaml needs.
x-replica: &replica
  build: .
  environment:
    REACH_STORE: postgresql://reach:${POSTGRES_PASSWORD:?letters and digits}@postgres/reach?sslmode=disable
    REACH_REDIS: redis://redis
    SECRET_KEY: ${SECRET_KEY:?encrypts what the store keeps whole}
    OPERATOR_KEY: ${OPERATOR_KEY:?the key of the admin}
  volumes:
    - {type: bind, source: ./reach.yaml, target: /etc/reach/reach.yaml, read_only: true}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
  init: true
  restart: unless-stopped
  stop_grace_period: 1m

services:
  reach-1:
    <<: *replica
    ports: ["127.0.0.1:8787:8787"]
  reach-2:
    <<: *replica
    ports: ["127.0.0.1:8788:8787"]
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: reach
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, reach], interval: 2s, retries: 30}
    restart: unless-stopped
  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes"]
    volumes: ["redis:/data"]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 2s, retries: 30}
    restart: unless-stopped

volumes:
  postgres:
  redis:
