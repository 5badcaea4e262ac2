"""The HTTP application, and the server that runs it."""

from importlib.metadata import version

import uvicorn
from fastapi import FastAPI

from slopewise import web
from slopewise.api import operations
from slopewise.api.context import Context
from slopewise.api.gateway import Gateway
from slopewise.api.metrics import ServiceMetrics
from slopewise.api.openapi import add_docs
from slopewise.api.problems import add_problem_handlers
from slopewise.settings import Settings


def create_app(settings: Settings) -> FastAPI:
    """The API and the web pages, over a database that is already migrated."""
    app = FastAPI(
        title="Slopewise",
        version=version("slopewise"),
        docs_url=None,
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    context = app.state.context = Context(settings, ServiceMetrics())
    app.add_middleware(Gateway, settings=settings, metrics=context.metrics)
    add_problem_handlers(app)
    for router in (operations.router, web.router):
        app.include_router(router)
    add_docs(app)
    return app


class ApiServer(uvicorn.Server):
    def __init__(self, settings: Settings, host: str, port: int) -> None:
        self.app = create_app(settings)
        super().__init__(
            uvicorn.Config(
                self.app,
                host=host,
                port=port,
                ws="none",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=5,
            )
        )
