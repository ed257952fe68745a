# The image of every node, with or without a GPU. From the top of the repository:
#
#     docker build --file cluster/Dockerfile --tag cyscan .
FROM python:3.14-slim-bookworm

# KubeRay's probes use wget, and the launcher's head reaches its workers with ssh and rsync.
# pip compiles HiGHS and latticepts for CYTools.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ make openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY requirements.lock /src/
RUN pip install --no-cache-dir --requirement /src/requirements.lock
COPY pyproject.toml README.md LICENSE /src/
COPY cyscan /src/cyscan
RUN pip install --no-cache-dir --no-deps /src && useradd --create-home --uid 1000 cyscan

USER 1000
WORKDIR /home/cyscan
ENV HOME=/home/cyscan \
    NUMBA_CACHE_DIR=/home/cyscan/.cache/numba \
    OMP_NUM_THREADS=1 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled://
# With this file in its home, a head does not ask the clouds' metadata services where it is.
RUN echo '{}' > ray_bootstrap_config.yaml && cyscan compile
CMD ["cyscan", "--help"]
