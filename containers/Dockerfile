# Dependencies only: Nextflow stages the code in bin/ for every task.
# BASE is a parent image of this project, or any image with bash and micromamba.
ARG BASE=mambaorg/micromamba:2.9.0
FROM ${BASE}
USER root

ARG ENVIRONMENT=core
ARG CUDA=
COPY install ${ENVIRONMENT}.yml /opt/recipe/
# Nextflow's tracing requires ps. A package cache from a previous layer crashes micromamba.
RUN export HOME=/tmp/build MAMBA_ROOT_PREFIX=/tmp/build/mamba PIP_NO_CACHE_DIR=1 \
    && bash /opt/recipe/install ${ENVIRONMENT} /opt/env \
    && { [ -x /opt/env/bin/ps ] \
      || micromamba install --yes --quiet --prefix /opt/env --channel conda-forge procps-ng; } \
    && rm -rf /tmp/build

# Tasks run as the calling user, who has no home directory in the image.
ENV PATH=/opt/env/bin:$PATH HOME=/tmp USER=multiome-bench PYTHONNOUSERSITE=1
ENTRYPOINT []
CMD ["bash"]
