"""A sequential client of MediaWiki's Action API, with retries and a disk cache."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from time import sleep, time
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from kg import __version__
from kg.errors import InputError
from kg.io.atomic import write_atomically
from kg.io.files import get_cache_directory

type JsonObject = dict[str, Any]

MAX_ATTEMPTS = 6
INITIAL_BACKOFF_SECONDS = 5  # the minimum in the API's manual; doubles with each attempt
MAX_BACKOFF_SECONDS = 600
CACHE_TTL_DAYS = 30
_TIMEOUT = (10, 120)
_MAX_GET_QUERY_LENGTH = 4000  # servers reject long URLs, so longer queries use POST
_COMMON_PARAMETERS = {"action": "query", "format": "json", "formatversion": "2", "maxlag": "5"}
_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)
_RETRYABLE_ERRORS = ("maxlag", "ratelimited", "readonly", "internal_api_error")
_URL_HINT = "Use the wiki's API URL, such as https://en.wikipedia.org/w/api.php."


class _RetryableError(Exception):
    def __init__(self, reason: str, retry_after: str = "") -> None:
        super().__init__(reason)
        self.retry_after_seconds = 0.0
        with suppress(InvalidHeader):
            self.retry_after_seconds = Retry().parse_retry_after(retry_after)


class ApiClient:
    """A client that sends requests to `url` only and follows no HTTP redirect."""

    def __init__(self, url: str, contact: str) -> None:
        try:
            parts = urlsplit(requests.Request("GET", url).prepare().url or "")
        except requests.RequestException:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or parts.query:
            raise InputError(f"The wiki URL must be http(s) with no query string. {_URL_HINT}")
        if not contact.strip():
            raise InputError(
                "contact must not be empty: Wikipedia requires an e-mail address or a web page "
                "from API clients."
            )
        self.host = parts.netloc.rpartition("@")[2]  # a password stays out of messages and graphs
        self._url = url
        self._session = requests.Session()
        contact = quote(contact.strip(), safe=" @:/+?=&%,;<>")
        self._session.headers["User-Agent"] = (
            f"mooc-kg/{__version__} ({contact}) {requests.utils.default_user_agent()}"
        )

    def close(self) -> None:
        """Close the connection."""
        self._session.close()

    def query(self, **parameters: str) -> Iterator[JsonObject]:
        """Yield the ``query`` object of each response, following continuations."""
        continuation: JsonObject = {}
        seen_continuations = set()
        while True:
            body = self._fetch_cached(_COMMON_PARAMETERS | parameters | continuation)
            yield body.get("query", {})
            if not (continuation := body.get("continue", {})):
                return
            if str(continuation) in seen_continuations:
                raise ConnectionError(f"{self.host}: returned the same continuation token twice.")
            seen_continuations.add(str(continuation))

    def _fetch_cached(self, parameters: Mapping[str, str]) -> JsonObject:
        """Return the response body, from the cache if possible. Cache errors are ignored."""
        key = hashlib.sha256(json.dumps([self._url, parameters]).encode()).hexdigest()
        path = get_cache_directory() / "wikipedia" / f"{key}.json.gz"
        with suppress(OSError, EOFError, ValueError, zlib.error):
            if time() - path.stat().st_mtime < CACHE_TTL_DAYS * 86_400:
                return json.loads(gzip.decompress(path.read_bytes()))
        body = self._fetch_with_retries(parameters)
        with suppress(OSError), write_atomically(path) as temporary_path:
            temporary_path.write_bytes(gzip.compress(json.dumps(body).encode()))
        return body

    def _fetch_with_retries(self, parameters: Mapping[str, str]) -> JsonObject:
        attempt = 0
        while True:
            try:
                return self._send_request(parameters)
            except _RetryableError as error:
                delay = max(error.retry_after_seconds, INITIAL_BACKOFF_SECONDS * 2**attempt)
                attempt += 1
                if attempt == MAX_ATTEMPTS or delay > MAX_BACKOFF_SECONDS:
                    raise ConnectionError(
                        f"{self.host}: {error}. Run the same command later; "
                        "it resumes from the cached responses."
                    ) from error
                sleep(delay)

    def _send_request(self, parameters: Mapping[str, str]) -> JsonObject:
        is_long = len(urlencode(parameters)) > _MAX_GET_QUERY_LENGTH
        try:
            response = self._session.request(
                "POST" if is_long else "GET",
                self._url,
                params=None if is_long else parameters,
                data=parameters if is_long else None,
                timeout=_TIMEOUT,
                allow_redirects=False,
            )
        except requests.RequestException as error:
            reason = f"did not respond ({type(error).__name__})"
            if "meta" in parameters:  # first query: probably a wrong URL, not a transient failure
                raise InputError(
                    f"{self.host}: {reason}. Check the URL and the network."
                ) from error
            raise _RetryableError(reason) from error

        status, retry_after = response.status_code, response.headers.get("Retry-After", "")
        if status in _RETRYABLE_STATUSES:
            raise _RetryableError(f"is busy (HTTP {status})", retry_after)
        if response.is_redirect:
            location = response.headers["Location"].partition("?")[0]
            raise InputError(f"{self.host}: redirects to {location}. {_URL_HINT}")
        if status in (401, 403):
            raise InputError(f"{self.host}: denied access (HTTP {status}). Build from an export.")
        try:
            body = response.json()
        except ValueError:
            body = None
        if not isinstance(body, dict) or not (
            isinstance(body.get("error"), dict) or body.keys() & {"query", "continue"}
        ):
            raise InputError(f"{self.host}: returned no API response (HTTP {status}). {_URL_HINT}")
        if api_error := body.get("error"):
            code = str(api_error.get("code"))
            if code.startswith(_RETRYABLE_ERRORS):
                raise _RetryableError(f"is busy ({code})", retry_after)
            raise InputError(
                f"{self.host}: rejected the query ({code}: {api_error.get('info')}). "
                "Build from an export."
            )
        return body
