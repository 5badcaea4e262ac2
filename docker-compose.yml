# docker compose up               The API and a worker on one volume, at http://127.0.0.1:8000
# docker compose up cluster-api   PostgreSQL, S3, Dask, an API and workers, at http://127.0.0.1:8001
#
# Requests need a key. Set SLOPEWISE_API_KEY, or run: docker compose exec api cat /data/api-key

x-slopewise: &slopewise
  build: .
  init: true
  restart: unless-stopped

# Each is passed on if it is set in the shell or in .env. The data folder is always /data.
x-settings: &settings
  SLOPEWISE_DATABASE_URL:
  SLOPEWISE_STORAGE_URL:
  SLOPEWISE_DASK_ADDRESS:
  SLOPEWISE_API_KEY:
  SLOPEWISE_PREDICT_KEY:
  SLOPEWISE_READ_KEY:
  SLOPEWISE_METRICS_KEY:
  SLOPEWISE_LOG_LEVEL:
  SLOPEWISE_API_PROCESSES:
  SLOPEWISE_ENCODINGS:
  SLOPEWISE_LEASE_SECONDS:
  SLOPEWISE_TRAINING_THREADS:
  SLOPEWISE_TRAINING_MEMORY_BYTES:
  SLOPEWISE_MODEL_CACHE_BYTES:
  SLOPEWISE_READ_TIMEOUT_SECONDS:
  SLOPEWISE_TRAFFIC_DAYS:
  SLOPEWISE_MAX_UPLOAD_BYTES:
  SLOPEWISE_MAX_JSON_BYTES:
  SLOPEWISE_MAX_UNPACKED_BYTES:
  SLOPEWISE_MAX_COLUMNS:
  SLOPEWISE_MAX_CELL_LENGTH:
  SLOPEWISE_MAX_JSON_DEPTH:
  SLOPEWISE_MAX_WIDTH:
  SLOPEWISE_MAX_CLASSES:
  SLOPEWISE_MAX_ITERATIONS:
  SLOPEWISE_MAX_PREDICTION_ROWS:
  SLOPEWISE_MAX_QUEUED_JOBS:
  SLOPEWISE_MAX_JOB_SECONDS:

# For a database and a bucket of your own. The cluster has its own, which a session token would
# make refuse every request.
x-own-servers: &own-servers
  <<: *settings
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_REGION:
  AWS_ENDPOINT:
  AWS_ALLOW_HTTP:
  PGPASSWORD:

# The servers behind these passwords publish no port: only the other containers can reach them.
x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: slopewise
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:-slopewise}

x-cluster-settings: &cluster-settings
  <<: [*s3-keys, *settings]
  AWS_ENDPOINT: http://s3:8333
  AWS_REGION: us-east-1
  AWS_ALLOW_HTTP: "true"
  SLOPEWISE_DATABASE_URL: postgresql://slopewise@postgres/slopewise
  # Not in the URL, where some characters would have to be escaped.
  PGPASSWORD: ${POSTGRES_PASSWORD:-slopewise}
  SLOPEWISE_STORAGE_URL: s3://slopewise
  SLOPEWISE_DASK_ADDRESS: tcp://dask-scheduler:8786

x-cluster: &cluster
  <<: *slopewise
  profiles: [cluster]
  networks: [cluster]
  environment: *cluster-settings
  # The image's check asks the API, which only one of these runs.
  healthcheck: { disable: true }

services:
  api:
    <<: *slopewise
    command: serve --host 0.0.0.0 --workers 0
    environment: *own-servers
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  worker:
    <<: *slopewise
    command: worker
    environment: *own-servers
    depends_on:
      api: { condition: service_healthy }
    healthcheck: { disable: true }
    volumes: ["data:/data"]

  cluster-api:
    <<: *slopewise
    profiles: [cluster]
    networks: [cluster]
    command: serve --host 0.0.0.0 --workers 0
    depends_on: [cluster-worker]
    environment: *cluster-settings
    ports: ["127.0.0.1:8001:8000"]
    volumes: ["cluster-api:/data"]

  cluster-worker:
    <<: *cluster
    command: worker
    deploy: { replicas: 2 }
    depends_on:
      postgres: { condition: service_healthy }
      s3: { condition: service_healthy }
      dask-worker: { condition: service_started }

  dask-scheduler:
    <<: *cluster
    entrypoint: dask scheduler --no-dashboard

  dask-worker:
    <<: *cluster
    entrypoint: dask worker tcp://dask-scheduler:8786 --no-dashboard
    deploy: { replicas: 2 }
    depends_on: [dask-scheduler]

  postgres:
    image: postgres:17
    profiles: [cluster]
    networks: [cluster]
    restart: unless-stopped
    environment:
      POSTGRES_USER: slopewise
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-slopewise}
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username slopewise
      interval: 5s
      start_period: 60s
    volumes: ["postgres:/var/lib/postgresql/data"]

  s3:
    image: chrislusf/seaweedfs:4.18
    profiles: [cluster]
    networks: [cluster]
    restart: unless-stopped
    command: >-
      server -s3 -dir=/data -ip=s3 -ip.bind=0.0.0.0 -master.telemetry=false
      -volume.max=0 -master.volumeSizeLimitMB=1024 -master.volumePreallocate=false
    environment: *s3-keys
    healthcheck:
      # Healthy once the bucket exists, which the check also sees to.
      test: >-
        echo 's3.bucket.list' | weed shell | grep -q slopewise
        || { echo 's3.bucket.create -name slopewise' | weed shell; exit 1; }
      interval: 10s
      start_period: 60s
    volumes: ["s3:/data"]

networks:
  cluster:

volumes:
  data:
  cluster-api:
  postgres:
  s3:
