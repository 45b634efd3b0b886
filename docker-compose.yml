# A head, workers and a training job. docs/cluster-files.md has the commands.
# No port is published: the nodes meet on the project's own network.

x-node: &node
  build: .
  init: true  # reaps the processes that a dead actor leaves
  shm_size: 2gb  # Ray's object store; Docker's default is 64 MB
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: &token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}

x-health: &health
  interval: 15s
  timeout: 30s
  retries: 3
  start_period: 60s

services:
  head:
    <<: *node
    command: [node, --head, --cores, "0"]
    restart: on-failure
    healthcheck:
      <<: *health
      test: [CMD, trafficmbrl, node, --address, "head:6379", --check]

  worker:
    <<: *node
    # Without --cores, each worker would offer all of the host's.
    command: [node, --address, "head:6379", --cores, "${WORKER_CORES:-2}"]
    restart: on-failure
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      head: {condition: service_healthy}
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - grep -qsx raylet /proc/[0-9]*/comm && trafficmbrl node --address head:6379 --check

  train:
    <<: *node
    command:
      - train
      - ${SCENARIO:-cologne8}
      - --out
      - ${RUN:-runs/cologne8}
      - --minutes
      - ${MINUTES:-5}
      - --address
      - head:6379
      - --resume
    restart: on-failure:3
    environment:
      <<: *token
      # For a run on S3. Each is passed on only if it is set.
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      AWS_DEFAULT_REGION:
      AWS_ENDPOINT_URL:
    volumes:
      - data:/data
    depends_on:
      head: {condition: service_healthy}
      worker: {condition: service_healthy}

volumes:
  data:
