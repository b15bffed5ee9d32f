# A whole cluster on one machine. docs/clusters.md says how to start and use it.
name: surglake

x-keys: &keys
  AWS_ACCESS_KEY_ID: surglake
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?export a random secret}

x-node: &node
  image: surglake:0.1.0
  pull_policy: never
  init: true
  shm_size: 4gb
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: http://s3:8333
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?export a random secret}
    SURGLAKE_TOKEN: ${SURGLAKE_TOKEN:?export a random secret}
    SURGLAKE_LAKE: s3://surglake/lake
  volumes:
    - weights:/home/ray/.cache

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    # Only the S3 port checks keys, so the others stay on the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.peers=none -master.telemetry=false
      -master.volumeSizeLimitMB=1024 -volume.max=0 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *keys
    ports:
      - 127.0.0.1:8333:8333
    volumes:
      - store:/data
    healthcheck:
      test: wget --quiet --output-document=- http://127.0.0.1:8333/healthz
      interval: 3s
      retries: 40
    restart: unless-stopped

  bucket:
    <<: *node
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if all(bucket["Name"] != "surglake" for bucket in s3.list_buckets()["Buckets"]):
            s3.create_bucket(Bucket="surglake")
    depends_on:
      s3: { condition: service_healthy }

  head:
    <<: *node
    build: { context: .., dockerfile: infra/Dockerfile }
    command: ray start --head --block --num-cpus=0 --dashboard-host=0.0.0.0
    ports:
      - 127.0.0.1:8265:8265
      - 127.0.0.1:8000:8000
    healthcheck:
      test: wget --quiet --output-document=- http://127.0.0.1:8265/api/healthz
      interval: 5s
      retries: 40
    depends_on:
      bucket: { condition: service_completed_successfully }
    restart: unless-stopped

  worker:
    <<: *node
    command: ray start --block --address=head:6379 --num-cpus=${WORKER_CPUS:-2}
    deploy: { replicas: 2 }
    # The server is sized to the nodes that have joined, and refused if it does not fit on them.
    healthcheck: &joined
      test: wget --quiet --output-document=- http://127.0.0.1:52365/api/local_raylet_healthz
      interval: 5s
      retries: 40
    depends_on:
      head: { condition: service_healthy }
    restart: unless-stopped

  # docker compose --profile gpu. One node with all of the machine's cards; it needs NVIDIA's container toolkit.
  gpu-worker:
    <<: *node
    profiles: [gpu]
    command: ray start --block --address=head:6379 --num-cpus=${GPU_WORKER_CPUS:-8}
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }
    healthcheck: *joined
    depends_on:
      head: { condition: service_healthy }
    restart: unless-stopped

  serve:
    <<: *node
    command: serve deploy /opt/surglake/infra/serve.yaml --address http://head:8265
    volumes:
      - ./serve.yaml:/opt/surglake/infra/serve.yaml:ro
    depends_on:
      worker: { condition: service_healthy }
      gpu-worker: { condition: service_healthy, required: false }

volumes:
  store:
  weights:
