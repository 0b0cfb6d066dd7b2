ARG BASE=debian:12-slim
FROM ${BASE}
# Nextflow's tracing requires ps.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends r-cran-seurat r-bioc-rhdf5 r-cran-jsonlite procps \
    && rm -rf /var/lib/apt/lists/*
