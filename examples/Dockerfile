# A worker for handlers.py. This file is untested: the project's tests do not build images.
# From the repository's root: docker build -f examples/Dockerfile -t pug-worker .
FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE pug_async_usage.py /src/
COPY pug_async /src/pug_async
COPY gen /src/gen
RUN pip install --no-cache-dir "/src[redis,rabbitmq,metrics]" && useradd --create-home worker

USER worker
WORKDIR /home/worker
COPY examples/handlers.py .

# Inside a container, loopback is out of Prometheus's reach.
ENV PUG_WORKER_PORT=9100 PUG_WORKER_HOST=0.0.0.0 PUG_RELAY_PORT=9100 PUG_RELAY_HOST=0.0.0.0
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:9100/healthz')"]

ENTRYPOINT ["pug-async"]
CMD ["worker", "handlers:app"]
