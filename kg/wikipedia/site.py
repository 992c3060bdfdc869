"""Title normalization and link classification for one wiki."""

import re
import unicodedata
from collections.abc import Iterable
from enum import Enum, auto
from urllib.parse import unquote

from kg.utils.text import unescape_html

ARTICLE_NAMESPACE, FILE_NAMESPACE, TEMPLATE_NAMESPACE, CATEGORY_NAMESPACE = 0, 6, 10, 14

# The English names work on every wiki. The Chinese one declares them alone, and uses its own too.
_DEFAULT_NAMESPACES = {
    **dict.fromkeys(("file", "image"), FILE_NAMESPACE),
    **dict.fromkeys(("category", "分类", "分類"), CATEGORY_NAMESPACE),
    **dict.fromkeys(("project", "wikipedia", "wp"), 4),
    **{
        "media": -2,
        "special": -1,
        "talk": 1,
        "user": 2,
        "template": TEMPLATE_NAMESPACE,
        "help": 12,
    },
}
# An export lists neither interwiki prefixes nor legacy names of the file namespace.
_LANGUAGE = re.compile("[a-z]{2,3}(-[a-z]+)*|simple")
_SISTER_WIKI = re.compile(
    "[bcdmnqsvw]|wikt|wiktionary|wiki(books|data|news|quote|source|species|versity|voyage)"
    "|commons|meta|species|voy|mw|doi|arxiv"
)
_FILE_NAME = re.compile(r"(?i)\.(jpe?g|png|gif|svg|tiff?|webp|og[gva]|webm|mid|wav|pdf|djvu)$")
_ILLEGAL_CHARACTER = re.compile(r"[#<>\[\]{}|\x00-\x1f]")
_DIRECTION_MARKS = re.compile("[\u200e\u200f\u202a-\u202e]")


class LinkKind(Enum):
    """The effect of a ``[[wikilink]]``."""

    ARTICLE = auto()
    CATEGORY = auto()  # categorizes the page and renders nothing
    HIDDEN = auto()  # an image or an interlanguage link
    OTHER = auto()  # renders its text, but targets no article


class SiteInfo:
    """A wiki's namespaces, and whether it capitalizes the first letter of titles."""

    def __init__(
        self, namespaces: Iterable[tuple[str, int]] = (), capitalize_titles: bool = True
    ) -> None:
        self._namespaces = _DEFAULT_NAMESPACES | {
            name.casefold(): key for name, key in namespaces if name
        }
        self._capitalize_titles = capitalize_titles

    def normalize_title(self, text: str) -> str:
        """Return `text` as a canonical title; empty if it is not a valid title."""
        title = _normalize_spacing(text)
        if _ILLEGAL_CHARACTER.search(title):
            return ""
        capital = title[:1].upper()
        # ß has no capital of one letter, and Georgian titles take none.
        if self._capitalize_titles and len(capital) == 1 and not "\u10d0" <= title[0] <= "\u10ff":
            return capital + title[1:]
        return title

    def get_namespace(self, title: str) -> int:
        """Return the namespace number of a full title."""
        prefix, colon, _ = title.partition(":")
        return (
            self._namespaces.get(_normalize_spacing(prefix).casefold(), ARTICLE_NAMESPACE)
            if colon
            else ARTICLE_NAMESPACE
        )

    def parse_link(self, target: str) -> tuple[LinkKind, str]:
        """Return the kind of a link, and the title of its article or category."""
        page = unescape_html(unquote(target)).partition("#")[0].strip()
        is_inline = page.startswith(":")
        page = page.removeprefix(":")
        prefix, colon, rest = page.partition(":")
        if colon:
            namespace = self.get_namespace(page)
            if namespace == CATEGORY_NAMESPACE and not is_inline:
                return LinkKind.CATEGORY, self.normalize_title(rest)
            if namespace == FILE_NAMESPACE or (
                namespace == ARTICLE_NAMESPACE and _FILE_NAME.search(rest)
            ):
                return LinkKind.OTHER if is_inline else LinkKind.HIDDEN, ""
            if namespace != ARTICLE_NAMESPACE or _SISTER_WIKI.fullmatch(prefix.lower()):
                return LinkKind.OTHER, ""
            if _LANGUAGE.fullmatch(prefix):
                return LinkKind.OTHER if is_inline else LinkKind.HIDDEN, ""
        title = self.normalize_title(page)
        return LinkKind.ARTICLE if title else LinkKind.OTHER, title


def _normalize_spacing(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _DIRECTION_MARKS.sub("", text))
    return " ".join(text.replace("_", " ").split())
