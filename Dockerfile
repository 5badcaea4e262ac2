FROM python:3.13-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/slopewise UV_NO_CACHE=1
WORKDIR /source

# The dependencies come first, so that a change to the code reuses their layer.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-default-groups --all-extras --no-install-project
COPY . .
RUN uv sync --frozen --no-default-groups --all-extras --no-editable


FROM python:3.13-slim
RUN useradd --uid 10001 --create-home slopewise && install -d -o slopewise -g slopewise /data
COPY --from=build /opt/slopewise /opt/slopewise
ENV PATH=/opt/slopewise/bin:$PATH SLOPEWISE_DATA_DIR=/data PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/slopewise
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["slopewise"]
# Beyond loopback the service requires a key. With none set, it makes one and logs it at first start.
CMD ["serve", "--host", "0.0.0.0"]
