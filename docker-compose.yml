# echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env && docker compose up --detach
x-riskline: &riskline
  build: .
  environment:
    RISKLINE_DATABASE_URL: postgresql://riskline@postgres:5432/riskline
    PGPASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env}
  volumes:
    - files:/data
  depends_on:
    postgres:
      condition: service_healthy
  read_only: true
  tmpfs: /tmp
  init: true
  restart: unless-stopped
  stop_grace_period: 30s

services:
  api:
    <<: *riskline
    command: [riskline, serve, --host, 0.0.0.0, --port, "8000", --no-worker]
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *riskline
    command: [riskline, worker]
    healthcheck:
      disable: true

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: riskline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, riskline]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  files:
  database:
