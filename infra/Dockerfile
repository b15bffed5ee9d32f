# docker build -f infra/Dockerfile -t surglake:0.1.0 .
#
# One image for every node. PyTorch's wheels carry CUDA, so a GPU node needs only its driver.
FROM python:3.11-slim-bookworm

# KubeRay's health probes call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends procps wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/surglake
COPY . .
RUN pip install --no-cache-dir --constraint infra/constraints.txt '.[mask2former]'

RUN useradd --create-home --uid 1000 ray
USER 1000
ENV HOME=/home/ray
WORKDIR /home/ray

# A Ray head asks cloud metadata addresses where it is, unless this file exists.
RUN echo '{}' > ray_bootstrap_config.yaml && mkdir .cache
ENV RAY_USAGE_STATS_ENABLED=0
ENV RAY_USAGE_STATS_REPORT_URL=disabled
ENV HF_HUB_DISABLE_TELEMETRY=1
# Ray runs any code it is sent, and its processes listen on every interface.
ENV RAY_AUTH_MODE=token

# GKE mounts the driver in these folders, and leaves it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV PATH=$PATH:/usr/local/nvidia/bin
# What NVIDIA's container toolkit mounts elsewhere. Which cards a container gets is for its runner to say.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

CMD ["surglake", "--help"]
