# See docs/deploying.md. The three secrets have no defaults: put them in .env.
name: mulligan

x-mulligan: &mulligan
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-redis: &redis
  MULLIGAN_REDIS_URL: redis://:${REDIS_PASSWORD:?Set it in .env, see docs/deploying.md}@redis:6379/0
  MULLIGAN_LOG_FORMAT: ${MULLIGAN_LOG_FORMAT:-text}
  MULLIGAN_ALIVE_FILE: /tmp/alive

x-server: &server
  <<: *mulligan
  networks: [database, broker]
  stop_grace_period: 30s
  environment:
    <<: *redis
    MULLIGAN_DATABASE_URL: postgresql://mulligan:${POSTGRES_PASSWORD:?Set it in .env, see docs/deploying.md}@postgres:5432/mulligan
    MULLIGAN_SECRET_KEY: ${MULLIGAN_SECRET_KEY:?Set it in .env, see docs/deploying.md}
    MULLIGAN_ALLOWED_HOSTS: ${MULLIGAN_ALLOWED_HOSTS:-}
    MULLIGAN_PUBLIC_URL: ${MULLIGAN_PUBLIC_URL:-}
    MULLIGAN_BEHIND_PROXY: ${MULLIGAN_BEHIND_PROXY:-false}
    MULLIGAN_OIDC_ISSUER: ${MULLIGAN_OIDC_ISSUER:-}
    MULLIGAN_OIDC_CLIENT_ID: ${MULLIGAN_OIDC_CLIENT_ID:-}
    MULLIGAN_OIDC_CLIENT_SECRET: ${MULLIGAN_OIDC_CLIENT_SECRET:-}
    MULLIGAN_OIDC_TEAMS_CLAIM: ${MULLIGAN_OIDC_TEAMS_CLAIM:-}
    MULLIGAN_OIDC_SCOPES: ${MULLIGAN_OIDC_SCOPES:-}
    MULLIGAN_PASSWORDS: ${MULLIGAN_PASSWORDS:-}
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-alive: &alive
  test: [CMD, sh, -c, 'find "$$MULLIGAN_ALIVE_FILE" -mmin -1 | grep -q .']
  interval: 10s
  start_period: 30s

# A worker has neither the database's password nor its network.
x-worker: &worker
  <<: *mulligan
  networks: [broker]
  environment: *redis
  healthcheck: *alive
  stop_grace_period: ${MULLIGAN_DRAIN_TIME:-1h}
  depends_on: # so that on `down` the scheduler outlasts the drain
    scheduler: {condition: service_started}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    networks: [database]
    environment:
      POSTGRES_USER: mulligan
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env, see docs/deploying.md}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, mulligan]
      interval: 5s
      start_period: 30s

  redis: # it holds only what is in transit, so it saves nothing
    image: redis:7
    restart: unless-stopped
    networks: [broker]
    command: [redis-server, --save, "", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD, sh, -c, "redis-cli ping | grep -q PONG"]
      interval: 5s

  migrate:
    <<: *server
    command: [mulligan, migrate, --queue, batch]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *server
    command: [mulligan, web, --bind, "0.0.0.0:8000", --processes, "2"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
      interval: 10s
      start_period: 30s

  scheduler:
    <<: *server
    command: [mulligan, scheduler]
    healthcheck: *alive

  worker:
    <<: *worker
    command: [mulligan, worker, --queues, default]

  batch-worker:
    <<: *worker
    command: [mulligan, worker, --queues, batch]

networks:
  database: {internal: true}
  broker: {}

volumes:
  postgres: {}
