"""A streaming reader of one MediaWiki XML export."""

import os
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, XMLPullParser
from xml.parsers import expat

from kg.errors import InputError
from kg.io.files import open_bytes
from kg.wikipedia.markup import parse_redirect_target
from kg.wikipedia.site import SiteInfo

MAX_PAGE_BYTES = 32 * 2**20  # MediaWiki stores 2 MiB, and XML's escapes add to that
_BLOCK_BYTES = 2**16


class WikiPage(NamedTuple):
    """A page in its latest revision."""

    title: str
    namespace: int
    wikitext: str
    redirect: tuple[str, str] | None  # the target, as written, and its section


def is_mediawiki_export(path: Path) -> bool:
    """Return whether the content of `path`, compressed or not, is a MediaWiki export."""
    try:
        return path.is_file() and _read_prolog(path).is_export
    except InputError, OSError:
        if re.search(r"\.xml.*\.(bz2|gz)$", path.name.lower()):  # too damaged to tell
            raise
        return False


class MediaWikiExport:
    """A file for which `is_mediawiki_export` is true."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.bytes_read = 0
        prolog = _read_prolog(path)
        if prolog.has_doctype:  # entities can be declared only there
            raise InputError(
                f"{path}: has a DOCTYPE, which MediaWiki never writes. Delete it, or export again."
            )
        self.language = prolog.language
        self.site = SiteInfo()
        if (first := next(self._iterate_root_children(), None)) is not None and _get_local_name(
            first
        ) == "siteinfo":
            namespaces = first.iterfind("{*}namespaces/{*}namespace")
            self.site = SiteInfo(
                [
                    (entry.text or "", self._parse_namespace(entry.get("key", "")))
                    for entry in namespaces
                ],
                capitalize_titles=first.findtext("{*}case") != "case-sensitive",
            )

    def iterate_pages(self) -> Iterator[WikiPage]:
        """Yield every page in file order."""
        for element in self._iterate_root_children():
            if not (title := element.findtext("{*}title")):
                continue
            namespace_text = element.findtext("{*}ns")
            wikitext = element.findtext("{*}revision/{*}text", "")
            redirect = None
            redirect_element = element.find("{*}redirect")
            if redirect_element is not None or wikitext[:9].upper() == "#REDIRECT":
                link_target, section = parse_redirect_target(wikitext)
                redirect = (
                    link_target
                    if redirect_element is None
                    else redirect_element.get("title", link_target),
                    section,
                )
            namespace = (
                self._parse_namespace(namespace_text)
                if namespace_text
                else self.site.get_namespace(title)
            )
            yield WikiPage(title, namespace, wikitext, redirect)

    def _iterate_root_children(self) -> Iterator[Element]:
        """Yield and discard each child of the root. A page keeps only its latest revision."""
        ancestors: list[Element] = []
        latest = None
        for event, element in self._iterate_events():
            if event == "start":
                ancestors.append(element)
                continue
            ancestors.pop()
            if len(ancestors) == 1:
                yield element
                ancestors[0].remove(element)
                latest = None
            elif len(ancestors) == 2 and _get_local_name(element) == "revision":
                if latest is not None:
                    older, element = sorted((latest, element), key=_get_timestamp)
                    ancestors[1].remove(older)
                latest = element

    def _iterate_events(self) -> Iterator[tuple[str, Element]]:
        parser: XMLPullParser[Element] = XMLPullParser(("start", "end"))
        buffered_bytes = 0
        try:
            for block, position in _read_blocks(self.path):
                self.bytes_read = position
                parser.feed(block)
                buffered_bytes += len(block)
                for event, element in parser.read_events():  # type: ignore[misc]
                    assert isinstance(element, Element)
                    if event == "end" and _get_local_name(element) in (
                        "page",
                        "revision",
                        "logitem",
                    ):
                        buffered_bytes = 0
                    yield event, element
                if buffered_bytes > MAX_PAGE_BYTES:
                    raise InputError(
                        f"{self.path}: a page holds more than {MAX_PAGE_BYTES // 2**20} MiB. "
                        "Export again without it."
                    )
            parser.close()
        except ParseError as error:
            raise InputError(
                f"{self.path}, row {error.position[0]}: the XML is cut off or damaged "
                f"({expat.ErrorString(error.code)}). Download or export it again."
            ) from error

    def _parse_namespace(self, namespace: str) -> int:
        try:
            return int(namespace)
        except ValueError:
            raise InputError(
                f"{self.path}: the namespace {namespace!r} is not a number. Export it again."
            ) from None


class _XmlProlog(NamedTuple):
    is_export: bool
    has_doctype: bool
    language: str


def _read_prolog(path: Path) -> _XmlProlog:
    """Parse up to the DOCTYPE or the root element, so that no entity is expanded."""
    prologs = [_XmlProlog(False, False, "")]

    def stop_parsing(name: str, has_doctype: bool, language: str = "") -> None:
        prologs.append(_XmlProlog(name == "mediawiki", has_doctype, language))
        raise expat.ExpatError

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = lambda name, *_: stop_parsing(name, True)
    parser.StartElementHandler = lambda name, attributes: stop_parsing(
        name, False, attributes.get("xml:lang", "")
    )
    # expat raises ValueError or LookupError for an unsupported encoding.
    with closing(_read_blocks(path)) as blocks, suppress(expat.ExpatError, ValueError, LookupError):
        parser.Parse(next(blocks, (b"", 0))[0])
    return prologs[-1]


def _read_blocks(path: Path) -> Generator[tuple[bytes, int]]:
    """Yield decompressed blocks, each with the offset reached in the compressed file."""
    with open_bytes(path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            yield block, os.lseek(stream.fileno(), 0, os.SEEK_CUR)


def _get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _get_timestamp(revision: Element) -> str:
    return revision.findtext("{*}timestamp", "")
