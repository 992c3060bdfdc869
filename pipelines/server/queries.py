"""Turn one query into its routes: GET, POST and batch. Concurrent requests run as one batch."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from types import GenericAlias
from typing import Annotated, Any, get_origin

from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter, ValidationError

from kg.errors import InputError, UnknownNodeError
from pipelines.server.settings import MAX_BATCH_SIZE
from pipelines.server.state import ServingState, StateLoader

type Outcome = Sequence[Any] | Exception


class ErrorBody(BaseModel):
    """The body of an error. For a malformed request, `detail` lists the invalid parameters."""

    detail: str | list[dict[str, Any]]


class BatchItem[Row](BaseModel):
    """The outcome of one query of a batch: `results` if `status` is 200, otherwise `detail`."""

    status: int
    results: list[Row] | None = None
    detail: str | None = None


_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    401: {"model": ErrorBody, "description": "The token is missing or wrong"},
    404: {"model": ErrorBody, "description": "Unknown node"},
    422: {"model": ErrorBody, "description": "Invalid parameter"},
}


@dataclass(frozen=True)
class QueryRoute[Parameters: BaseModel]:
    """A query at ``/v1/<name>``.

    Attributes:
        parameters: The model of one request. Its docstring describes the route.
        row_type: The dataclass of one result, whose fields are the keys of ``--json``.
        run: Returns the rows for one request or, with `run_batch`, an input for that function.
        run_batch: Returns the rows for each input, where that is faster than one at a time.
        max_coalesced: The number of concurrent requests that may run, and finish, together.
    """

    name: str
    parameters: type[Parameters]
    row_type: Any
    run: Callable[[ServingState, Parameters], Any]
    run_batch: Callable[[ServingState, list[Any]], Sequence[Outcome]] | None = None
    max_coalesced: int = 1

    def answer_requests(self, state: ServingState, requests: Sequence[Parameters]) -> list[Outcome]:
        """Return the rows or the exception of each request. An invalid one fails alone."""
        outcomes = [_capture_exception(self.run, state, request) for request in requests]
        valid = [index for index, item in enumerate(outcomes) if not isinstance(item, Exception)]
        if self.run_batch and valid:
            results = _capture_exception(self.run_batch, state, [outcomes[i] for i in valid])
            for position, index in enumerate(valid):
                outcomes[index] = results if isinstance(results, Exception) else results[position]
        return outcomes


class RequestQueue:
    """Answers requests in order on one thread. Those that arrive meanwhile form the next batch."""

    def __init__(self, route: QueryRoute[Any], app: FastAPI) -> None:
        self._route, self._app = route, app
        self._pending: deque[tuple[BaseModel, asyncio.Future[Outcome]]] = deque()
        self._task: asyncio.Task[None] | None = None

    async def answer_request(self, request: BaseModel) -> Sequence[Any]:
        """Return the rows for `request`, or raise its exception."""
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._pending.append((request, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain_queue())
        if isinstance(outcome := await future, Exception):
            raise outcome
        return outcome

    async def _drain_queue(self) -> None:
        loader: StateLoader = self._app.state.loader
        while count := min(len(self._pending), self._route.max_coalesced):
            requests, futures = zip(*(self._pending.popleft() for _ in range(count)), strict=True)
            outcomes = await asyncio.to_thread(self._route.answer_requests, loader.state, requests)
            for future, outcome in zip(futures, outcomes, strict=True):
                if not future.cancelled():
                    future.set_result(outcome)


def get_error_status(error: Exception) -> int:
    """Return the HTTP status of an `InputError`."""
    return 404 if isinstance(error, UnknownNodeError) else 422


def add_query_routes(app: FastAPI, route: QueryRoute[Any]) -> None:
    """Add GET and POST ``/v1/<name>``, and POST ``/v1/<name>/batch``."""
    # These types are known only at run time, so a type checker cannot follow them.
    model: Any = route.parameters
    item_type: Any = BatchItem.__class_getitem__(route.row_type)
    rows_type: Any = GenericAlias(list, route.row_type)
    items_type: Any = GenericAlias(list, item_type)
    queue, rows_adapter = RequestQueue(route, app), TypeAdapter[Any](rows_type)
    batch_lock = asyncio.Lock()

    async def answer_body(request: model) -> Response:
        rows = await queue.answer_request(request)
        return Response(rows_adapter.dump_json(rows), media_type="application/json")

    async def answer_query_string(request: Annotated[model, Query()]) -> Response:
        return await answer_body(request)

    class QueryStringRoute(APIRoute):
        """Validates with pydantic directly: FastAPI inspects the model anew for each request."""

        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            async def handle_request(request: Request) -> Response:
                return await answer_query_string(_parse_query_string(request, model))

            return handle_request

    async def answer_batch(
        requests: Annotated[list[model], Body(max_length=MAX_BATCH_SIZE)],
    ) -> list[Any]:
        async with batch_lock:  # one at a time bounds the memory, and leaves time for the queue
            state, items = app.state.loader.state, []
            outcomes = await asyncio.to_thread(route.answer_requests, state, requests)
        for outcome in outcomes:
            if isinstance(outcome, InputError):
                items.append(item_type(status=get_error_status(outcome), detail=str(outcome)))
            elif isinstance(outcome, Exception):
                raise outcome
            else:
                items.append(item_type(status=200, results=outcome))
        return items

    for method, suffix, endpoint, response_type in (
        ("GET", "", answer_query_string, rows_type),
        ("POST", "", answer_body, rows_type),
        ("POST", "/batch", answer_batch, items_type),
    ):
        app.router.add_api_route(
            f"/v1/{route.name}{suffix}",
            endpoint,
            methods=[method],
            name=f"{route.name}{suffix.replace('/', ' ')}",
            operation_id=f"{method.lower()}_{route.name}{suffix.replace('/', '_')}",
            description=model.__doc__,
            response_model=response_type,
            responses=_ERROR_RESPONSES,
            route_class_override=QueryStringRoute if method == "GET" else None,
        )


def _parse_query_string(request: Request, model: type[BaseModel]) -> BaseModel:
    parameters, fields = request.query_params, model.model_fields
    values: dict[str, object] = dict(parameters)
    for name in values.keys() & fields.keys():
        if get_origin(fields[name].annotation) is list:
            values[name] = parameters.getlist(name)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        errors = [item | {"loc": ("query", *item["loc"])} for item in error.errors()]
        raise RequestValidationError(errors) from None


def _capture_exception(function: Callable[..., Any], *arguments: object) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # it is raised again in the task of its own request
        return error
