# A gateway, its journal and its metrics on one machine. See docs/deployment.md.
name: stopline

services:
  gateway:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    environment:
      STOPLINE_CONFIG: /etc/stopline/stopline.toml
      STOPLINE_DATABASE: postgresql://stopline@postgres/stopline
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      STOPLINE_TOKEN: ${STOPLINE_TOKEN:?choose a long random token}
      STOPLINE_READ_TOKEN:
      STOPLINE_REPORT_TOKEN:
      # No caller is local to a container, so each needs this to use the relay.
      STOPLINE_RELAY_TOKEN:
      OPENCODE_SERVER_PASSWORD:
    volumes:
      - ./stopline.toml:/etc/stopline/stopline.toml:ro
      # Agents' sessions, and the events that wait while PostgreSQL is down.
      - home:/var/lib/stopline
    ports:
      - 127.0.0.1:7867:7867
    depends_on:
      postgres:
        condition: service_healthy
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 60s # `drain`, and 15 s to stop what is left

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: stopline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - journal:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: the server that sets up a new database listens on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=stopline]
      interval: 2s
      retries: 30
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ../prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus
    ports:
      - 127.0.0.1:9090:9090
    restart: unless-stopped

volumes:
  home:
  journal:
  metrics:
