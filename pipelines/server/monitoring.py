"""Health, Prometheus metrics and the request log. None of them holds a request's parameters."""

import os
import time
import traceback
from datetime import UTC, datetime
from typing import Literal

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector
from pydantic import BaseModel
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipelines.server.settings import METRICS_DIRECTORY_VARIABLE, ServerSettings, is_authorized
from pipelines.server.state import StateLoader, logger

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})


class Health(BaseModel):
    """`status` is "stale" while the files on disk are invalid and the previous ones are served."""

    status: Literal["ok", "stale"]
    graph_fingerprint: str
    loaded_at: datetime
    error: str | None


class Metrics:
    """The metrics of one worker. With several workers, they share files that a scrape sums."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.requests = Counter(
            "kg_requests", "Responses.", ("method", "route", "status"), registry=registry
        )
        self.durations = Histogram(
            "kg_request_duration_seconds", "Response time.", ("route",), registry=registry
        )
        self._switches = Counter(
            "kg_file_switches",
            "Loads of changed files, by each worker.",
            ("result",),
            registry=registry,
        )
        self._is_stale = Gauge(
            "kg_files_stale",
            "1 while the files on disk are invalid and the previous ones are served.",
            registry=registry,
            multiprocess_mode="mostrecent",
        )
        self._is_stale.set(0)
        for result in ("ok", "failed"):
            self._switches.labels(result)

    def record_switch(self, has_succeeded: bool) -> None:
        """Count an attempt to switch to changed files."""
        self._switches.labels("ok" if has_succeeded else "failed").inc()
        self._is_stale.set(not has_succeeded)

    def format_metrics(self) -> bytes:
        """Return the metrics of all workers in the Prometheus text format."""
        registry = self._registry
        if METRICS_DIRECTORY_VARIABLE in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())
        return generate_latest(registry)


class RequestRecorder:
    """Counts and logs each request by its route's template, and handles unexpected exceptions."""

    def __init__(self, app: ASGIApp, metrics: Metrics, has_access_log: bool) -> None:
        self._app, self._metrics, self._has_access_log = app, metrics, has_access_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), None

        async def record_and_send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                self._record_response(scope, status, time.perf_counter() - start)
            await send(message)

        try:
            await self._app(scope, receive, record_and_send)
        except Exception as error:
            # The exception's message is omitted, as it may quote a learner's history.
            stack = "".join(traceback.format_tb(error.__traceback__))
            logger.error("%s in %s\n%s", type(error).__name__, _get_route(scope), stack)
            if status is None:
                response = JSONResponse({"detail": "Internal error. See the server's log."}, 500)
                await response(scope, receive, record_and_send)

    def _record_response(self, scope: Scope, status: int, seconds: float) -> None:
        route = _get_route(scope)
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._metrics.requests.labels(method, route, status).inc()
        self._metrics.durations.labels(route).observe(seconds)
        if self._has_access_log:
            logger.info("%s %s %d %.1f ms", method, route, status, 1000 * seconds)


def register_routes(app: FastAPI, settings: ServerSettings) -> None:
    """Add ``/healthz`` and ``/metrics``."""
    app.state.metrics = metrics = Metrics()
    app.state.public_paths.add("/healthz")

    @app.get("/healthz", operation_id="get_health")
    async def get_health(request: Request) -> Health:
        """Report which files are served. The status code is 200 whenever queries are answered."""
        loader: StateLoader = app.state.loader
        state, error = loader.state, loader.error
        authorization = request.headers.get("authorization", "")
        return Health(
            status="stale" if error else "ok",
            graph_fingerprint=state.context.graph.fingerprint,
            loaded_at=datetime.fromtimestamp(state.loaded_at, UTC),
            error=error if settings.is_local or is_authorized(settings, authorization) else None,
        )

    @app.get("/metrics", operation_id="get_metrics", response_class=PlainTextResponse)
    def get_metrics() -> Response:
        """Return the Prometheus metrics of all workers."""
        return Response(metrics.format_metrics(), media_type=CONTENT_TYPE_LATEST)


def _get_route(scope: Scope) -> str:
    return getattr(scope.get("route"), "path", "unmatched")
