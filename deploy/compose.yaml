# docs/deployment.md says how to use this. Choose one of the profiles `cpu` and `gpu`.
name: maculink

x-service: &service
  image: maculink
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  tmpfs: [/tmp]
  volumes:
    - data:/var/lib/maculink
    - models:/var/lib/maculink/models
    - ./maculink.toml:/etc/maculink.toml:ro
  environment: &settings
    MACULINK_DATABASE_URL: postgresql://maculink@postgres/maculink
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    MACULINK_BROKER_URL: redis://redis:6379/0
    MACULINK_TRITON_ADDRESS: triton:8001
    MACULINK_RESULTS_ADDRESS: results:50051
    MACULINK_WEB_HOST: 0.0.0.0
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/readyz')"]
    interval: 15s
    start_period: 90s
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }

x-triton: &triton
  image: nvcr.io/nvidia/tritonserver:25.08-py3
  restart: unless-stopped
  user: "10001:10001"
  cap_drop: [ALL]
  command:
    - tritonserver
    - --model-repository=/var/lib/maculink/models
    - --model-control-mode=poll
    - --repository-poll-secs=5
    - --exit-on-error=false
    - --allow-http=false
  volumes: ["models:/var/lib/maculink/models:ro"]
  networks: { default: { aliases: [triton] } }
  # The first service to start puts the models in place.
  depends_on: { web: { condition: service_healthy } }

services:
  listener:
    <<: *service
    command: [serve, listener, --config, /etc/maculink.toml]
    ports: ["11112:11112"]
  worker:
    <<: *service
    command: [serve, worker, --config, /etc/maculink.toml]
  results:
    <<: *service
    command: [serve, results, --config, /etc/maculink.toml]
    environment: { <<: *settings, MACULINK_RESULTS_ADDRESS: "0.0.0.0:50051" }
  ehr:
    <<: *service
    command: [serve, ehr, --config, /etc/maculink.toml, --mllp-port, "2575"]
    ports: ["2575:2575"]
  web:
    <<: *service
    command: [serve, web, --config, /etc/maculink.toml]
    ports: ["127.0.0.1:8080:8080"]

  triton-cpu:
    <<: *triton
    profiles: [cpu]
  triton-gpu:
    <<: *triton
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: maculink
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, maculink]
      interval: 5s
  redis:
    # Its messages only wake a worker, so it keeps nothing.
    image: redis:7.0-bookworm
    restart: unless-stopped
    command: [redis-server, --save, "", --maxmemory-policy, noeviction]

  prometheus:
    image: prom/prometheus:v2.53.5
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
  grafana:
    image: grafana/grafana:11.6.3
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Set it in deploy/.env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/maculink.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/maculink.yml:ro
      - ./grafana/maculink.json:/etc/grafana/dashboards/maculink.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

  orthanc:
    # A PACS to try it with. It routes each OCT instance that it is given to the listener.
    image: orthancteam/orthanc:25.8.2
    profiles: [orthanc]
    restart: unless-stopped
    environment:
      ORTHANC__DICOM_MODALITIES: '{"maculink": ["MACULINK", "listener", 11112]}'
      ORTHANC__LUA_SCRIPTS: '["/etc/route.lua"]'
      ORTHANC__AUTHENTICATION_ENABLED: "false"
    volumes: ["./route.lua:/etc/route.lua:ro", "orthanc:/var/lib/orthanc/db"]
    networks: { default: { ipv4_address: 172.29.40.10 } }
    ports: ["127.0.0.1:8042:8042", "127.0.0.1:4242:4242"]

networks:
  default:
    ipam: { config: [{ subnet: 172.29.40.0/24, ip_range: 172.29.40.128/25 }] }

volumes: { data: {}, models: {}, postgres: {}, prometheus: {}, grafana: {}, orthanc: {} }
