FROM python:3.12-slim AS libraries
# A compiler, for any library that has no wheel for this processor.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
RUN python -m venv /opt/cytoplatform
COPY requirements.txt /source/
RUN /opt/cytoplatform/bin/pip install --no-cache-dir --no-deps --require-hashes -r /source/requirements.txt
COPY . /source
RUN /opt/cytoplatform/bin/pip install --no-cache-dir --no-deps /source

FROM python:3.12-slim
# For Chinese, Japanese and Korean names in signed reports.
RUN apt-get update && apt-get install -y --no-install-recommends fonts-wqy-microhei && rm -rf /var/lib/apt/lists/*
COPY --from=libraries /opt/cytoplatform /opt/cytoplatform
ENV PATH=/opt/cytoplatform/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    CYTOPLATFORM_HOME=/data \
    CYTOPLATFORM_PROGRAMS=/opt/programs \
    NUMBA_CACHE_DIR=/data/kernels
# Backup and restore use PostgreSQL's client programs.
RUN python -c "from cytoplatform.embedded.programs import SERVERS, program_folder; program_folder(*SERVERS)" \
    && useradd --uid 10001 --create-home cytoplatform \
    && install -d -m 700 -o cytoplatform /data
USER 10001
WORKDIR /data
EXPOSE 8000
CMD ["cytoplatform", "serve"]
