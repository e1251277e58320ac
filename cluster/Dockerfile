# The image for kuberay.yaml. From the repository's root:
#   docker build --file cluster/Dockerfile --tag YOUR_REGISTRY/rnbench:0.3.0 .
FROM python:3.11
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY benchmarks/suites benchmarks/suites
COPY rnbench rnbench
RUN pip install --no-cache-dir --constraint constraints.txt . && useradd --create-home --uid 1000 ray
# GKE mounts NVIDIA's driver here, and leaves it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
USER ray
WORKDIR /home/ray
