# check=skip=SecretsUsedInArgOrEnv
# The line above is for RAY_AUTH_MODE, which is no secret. The token itself is never in the image.

FROM python:3.14-slim-bookworm

# SUMO's wheels link against the libraries. KubeRay's probes call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        libatomic1 libexpat1 libgl1 libx11-6 libxext6 libxrender1 wget \
    && rm -rf /var/lib/apt/lists/*

# No virtual environment: KubeRay may start Ray from a login shell, which resets PATH.
WORKDIR /opt/trafficmbrl

# PyPI's torch would bring several GB of CUDA libraries.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY constraints.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt --index-url "$TORCH_INDEX" torch

# A RayJob is submitted through the dashboard of ray[default], and names this version.
ARG RAY_VERSION=2.61.0
ARG EXTRAS=s3
COPY pyproject.toml README.md LICENSE ./
COPY trafficmbrl trafficmbrl
RUN pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]" "ray[default]==$RAY_VERSION" \
    && rm -rf build trafficmbrl.egg-info

# With that file in its HOME, Ray requests no cloud metadata. A new volume on /data takes its owner.
RUN useradd --create-home --uid 1000 --user-group traffic \
    && echo '{}' > /home/traffic/ray_bootstrap_config.yaml \
    && install --directory --owner traffic --group traffic /data

# The CLUSTER_SETTINGS of trafficmbrl.runtime.environment, for KubeRay, which runs `ray start` itself.
ENV HOME=/home/traffic \
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 \
    RAY_AUTH_MODE=token \
    RAY_ENABLE_UV_RUN_RUNTIME_ENV=0 \
    RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO=0 \
    RAY_worker_maximum_startup_concurrency=256 \
    RAY_worker_niceness=0 \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1 \
    MALLOC_MMAP_THRESHOLD_=33554432 \
    MALLOC_TRIM_THRESHOLD_=268435456 \
    RAY_health_check_period_ms=1000 \
    RAY_health_check_timeout_ms=3000 \
    RAY_health_check_failure_threshold=5

# By number, so that Kubernetes can tell that it isn't root.
USER 1000:1000
WORKDIR /data
ENTRYPOINT ["trafficmbrl"]
CMD ["--help"]
