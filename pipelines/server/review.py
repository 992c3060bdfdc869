"""Routes of the served report, and of its review queue."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path as FilePath
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Path, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field, StringConstraints

from kg.correction_rows import Correction
from pipelines.report.page import render_page
from pipelines.report.writer import build_report_content
from pipelines.review.decisions import ConflictError
from pipelines.review.journal import CorrectionJournal
from pipelines.review.queue import ConceptRecord, QueuePage, ReviewQueue, compute_graph_version
from pipelines.review.ranking import ItemKind
from pipelines.server.dependencies import UNAUTHORIZED_HEADERS, State, require_token
from pipelines.server.settings import MAX_TEXT_LENGTH, ServerSettings, is_authorized
from pipelines.server.state import ServingState

MAX_QUEUE_LIMIT = 200
_ID_PATTERN = r"^[A-Za-z0-9_-]{8,64}$"
_REVIEW_SCRIPTS = ("review-actions.js", "review-dialogs.js", "review.js")

Cell = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_TEXT_LENGTH)]
RequestId = Annotated[str, Path(pattern=_ID_PATTERN, description="Random; the same in a retry.")]
Reviewer = Annotated[str, Header(alias="X-Reviewer", pattern=_ID_PATTERN)]


class CorrectionRequest(BaseModel):
    """A row of the corrections table. A concept is its id, and a lecture is ``lecture:ID``."""

    action: Literal["add", "remove", "merge", "rename", "accept", "reject"]
    subject: Cell
    object: Cell = ""
    overrule: bool = Field(False, description="Let a verdict follow the opposite one on its pair.")


@dataclass(frozen=True)
class SavedRow:
    """The row that holds a correction. `is_own` is false if the table already had it."""

    row: int
    is_own: bool


def register_routes(app: FastAPI, settings: ServerSettings) -> None:
    """Serve the report at ``/`` and, if `settings` has a corrections table, the review routes."""

    @app.get("/", include_in_schema=False)
    def get_report(request: Request, state: State) -> HTMLResponse:
        if settings.is_local or is_authorized(settings, request.headers.get("authorization", "")):
            return HTMLResponse(state.get_or_build(_render_report))
        # A navigation cannot send the token, so this page, which has no data, fetches the report.
        shell = resources.files("pipelines.report").joinpath("assets/review-login.html")
        return HTMLResponse(shell.read_bytes(), 401, UNAUTHORIZED_HEADERS)

    app.state.public_paths.add("/")
    if settings.corrections:
        app.include_router(_build_review_router(settings.corrections))
        app.state.warm_ups.append(lambda state: state.get_or_build(_build_queue).build_page([], {}))


def _build_review_router(corrections: FilePath) -> APIRouter:
    router, journal = (
        APIRouter(prefix="/v1/review", tags=["review"]),
        CorrectionJournal(corrections),
    )
    journal.file.check_writable()

    @router.get("/queue")
    def get_queue(
        state: State,
        reviewer: Reviewer = "anonymous",
        kind: ItemKind | None = None,
        limit: Annotated[int, Query(ge=0, le=MAX_QUEUE_LIMIT)] = 20,
    ) -> QueuePage:
        """List the open items, most consequential first, and the latest corrections."""
        with _translate_errors():
            rows, own_requests = journal.file.read_rows(), journal.read_own_requests(reviewer)
        return state.get_or_build(_build_queue).build_page(rows, own_requests, kind, limit)

    @router.get("/concepts")
    def suggest_concepts(
        state: State, q: Annotated[str, Query(max_length=MAX_TEXT_LENGTH)]
    ) -> list[ConceptRecord]:
        """Find the concepts that a correction can name."""
        return state.get_or_build(_build_queue).suggest_concepts(journal.file.read_rows(), q)

    @router.put("/corrections/{request_id}", dependencies=[Depends(require_token)])
    def save_correction(
        state: State, request_id: RequestId, reviewer: Reviewer, body: CorrectionRequest
    ) -> SavedRow:
        """Append a row, which is on disk when this responds. A retry appends no second row."""
        correction = Correction(body.action, body.subject, body.object)
        with _translate_errors():
            saved = journal.save_correction(
                state.context, correction, request_id, reviewer, overrule=body.overrule
            )
        return SavedRow(saved.correction.row, saved.is_own)

    @router.delete(
        "/corrections/{request_id}", status_code=204, dependencies=[Depends(require_token)]
    )
    def undo_correction(request_id: RequestId, reviewer: Reviewer) -> None:
        """Remove the row that this reviewer wrote with `request_id`."""
        with _translate_errors():
            journal.undo_request(request_id, reviewer)

    return router


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except ConflictError as error:
        headers = {"X-Can-Overrule": "true"} if error.can_overrule else None
        raise HTTPException(409, str(error), headers) from None
    except (OSError, sqlite3.Error) as error:
        raise HTTPException(503, str(error)) from None


def _build_queue(state: ServingState) -> ReviewQueue:
    return ReviewQueue(state.context)


def _render_report(state: ServingState) -> bytes:
    data, scripts = build_report_content(state.context).data, ["review-client.js"]
    if corrections := state.settings.corrections:
        review = {"file": corrections.name, "graphVersion": compute_graph_version(state.context)}
        data, scripts = {**data, "review": review}, [*scripts, *_REVIEW_SCRIPTS]
    return render_page(data, scripts=scripts, styles=["review.css"], is_served=True).encode()
