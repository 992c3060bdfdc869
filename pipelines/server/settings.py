"""The server's settings, its token and its limits."""

import ipaddress
import os
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from kg.errors import InputError
from kg.io.files import read_text

TOKEN_VARIABLE = "KG_TOKEN"
METRICS_DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
MAX_BODY_BYTES, MAX_HEADER_BYTES, MAX_QUERY_STRING_BYTES = 2**20, 2**16, 2**15
MAX_K, MAX_BATCH_SIZE, MAX_LIST_LENGTH, MAX_TEXT_LENGTH = 100, 100, 1000, 1000
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,512}")
_HOST = r"(\[[0-9a-f:.]+\]|[a-z0-9_.-]+)"
_AUTHORITY = re.compile(rf"{_HOST}(?::\d{{1,5}})?")
_ORIGIN = re.compile(rf"https?://{_AUTHORITY.pattern}")


@dataclass(frozen=True)
class ServerSettings:
    """The settings that every worker receives. Hosts and origins are lower case."""

    graph: Path
    table: Path
    host: str = "127.0.0.1"
    corrections: Path | None = None
    token: str | None = field(default=None, repr=False)
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    encoder: str | None = None
    poll_interval: float = 1.0  # in seconds
    has_access_log: bool = False

    @property
    def is_local(self) -> bool:
        """Whether the server has only loopback addresses, so that reads need no token."""
        return all(map(is_loopback, (self.host, *self.allowed_hosts)))


def parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Return the address that `host` spells, or None for a name."""
    try:
        return ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    """Return whether `host` is ``localhost`` or a loopback address."""
    address = parse_ip_address(host)
    return address.is_loopback if address else host == "localhost"


def parse_host(authority: str) -> str | None:
    """Return the lower-case host of ``host[:port]``, or None if `authority` is malformed."""
    match = _AUTHORITY.fullmatch(authority.lower())
    return match[1] if match else None


def normalize_host(name: str) -> str:
    """Return the host of `name`, or raise an `InputError`."""
    if (host := parse_host(name)) is None:
        raise InputError(f"--allow-host must be a name such as kg.example.org, got {name!r}.")
    return host


def normalize_origin(origin: str) -> str:
    """Return `origin` as a browser sends it, or raise an `InputError`."""
    normalized = origin.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(normalized):
        raise InputError(
            f"--allow-origin must name one origin, such as https://lms.example.org, got {origin!r}."
        )
    return normalized.removesuffix(":443" if normalized.startswith("https") else ":80")


def read_token(path: Path | None) -> str | None:
    """Return the token in `path`, or else in the environment, or None if there is none."""
    token = (read_text(path) if path else os.environ.get(TOKEN_VARIABLE, "")).strip()
    if (path or token) and not _TOKEN.fullmatch(token):
        raise InputError(
            f"{path or TOKEN_VARIABLE}: the token must be 16 to 512 characters of A-Z, a-z, 0-9 "
            "and ._~+/=-. Generate one with: openssl rand -hex 32"
        )
    return token or None


def is_authorized(settings: ServerSettings, authorization: str) -> bool:
    """Compare an Authorization header with the token, in constant time."""
    scheme, _, token = authorization.partition(" ")
    if not settings.token or scheme.lower() != "bearer":
        return False
    return secrets.compare_digest(token.strip().encode(), settings.token.encode())
