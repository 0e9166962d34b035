# ragmon, Kafka, Prometheus and Grafana, with simulated traffic. See docs/deployment.md.

x-ragmon: &ragmon
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  ragmon:
    <<: *ragmon
    environment:
      RAGMON_KAFKA__BOOTSTRAP_SERVERS: kafka:19092
      RAGMON_HTTP__PUBLIC_URL: http://localhost:8741
      RAGMON_SLACK__WEBHOOK_URL: ${SLACK_WEBHOOK_URL:-}
    ports: ["127.0.0.1:8741:8741"]
    volumes: ["ragmon:/var/lib/ragmon"]
    depends_on:
      history:
        condition: service_completed_successfully
    stop_grace_period: 60s
    restart: unless-stopped

  # This service and the next are the simulation.
  history:
    <<: *ragmon
    entrypoint: [python, /simulate.py, history]
    volumes: ["ragmon:/var/lib/ragmon", "./simulate.py:/simulate.py:ro"]
    healthcheck:
      disable: true

  traffic:
    <<: *ragmon
    entrypoint: [python, /simulate.py, traffic]
    environment:
      RAGMON_KAFKA__BOOTSTRAP_SERVERS: kafka:19092
    volumes: ["./simulate.py:/simulate.py:ro"]
    healthcheck:
      disable: true
    depends_on:
      kafka:
        condition: service_healthy
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: STACK://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 30s
      retries: 10
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["../prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Choose a password for the Grafana user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/quality.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  ragmon:
  kafka:
  prometheus:
  grafana:
