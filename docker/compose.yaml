name: cytoplatform

x-application: &application
  image: cytoplatform
  pull_policy: never
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["data:/data"]
  env_file: [{ path: settings.env, required: false }]
  environment:
    CYTOPLATFORM_URL: https://${DOMAIN:?set it in docker/.env}
    CYTOPLATFORM_HOST: 0.0.0.0
    CYTOPLATFORM_PORT: "8000"
    CYTOPLATFORM_EMBEDDED_WORKERS: "false"
    SECRET_KEY: ${SECRET_KEY:?set it in docker/.env}
    DATABASE_URL: postgres://cytoplatform:${POSTGRES_PASSWORD:?set it in docker/.env}@postgres:5432/cytoplatform
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in docker/.env}@redis:6379/0
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

services:
  web:
    <<: *application
    build: { context: .., dockerfile: docker/Dockerfile }
    command: [cytoplatform, serve]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import os, urllib.request as web; web.urlopen(f"http://127.0.0.1:{os.environ['CYTOPLATFORM_PORT']}/readyz")
      interval: 15s
      start_period: 2m

  long-worker:
    <<: *application
    command: [cytoplatform, worker, --queue, long]
    stop_grace_period: 2m

  short-worker:
    <<: *application
    command: [cytoplatform, worker, --queue, short, --processes, "2"]

  scheduler:
    <<: *application
    command: [cytoplatform, scheduler]

  postgres:
    image: postgres:18
    restart: unless-stopped
    shm_size: 256mb
    # Failed statements and their details quote patients' values.
    command: [
      postgres, --log_min_error_statement=panic, --log_error_verbosity=terse,
      --max_connections=300, --jit=off, --default_toast_compression=lz4,
    ]
    environment:
      POSTGRES_USER: cytoplatform
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["database:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=cytoplatform]
      interval: 5s
      start_period: 1m

  redis:
    image: valkey/valkey:9
    restart: unless-stopped
    # Nothing is saved: job rows are the truth, and lost messages are published again.
    command: [valkey-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD, valkey-cli, -e, ping]
      interval: 5s

  proxy:
    image: caddy:2
    restart: unless-stopped
    command: [caddy, run, --config, /etc/caddy/Caddyfile]
    environment:
      DOMAIN: ${DOMAIN}
      UPSTREAM: web:8000
    ports: ["80:80", "443:443"]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]
    depends_on: [web]

volumes:
  data:
  database:
  certificates:
