"""A wiki accessed through MediaWiki's Action API."""

from collections.abc import Collection
from string import capwords

from kg.errors import InputError
from kg.utils.progress import Progress
from kg.wikipedia.client import ApiClient, JsonObject
from kg.wikipedia.markup import is_synonym
from kg.wikipedia.site import ARTICLE_NAMESPACE, SiteInfo
from kg.wikipedia.wiki import Article, Redirect, ResolvedTitle, follow_redirects

_TITLES_PER_REQUEST = 50
_CONTENT_PARAMETERS = {
    "rvprop": "content",
    "rvslots": "main",
    "lhprop": "title",
    "lhnamespace": "0",
    "lhshow": "!redirect",
    "lhlimit": "max",
}
_METADATA_PARAMETERS = {
    "ppprop": "disambiguation",
    "clshow": "!hidden",
    "cllimit": "max",
    "rdprop": "title|fragment",
    "rdnamespace": "0",
    "rdlimit": "max",
}


class ApiWiki:
    """A `Wiki` that requests wikitext, which comes 50 pages at a time and needs no extension."""

    def __init__(self, client: ApiClient, progress: Progress) -> None:
        self._client, self._progress = client, progress
        self.name = client.host
        site_info = next(
            client.query(meta="siteinfo", siprop="general|namespaces|namespacealiases")
        )
        try:
            self._general = site_info["general"]
            namespaces = [
                (entry["name"], entry["id"]) for entry in site_info["namespaces"].values()
            ]
            namespaces += [(entry["alias"], entry["id"]) for entry in site_info["namespacealiases"]]
        except KeyError as error:
            raise InputError(
                f"{self.name}: returned an incomplete siteinfo; expected MediaWiki >= 1.32. "
                "Build from an export."
            ) from error
        self.site = SiteInfo(
            namespaces, capitalize_titles=self._general.get("case") != "case-sensitive"
        )

    def resolve_titles(self, titles: Collection[str]) -> dict[str, ResolvedTitle]:
        """Map each title to its redirect target."""
        pages, redirects = self._fetch_pages(
            "Finding titles", titles, redirects="1", converttitles="1"
        )
        targets = {title: follow_redirects(title, redirects.get) for title in titles}
        return {
            title: ResolvedTitle(target, section, target in pages)
            for title, (target, section) in targets.items()
        }

    def list_case_variants(self, title: str) -> list[str]:
        """Return `title` in sentence case and in title case."""
        return [self.site.normalize_title(title.lower()), capwords(title)]

    def fetch_articles(self, titles: Collection[str]) -> dict[str, Article]:
        """Fetch the articles in `titles` that exist."""
        pages, _ = self._fetch_pages(
            "Fetching articles",
            titles,
            prop="revisions|linkshere|pageprops|categories|redirects",
            **_CONTENT_PARAMETERS | _METADATA_PARAMETERS,
        )
        redirect_pages, _ = self._fetch_pages(
            "Fetching redirects",
            [title for page in pages.values() for title in _get_titles(page, "redirects")],
            prop="revisions|linkshere",
            **_CONTENT_PARAMETERS,
        )
        return {title: _parse_article(page, redirect_pages) for title, page in pages.items()}

    def fetch_language_links(self, titles: Collection[str], other: ApiWiki) -> dict[str, str]:
        """Map `titles` to their titles on `other`, which may have a ``#section``."""
        pages, _ = self._fetch_pages(
            "Finding counterparts",
            titles,
            prop="langlinks|pageprops",
            ppprop="disambiguation",
            lllang=self._fetch_interwiki_prefix(other),
            lllimit="max",
        )
        return {
            title: linked_title
            for title, page in pages.items()
            for linked_title in _get_titles(page, "langlinks")
            if not _is_disambiguation(page)
        }

    def _fetch_interwiki_prefix(self, other: ApiWiki) -> str:
        """Return the prefix of `other`: usually its language, but not for ``simple`` or ``no``."""
        article_url = other._general.get("server", "") + other._general.get("articlepath", "")
        site_info = next(self._client.query(meta="siteinfo", siprop="interwikimap"))
        prefixes = [
            entry["prefix"]
            for entry in site_info.get("interwikimap", ())
            if "language" in entry
            and entry["url"].partition("//")[2] == article_url.partition("//")[2]
        ]
        language = other._general["lang"]
        return prefixes[0] if prefixes and language not in prefixes else language

    def _fetch_pages(
        self, task: str, titles: Collection[str], **parameters: str
    ) -> tuple[dict[str, JsonObject], dict[str, tuple[str, str]]]:
        """Return the existing pages with continuations merged, and the title redirects."""
        pages: dict[str, JsonObject] = {}
        redirects = {}
        sorted_titles = sorted(set(titles))  # deterministic batches hit the response cache
        for start in range(0, len(sorted_titles), _TITLES_PER_REQUEST):
            batch = sorted_titles[start : start + _TITLES_PER_REQUEST]
            for part in self._client.query(titles="|".join(batch), **parameters):
                for kind in ("normalized", "converted", "redirects"):
                    for redirect in part.get(kind, ()):
                        redirects[redirect["from"]] = redirect["to"], redirect.get("tofragment", "")
                for page in part.get("pages", ()):
                    if page.get("ns") == ARTICLE_NAMESPACE and "missing" not in page:
                        _merge_page(pages.setdefault(page["title"], {}), page)
            self._progress(task, start + len(batch), len(sorted_titles))
        return pages, redirects


def _merge_page(merged: JsonObject, part: JsonObject) -> None:
    for key, value in part.items():
        if isinstance(value, list):
            merged.setdefault(key, []).extend(value)
        else:
            merged[key] = value


def _parse_article(page: JsonObject, redirect_pages: dict[str, JsonObject]) -> Article:
    article = Article(
        _get_wikitext(page),
        _is_disambiguation(page),
        [title.partition(":")[2] for title in _get_titles(page, "categories")],
        backlinks={page["title"]: _get_titles(page, "linkshere")},
    )
    for entry in page.get("redirects", ()):
        title = entry["title"]
        redirect_page = redirect_pages.get(title, {})
        article.redirects.append(
            Redirect(title, entry.get("fragment", ""), is_synonym(_get_wikitext(redirect_page)))
        )
        article.backlinks[title] = _get_titles(redirect_page, "linkshere")
    return article


def _get_titles(page: JsonObject, key: str) -> list[str]:
    return [entry["title"] for entry in page.get(key, ())]


def _get_wikitext(page: JsonObject) -> str:
    revision: JsonObject = next(iter(page.get("revisions", ())), {})
    return revision.get("slots", {}).get("main", revision).get("content", "")


def _is_disambiguation(page: JsonObject) -> bool:
    return "disambiguation" in page.get("pageprops", ())
