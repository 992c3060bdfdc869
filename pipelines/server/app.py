"""Assemble the FastAPI application."""

import json
from collections.abc import Callable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse

from kg import __version__
from kg.errors import InputError
from pipelines.server import monitoring, review, routes
from pipelines.server.guard import AddressGuard, TokenGuard
from pipelines.server.queries import get_error_status
from pipelines.server.settings import MAX_BODY_BYTES, ServerSettings
from pipelines.server.state import StateLoader

_ROUTE_REGISTRATIONS: list[Callable[[FastAPI, ServerSettings], None]] = [
    monitoring.register_routes,
    routes.register_routes,
    review.register_routes,
]
_MAX_LISTED_ERRORS = 20


def create_app(settings: ServerSettings) -> FastAPI:
    """Create the application, and load and warm its files. Raises if they are invalid."""
    app = FastAPI(
        title="mooc-kg",
        version=__version__,
        docs_url=None,  # both pages load scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=MAX_BODY_BYTES,
        # Spans and log records would hold a learner's history.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={
            InputError: _respond_to_input_error,
            RequestValidationError: _respond_to_invalid_request,
        },
    )
    app.state.settings = settings
    app.state.public_paths = {"/healthz"}  # readable without the token on any address
    app.state.warm_ups = []  # each is called with a new state before it serves
    for register_routes in _ROUTE_REGISTRATIONS:
        register_routes(app, settings)
    app.state.loader = StateLoader(settings, app.state.warm_ups)

    # The middleware that is added last runs first.
    if not settings.is_local:
        app.add_middleware(TokenGuard, settings, app.state.public_paths)
    if settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.allowed_origins,
            allow_methods=("GET", "POST"),
            allow_headers=("Authorization",),
        )
    app.add_middleware(AddressGuard, settings)
    app.add_middleware(monitoring.RequestRecorder, app.state.metrics, settings.has_access_log)
    return app


async def _respond_to_input_error(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, get_error_status(error))


async def _respond_to_invalid_request(request: Request, error: RequestValidationError) -> Response:
    """List the invalid parameters without their values, which may be large or not valid JSON."""
    detail = [
        {key: item[key] for key in ("loc", "msg", "type")}
        for item in error.errors()[:_MAX_LISTED_ERRORS]
    ]
    return Response(json.dumps({"detail": detail}), 422, media_type="application/json")
