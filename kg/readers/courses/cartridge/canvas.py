"""Read the settings that Canvas adds to a Common Cartridge in ``course_settings/``."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import quote

from kg.readers.bundles import Bundle
from kg.readers.courses.audience import is_postponed_indefinitely, parse_release_time
from kg.readers.courses.tracks import SPOKEN_KINDS
from kg.readers.documents.markup import read_xml
from kg.readers.documents.prose import Element

FILE_DIRECTORY = "web_resources/"

_UNPUBLISHED_STATES = ("unpublished", "deleted")


class TrackReference(NamedTuple):
    """A caption track's resource identifier and locale."""

    resource_id: str
    language: str


class CanvasSettings:
    """Publication states and media tracks. Other cartridges have none.

    A file or directory that is ``hidden`` is "only available with link" in Canvas. A module item
    is such a link, so only ``locked``, which means unpublished, denies access.
    """

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        files_meta = list(self._read_entries("files_meta", "{*}file", "{*}folder"))
        self.hidden_ids = {
            entry.get("identifier")
            for entry in self._read_entries("module_meta", "{*}module", "{*}item")
            if _get_value(entry, "workflow_state") in _UNPUBLISHED_STATES or _is_postponed(entry)
        } | {entry.get("identifier") for entry in files_meta if _is_locked(entry)}
        self.hidden_ids.discard(None)
        self._locked_directories = {
            f"{FILE_DIRECTORY}{path.strip('/')}/"
            for entry in files_meta
            if (path := entry.get("path")) and _is_locked(entry)
        }
        self.tracks: dict[str, list[TrackReference]] = defaultdict(list)  # by the video's resource
        self.track_ids: set[str] = set()
        for media in self._read_entries("media_tracks", "{*}media"):
            for track in media.iterfind("{*}track"):
                reference = TrackReference(track.get("identifierref", ""), track.get("locale", ""))
                self.track_ids.add(reference.resource_id)
                if track.get("kind", "subtitles") in SPOKEN_KINDS:
                    self.tracks[media.get("identifierref", "")].append(reference)
        titles = (entry.findtext("{*}title") for entry in self._read_entries("course_settings"))
        self.title = next(filter(None, titles), "").strip()
        locales = self._read_entries("course_settings", "{*}locale")
        self.language = next((entry.text or "" for entry in locales), "")
        self._course_url = ""
        for entry in self._read_entries("context"):
            domain, course_id = _get_value(entry, "canvas_domain"), _get_value(entry, "course_id")
            self._course_url = domain and course_id and f"https://{domain}/courses/{course_id}"

    def format_page_url(self, path: str) -> str:
        """Return the address of the wiki page at `path` in the exported course, or ""."""
        page = re.fullmatch(r"wiki_content/([^/]+)\.html", path)
        return f"{self._course_url}/pages/{quote(page[1])}" if page and self._course_url else ""

    def is_in_locked_directory(self, path: str) -> bool:
        """Return whether any ancestor of the archive member `path` is unpublished."""
        ancestors = accumulate(f"{part}/" for part in path[:2000].split("/")[:-1])
        return not self._locked_directories.isdisjoint(ancestors)

    def _read_entries(self, name: str, *tags: str) -> Iterator[Element]:
        """Yield the elements with `tags` of a settings file, or without `tags` its root."""
        if file := self._bundle.get_file(f"course_settings/{name}.xml"):
            root = read_xml(file)
            yield from root.iter(*tags) if tags else [root]


def is_page_unpublished(page: Element) -> bool:
    """Return whether the ``<meta>`` elements of a wiki `page` hide it from learners."""
    values = {meta.get("name"): meta.get("content") for meta in page.iter("meta")}
    return (
        values.get("workflow_state") in _UNPUBLISHED_STATES
        or values.get("hide_from_students") == "true"
        or is_postponed_indefinitely(parse_release_time(values.get("unlock_at") or ""))
    )


def _is_locked(entry: Element) -> bool:
    return _get_value(entry, "locked") == "true" or _is_postponed(entry)


def _is_postponed(entry: Element) -> bool:
    return is_postponed_indefinitely(parse_release_time(_get_value(entry, "unlock_at")))


def _get_value(entry: Element, name: str) -> str:
    return (entry.findtext(f"{{*}}{name}") or "").strip().lower()
