# schedviz on PostgreSQL and Redis. docs/deployment.md has the steps.
name: schedviz

x-schedviz: &schedviz
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    SCHEDVIZ_DATABASE_URL: postgres://schedviz:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in deploy/.env}@postgres/schedviz
    SCHEDVIZ_BROKER_URL: redis://redis/0
    SCHEDVIZ_SECRET_KEY: ${SCHEDVIZ_SECRET_KEY:?set SCHEDVIZ_SECRET_KEY in deploy/.env}
    SCHEDVIZ_PUBLIC_URL: ${SCHEDVIZ_PUBLIC_URL:-}
    SCHEDVIZ_TRUSTED_PROXIES: ${SCHEDVIZ_TRUSTED_PROXIES:-}
  restart: unless-stopped
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_started

services:
  web:
    <<: *schedviz
    command: [web, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s

  worker:
    <<: *schedviz
    command: [worker]

  # docker compose --profile watch up. The file must be readable by user 10001.
  watch:
    <<: *schedviz
    profiles: [watch]
    command: [watch, --kubeconfig, /kubeconfig]
    volumes: ["${SCHEDVIZ_KUBECONFIG:-./kubeconfig}:/kubeconfig:ro"]

  migrate:
    <<: *schedviz
    command: [migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: schedviz
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, schedviz]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    command: [redis-server, --save, ""] # its messages only wake workers
    restart: unless-stopped

volumes:
  postgres:
