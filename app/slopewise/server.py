"""The HTTP application, and the server that runs it."""

import gc
import resource
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp

from slopewise import web
from slopewise.api import operations
from slopewise.api.connections import WatchedConnection
from slopewise.api.context import Context
from slopewise.api.gateway import Gateway
from slopewise.api.metrics import ServiceMetrics
from slopewise.api.openapi import add_docs
from slopewise.api.problems import add_problem_handlers
from slopewise.api.routing import Shortcut
from slopewise.api.traffic import TrafficRecorder
from slopewise.datasets import routes as datasets
from slopewise.jobs import routes as jobs
from slopewise.jobs.watcher import JobWatcher
from slopewise.logs import configure_logging
from slopewise.models import cache, predict_routes
from slopewise.models import routes as models
from slopewise.models.traffic_routes import TrafficCollector
from slopewise.settings import Settings
from slopewise.store.handle import open_store
from slopewise.worker.pool import run_as_child

# Longer than clients and proxies keep a connection, so that they close it first.
_KEEP_ALIVE_SECONDS = 75
_TICKS_PER_SECOND = 10  # As uvicorn calls `on_tick`.

DESCRIPTION = """
Train a readable model on a table, and predict with it. The whole job can be done on this page:
open a route, keep its example, and press **Execute**.

1. `POST /v1/datasets` stores a table. Copy the `id` from the answer.
2. `POST /v1/jobs`, with that id as `dataset_id`, starts training. Copy the job's `id`.
3. `GET /v1/jobs/{job_id}`, with `wait` set to 30, answers when the job has ended.
   `GET /v1/jobs/{job_id}/history` shows how the cost fell.
4. `POST /v1/models/{ref}/predict` scores new rows. `ref` is the job's `model_id`, or the model's
   name: `prices` in the example.

If the service has a key, press **Authorize** first. An error is a problem document whose `detail`
names the cause and the remedy.
"""


class _Application(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        """The gateway comes first, then predictions, and only then FastAPI's own layers."""
        context, (predict,) = self.state.context, predict_routes.router.routes
        routed = Shortcut(super().build_middleware_stack(), predict)
        return Gateway(routed, context.settings, context.metrics)


def create_app(settings: Settings) -> FastAPI:
    """The API and the web pages. Opens the store, and closes it when the app shuts down."""
    store = open_store(settings)
    traffic = TrafficRecorder(store, settings.traffic_days)
    context = Context(settings, store, ServiceMetrics(store), traffic)
    context.metrics.registry.register(TrafficCollector(context))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with (
            store,
            closing(context.readers),
            closing(context.scorers),
            traffic.saving(),
            cache.following(context),
        ):
            yield

    app = _Application(
        title="Slopewise",
        version=version("slopewise"),
        description=DESCRIPTION,
        lifespan=lifespan,
        openapi_url=None,
        docs_url=None,
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.context = context
    app.state.watcher = JobWatcher(store)
    add_problem_handlers(app)
    for router in (models.router, jobs.router, datasets.router, operations.router, web.router):
        app.include_router(router)
    add_docs(app)
    return app


class ApiServer(uvicorn.Server):
    def __init__(self, settings: Settings) -> None:
        _allow_all_descriptors()
        # A request needs the interpreter several times, and waits this long each time for a thread.
        sys.setswitchinterval(0.001)
        self._patience = settings.read_timeout_seconds
        self.app = create_app(settings)
        gc.freeze()  # Searching all that the imports made for garbage would stall requests.
        super().__init__(
            uvicorn.Config(
                self.app,
                http=WatchedConnection,
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=5,
            )
        )

    async def on_tick(self, counter: int) -> bool:
        """Time is counted in ticks, so that a stall of this process is not blamed on clients."""
        if counter % _TICKS_PER_SECOND == 0:
            for connection in list(self.server_state.connections):
                if isinstance(connection, WatchedConnection):
                    connection.drop_if_silent(1, self._patience)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Answer long polls and end event streams now: uvicorn waits for every open request."""
        self.app.state.watcher.close()
        await super().shutdown(sockets)


def _allow_all_descriptors() -> None:
    """The usual soft limit of 1,024 exists for old programs, and idle clients can reach it."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _serve_beside_parent(settings: Settings, listener: int) -> None:
    """What each further process of `slopewise serve --api-processes` does."""
    configure_logging(settings.log_level)
    ApiServer(settings).run(sockets=[socket.socket(fileno=listener)])


if __name__ == "__main__":
    run_as_child(_serve_beside_parent)
