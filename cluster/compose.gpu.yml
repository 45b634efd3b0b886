# Gives each worker of docker-compose.yml a GPU, and trains on them. docs/gpu.md has the command.

x-build: &build
  context: .
  args:
    TORCH_INDEX: https://download.pytorch.org/whl/cu130
    EXTRAS: cuda,s3

services:
  head:
    build: *build

  worker:
    build: *build
    command: [node, --address, "head:6379", --cores, "${WORKER_CORES:-8}", --gpus, "${GPUS:-1}"]
    deploy:
      replicas: 1  # several would be given the same cards
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: "${GPUS:-1}", capabilities: [gpu]}

  train:
    build: *build
    command:
      - train
      - ${SCENARIO:-cologne8}
      - --out=${RUN:-runs/cologne8}
      - --minutes=${MINUTES:-5}
      - --address=head:6379
      - --device=cuda
      - --resume
