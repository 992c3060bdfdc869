"""Validation of the addresses of lectures, and links to positions in them."""

import ipaddress
import re
from urllib.parse import quote, unquote, urlsplit

MAX_URL_LENGTH = 2000
_YOUTUBE_HOST = re.compile(r"(?:.*\.)?(?:youtube\.com|youtube-nocookie\.com|youtu\.be)")
_YOUTUBE_ID = re.compile(r"[\w-]{11}", re.A)
_HOST_NAME = re.compile(r"(?:[\w-]+\.)*(?!0x)[^\W\d_][\w-]*")
_SECRET_PARAMETER = re.compile(
    r"[?&;#](?:[\w.-]{0,40}?(?:token|signature|secret|password|passcode|credential|jwt|hmac|ticket)"
    r"[\w.-]{0,40}|(?:[\w.-]{0,40}[_.-])?(?:key|sig|auth|authorization|pwd|pass|verifier|sign)"
    r"|(?:api|access|auth|sess|resource|rl)key|(?:j|php)?sess(?:ion)?[_-]?id|access_code"
    r"|sid|ks|hdnts|hdnea|policy|expires)=",
    re.I,
)
# A JSON Web Token, Moodle's and Kaltura's tokens in paths, and the hash of an unlisted Vimeo video.
_SECRET_PATH = re.compile(
    r"\beyJ[\w-]{10,}+\.|/tokenpluginfile\.php/|/ks/[\w=-]{20}"
    r"|vimeo\.com/(?:video/)?\d++(?:/[\da-f]{8}|\?(?:[^#]*&)?h=)"
)


def sanitize_url(url: str) -> str:
    """Return `url` with unsafe characters percent-encoded, or "" if it must not be published.

    That is any address but http(s), and one with credentials, a token or a local host.
    """
    url = url.strip()
    if len(url) > MAX_URL_LENGTH or "\\" in url or not url.isprintable():
        return ""
    try:
        parts = urlsplit(url)
        host, _ = (parts.hostname or "").removesuffix("."), parts.port  # validates the port
    except ValueError:
        return ""
    if parts.scheme not in ("http", "https") or "@" in parts.netloc or not _is_shared_host(host):
        return ""
    decoded = unquote(unquote(url))  # a parameter may hold another address
    if _SECRET_PARAMETER.search(decoded) or _SECRET_PATH.search(decoded):
        return ""
    return re.sub(r"""[ "<>`]""", lambda match: quote(match[0]), parts.geturl())


def format_youtube_url(video_id: str) -> str:
    """Return the address of the YouTube video `video_id`, or "" if that is not such an id."""
    return f"https://www.youtube.com/watch?v={video_id}" if _YOUTUBE_ID.fullmatch(video_id) else ""


def build_link(
    url: str, seconds: float | None = None, page: int | None = None, fragment: str = ""
) -> str:
    """Return `url` with the time `seconds`, else the PDF `page`, else the element `fragment`."""
    parts = urlsplit(url)
    if _YOUTUBE_HOST.fullmatch(parts.hostname or ""):
        if seconds is None:
            return url
        name = "start" if parts.path.startswith("/embed/") else "t"
        query = [item for item in parts.query.split("&") if not re.match(r"(t|start)=|$", item)]
        query.append(f"{name}={int(seconds)}")
        return parts._replace(query="&".join(query), fragment="").geturl()
    if parts.fragment and not re.match(r"(t|page)=", parts.fragment):
        return url  # the fragment may select the lecture, as in a single-page application
    if seconds is not None:
        fragment = f"t={int(seconds)}"
    elif page and re.search(r"\.pdf$|/pdf/", parts.path, re.I):
        fragment = f"page={page}"
    else:
        fragment = quote(fragment, safe=":")
    return parts._replace(fragment=fragment).geturl() if fragment else url


def _is_shared_host(host: str) -> bool:
    """Return whether `host` is the same machine for every reader. An intranet's host is."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return bool(_HOST_NAME.fullmatch(host)) and host.rpartition(".")[2] != "localhost"
    return not (address.is_loopback or address.is_link_local or address.is_unspecified)
