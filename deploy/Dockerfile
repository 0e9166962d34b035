# From the repository's root: docker build -f deploy/Dockerfile -t ragmon .
FROM python:3.11-slim AS build
COPY pyproject.toml README.md /source/
COPY monitor /source/monitor
RUN python -m venv /opt/ragmon && /opt/ragmon/bin/pip install --no-cache-dir "/source[cluster,judge,msk,protobuf]"

FROM python:3.11-slim
RUN groupadd --gid 10001 ragmon \
    && useradd --no-log-init --uid 10001 --gid 10001 --home-dir /var/lib/ragmon ragmon \
    && install -d -o 10001 -g 10001 -m 0700 /var/lib/ragmon
COPY --from=build /opt/ragmon /opt/ragmon

# Listening beyond loopback makes the daemon require tokens.
ENV PATH=/opt/ragmon/bin:$PATH \
    RAGMON_DATA_DIR=/var/lib/ragmon/data \
    RAGMON_HTTP__HOST=0.0.0.0
USER 10001:10001
WORKDIR /var/lib/ragmon
VOLUME /var/lib/ragmon
EXPOSE 8741
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8741); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["ragmon"]
CMD ["run"]
