"""The checks that precede every route: Host, Origin, token and URL length."""

from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pipelines.server.dependencies import UNAUTHORIZED_HEADERS, UNAUTHORIZED_MESSAGE
from pipelines.server.settings import (
    MAX_QUERY_STRING_BYTES,
    ServerSettings,
    is_authorized,
    is_loopback,
    parse_host,
    parse_ip_address,
)

_DEFAULT_HEADERS = {
    b"cache-control": b"no-store",
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"DENY",
    b"referrer-policy": b"same-origin",
}


class AddressGuard:
    """Rejects a foreign Host (DNS rebinding), a foreign Origin and an overlong URL."""

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app, self._settings = app, settings
        self._hosts = {settings.host, *settings.allowed_hosts}
        self._accepts_addresses = not settings.is_local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = message.get("headers", ())
                names = {name for name, _ in headers}
                defaults = (item for item in _DEFAULT_HEADERS.items() if item[0] not in names)
                message["headers"] = [*headers, *defaults]
            await send(message)

        app = self._app
        if scope["type"] == "http" and (rejection := self._find_rejection(scope)):
            app = JSONResponse({"detail": rejection[1]}, rejection[0])
        await app(scope, receive, send_with_headers)

    def _find_rejection(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        authority, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._is_allowed_host(parse_host(authority)):
            return 400, "The Host header is not this server's. Add the name with --allow-host."
        own_origins = f"http://{authority}", f"https://{authority}"
        if origin is not None and origin not in (*own_origins, *self._settings.allowed_origins):
            return 403, "The Origin header is not allowed. Add the origin with --allow-origin."
        if len(scope["query_string"]) > MAX_QUERY_STRING_BYTES:
            return 414, f"The query string exceeds {MAX_QUERY_STRING_BYTES} bytes. Use POST."
        return None

    def _is_allowed_host(self, host: str | None) -> bool:
        if host is None:
            return False
        if host in self._hosts or is_loopback(host):
            return True
        # Only a name can be rebound, so a public server answers at each of its IP addresses.
        return self._accepts_addresses and parse_ip_address(host) is not None


class TokenGuard:
    """Requires the token of every request, except to read one of `public_paths`."""

    def __init__(
        self, app: ASGIApp, settings: ServerSettings, public_paths: Collection[str]
    ) -> None:
        self._app, self._settings, self._public_paths = app, settings, public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and not (
            (scope["method"] in ("GET", "HEAD") and scope["path"] in self._public_paths)
            or is_authorized(self._settings, Headers(scope=scope).get("authorization", ""))
        ):
            app = JSONResponse({"detail": UNAUTHORIZED_MESSAGE}, 401, UNAUTHORIZED_HEADERS)
        await app(scope, receive, send)
