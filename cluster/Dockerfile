# The image for kuberay.yaml. From the repository's root:
#   docker build --file cluster/Dockerfile --tag YOUR_REGISTRY/rnbench:0.1.0 .
FROM python:3.11
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY benchmarks/*.yaml benchmarks/
COPY rnbench rnbench
RUN pip install --no-cache-dir --constraint constraints.txt . && useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
