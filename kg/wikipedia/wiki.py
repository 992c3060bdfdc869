"""The interface that a dump and an API share."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from kg.wikipedia.site import SiteInfo


class ResolvedTitle(NamedTuple):
    """The page and section that a title resolves to after redirects."""

    title: str
    section: str = ""
    exists: bool = True


class Redirect(NamedTuple):
    """A title that redirects to an article."""

    title: str
    section: str
    is_synonym: bool  # False if the redirect page is tagged otherwise


@dataclass
class Article:
    """A page's wikitext and metadata."""

    wikitext: str = ""
    is_disambiguation: bool = False
    categories: list[str] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    backlinks: dict[str, list[str]] = field(default_factory=dict)  # keyed by title or redirect


class Wiki(Protocol):
    """A source of articles. All titles are normalized by `SiteInfo.normalize_title`."""

    name: str
    site: SiteInfo

    def resolve_titles(self, titles: Collection[str]) -> dict[str, ResolvedTitle]:
        """Map each title to its redirect target."""

    def list_case_variants(self, title: str) -> list[str]:
        """Return candidate titles that equal `title` case-insensitively."""

    def fetch_articles(self, titles: Collection[str]) -> dict[str, Article]:
        """Return the articles in `titles`."""


def follow_redirects(
    title: str, get_redirect: Callable[[str], tuple[str, str] | None]
) -> tuple[str, str]:
    """Return the title and section at the end of a redirect chain. A cycle ends the chain."""
    seen, section = set(), ""
    while title not in seen and (redirect := get_redirect(title)):
        seen.add(title)
        title, section = redirect[0], section or redirect[1]
    return title, section
