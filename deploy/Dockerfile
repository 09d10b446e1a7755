# From the repository's root: docker build --file deploy/Dockerfile --tag stopline .
FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY shared shared
COPY action action
COPY gateway gateway
RUN python -m venv /opt/stopline
RUN /opt/stopline/bin/pip install --constraint constraints.txt ".[postgres]"

FROM python:3.13-slim
# tini reaps the orphans that agents' tools leave to process 1.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/stopline stopline
# These two start with the container's secrets in their environment. Linux hides the environment of a
# program that its user cannot read, so agents cannot find it under /proc.
RUN chmod 711 /usr/bin/tini && install --mode 711 /usr/bin/env /usr/local/bin/unreadable-env
COPY --from=build /opt/stopline /opt/stopline
ENV PATH=/opt/stopline/bin:$PATH
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/stopline
VOLUME /var/lib/stopline
EXPOSE 7867
HEALTHCHECK --interval=15s --start-period=30s \
    CMD ["unreadable-env", "-i", "/opt/stopline/bin/python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:7867'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
# A runtime may start the first program while it can still read any file, so that one is not tini.
ENTRYPOINT ["env", "tini", "--", "stopline-gateway"]
CMD ["serve", "--host", "0.0.0.0"]
