"""What a route can depend on: the current state, the settings and the token."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request

from pipelines.server.settings import ServerSettings, is_authorized
from pipelines.server.state import ServingState

UNAUTHORIZED_MESSAGE = "A valid token is required. Send the header Authorization: Bearer TOKEN."
UNAUTHORIZED_HEADERS = {"WWW-Authenticate": "Bearer"}


async def get_state(request: Request) -> ServingState:
    """Return the state that is in service."""
    state: ServingState = request.app.state.loader.state
    return state


async def require_token(request: Request) -> None:
    """Respond with 401 unless the request has the token. Every route that writes depends on it."""
    settings: ServerSettings = request.app.state.settings
    if not is_authorized(settings, request.headers.get("authorization", "")):
        raise HTTPException(401, UNAUTHORIZED_MESSAGE, UNAUTHORIZED_HEADERS)


State = Annotated[ServingState, Depends(get_state)]
