FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/riskline \
    && /opt/riskline/bin/pip install --no-cache-dir --constraint /source/requirements-test.lock \
       "/source[postgres,s3,dask]"

FROM python:3.12-slim
COPY --from=build /opt/riskline /opt/riskline
RUN useradd --create-home --uid 10001 riskline \
    && install --directory --owner riskline --mode 700 /data
USER riskline
ENV PATH=/opt/riskline/bin:$PATH RISKLINE_HOME=/data NUMBA_CACHE_DIR=/data/cache
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=60s CMD ["python", "-c", \
    "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health/ready')"]
CMD ["riskline", "serve", "--host", "0.0.0.0"]
