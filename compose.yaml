# Put POSTGRES_PASSWORD, FOIL_URL and your API keys in a file called .env. See docs/deployment.md.
x-foil: &foil
  build: .
  restart: unless-stopped
  # A worker waits for the replies that are on their way.
  stop_grace_period: 330s
  env_file: .env
  environment:
    DATABASE_URL: postgres://foil:${POSTGRES_PASSWORD:?set it in .env}@postgres/foil
    REDIS_URL: redis://redis:6379/0
  volumes: [foil:/data]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

services:
  web:
    <<: *foil
    command: [serve, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/site/')"]
  api-worker:
    <<: *foil
    command: [worker]
  gpu-worker:
    <<: *foil
    profiles: [gpu]
    build: {context: ., args: {EXTRAS: "[local]"}}
    command: [worker, --model, "${FOIL_GPU_MODEL:-hf/Qwen/Qwen3-4B-Instruct-2507}"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment: {POSTGRES_USER: foil, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?set it in .env}"}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, foil], interval: 3s, retries: 20}
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --maxmemory-policy, noeviction, --save, ""]

volumes: {foil: {}, postgres: {}}
