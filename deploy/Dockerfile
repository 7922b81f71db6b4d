# One image for the scheduler, the workers, Prefect and the runs. From the repository's root:
#   docker build -f deploy/Dockerfile -t cohortrank .
FROM python:3.14-slim AS build
WORKDIR /source
COPY requirements.lock .
RUN pip install --no-cache-dir "$(grep -o '^uv==[0-9.]*' requirements.lock)"
COPY . .
# The lock also pins the development tools; as constraints it pins only what the package needs.
RUN uv venv /opt/cohortrank \
    && uv pip install --no-cache --compile-bytecode --python /opt/cohortrank --constraints requirements.lock .

FROM python:3.14-slim
RUN useradd --create-home --uid 1000 cohortrank && install -d -o cohortrank /tls /studies
COPY --from=build /opt/cohortrank /opt/cohortrank
COPY prefect.yaml deploy/certificates.sh deploy/crash-automation.yaml deploy/register.sh /opt/deploy/
ENV PATH=/opt/cohortrank/bin:$PATH \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_UI_STATIC_DIRECTORY=/home/cohortrank/ui \
    MALLOC_TRIM_THRESHOLD_=67108864 \
    MALLOC_MMAP_THRESHOLD_=33554432 \
    DASK_DISTRIBUTED__SCHEDULER__PRELOAD="['cohortrank.flows.tls_workaround']" \
    DASK_DISTRIBUTED__NANNY__PRELOAD="['cohortrank.flows.tls_workaround']" \
    DASK_DISTRIBUTED__WORKER__PRELOAD="['cohortrank.flows.tls_workaround']" \
    NUMBA_CACHE_DIR=/home/cohortrank/numba
USER 1000
WORKDIR /studies
CMD ["cohortrank", "--help"]
