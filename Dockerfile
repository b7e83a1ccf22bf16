FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY app app
RUN python3 -m venv /opt/lendkern \
    && /opt/lendkern/bin/pip install --no-cache-dir ".[postgres,s3,dask,oidc]"

FROM python:3.11-slim
COPY --from=build /opt/lendkern /opt/lendkern
RUN install -d -o 10001 -g 10001 -m 700 /models
ENV PATH=/opt/lendkern/bin:$PATH LENDKERN_HOME=/models
USER 10001:10001
VOLUME /models
EXPOSE 8000
# http.client ignores the proxy variables that Docker may set in a container.
HEALTHCHECK --interval=10s --timeout=8s --start-period=60s \
    CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health/ready'); exit(c.getresponse().status != 200)"]
CMD ["lendkern", "serve", "--host", "0.0.0.0", "--port", "8000"]
