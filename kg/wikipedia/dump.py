"""A wiki read from XML exports in two passes: titles and redirects, then text and backlinks."""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from kg.errors import InputError
from kg.utils.progress import Progress
from kg.wikipedia import markup
from kg.wikipedia.site import ARTICLE_NAMESPACE, TEMPLATE_NAMESPACE, LinkKind
from kg.wikipedia.wiki import Article, Redirect, ResolvedTitle, follow_redirects
from kg.wikipedia.xml_export import MediaWikiExport, WikiPage

# Limits that apply with `import_all`, where every article becomes a concept.
MAX_ARTICLES = 500_000
MAX_CHARACTERS = 2_000_000_000


class DumpWiki:
    """A `Wiki` over the parts of one dump. Titles are indexed on disk to bound memory use."""

    def __init__(self, paths: Sequence[Path], import_all: bool, progress: Progress) -> None:
        self._exports = [MediaWikiExport(path) for path in paths]
        first = self._exports[0]
        for export in self._exports:
            if export.language != first.language:
                raise InputError(
                    f"{export.path}: is in another language than {first.path}. Give one of them."
                )
        self.name = first.path.name + (" and the other parts" if len(paths) > 1 else "")
        self.site = first.site
        self._progress = progress
        self._disambiguation_templates: set[str] = set()
        self._index = sqlite3.connect("")  # a temporary file, deleted when it is closed
        try:
            self._index.execute(
                "CREATE TABLE pages (title PRIMARY KEY, folded, target, section, is_synonym)"
            )
            self._index.executemany(
                "REPLACE INTO pages VALUES (?, ?, ?, ?, ?)", self._iterate_index_rows(import_all)
            )
            self._index.execute("CREATE INDEX by_folded ON pages (folded)")
            self._index.execute("CREATE INDEX by_target ON pages (target)")
        except sqlite3.OperationalError as error:
            raise OSError(
                f"Cannot index {self.name}: {error}. Set TMPDIR to a directory with more space."
            ) from error

    def close(self) -> None:
        """Delete the index."""
        self._index.close()

    def list_titles(self) -> list[str]:
        """Return the title of every article."""
        return self._select_titles("target IS NULL")

    def resolve_titles(self, titles: Collection[str]) -> dict[str, ResolvedTitle]:
        """Map each title to its redirect target."""
        targets = {title: follow_redirects(title, self._get_redirect_target) for title in titles}
        return {
            title: ResolvedTitle(
                target, section, bool(self._select_titles("title = ? AND target IS NULL", target))
            )
            for title, (target, section) in targets.items()
        }

    def list_case_variants(self, title: str) -> list[str]:
        """Return the titles that equal `title` case-insensitively."""
        return self._select_titles("folded = ?", title.casefold())

    def fetch_articles(self, titles: Collection[str]) -> dict[str, Article]:
        """Read the articles in `titles`, and their backlinks, in one pass over the dump."""
        articles = {title: Article(redirects=self._list_redirects(title)) for title in titles}
        backlinks: dict[str, list[str]] = {}
        for title, article in articles.items():
            names = [title, *(redirect.title for redirect in article.redirects)]
            article.backlinks = {name: backlinks.setdefault(name, []) for name in names}
        for page in self._iterate_pages("Reading articles") if articles else ():
            if page.namespace != ARTICLE_NAMESPACE or page.redirect:
                continue
            for link in backlinks.keys() & markup.extract_links(page.wikitext, self.site):
                backlinks[link].append(page.title)
            if page.title in articles:
                article = articles[page.title]
                article.wikitext = page.wikitext
                article.categories = markup.extract_links(
                    page.wikitext, self.site, LinkKind.CATEGORY
                )
                article.is_disambiguation = markup.is_disambiguation(
                    page.wikitext, self._disambiguation_templates
                )
        return articles

    def _iterate_pages(self, task: str) -> Iterator[WikiPage]:
        sizes = [export.path.stat().st_size for export in self._exports]
        for index, export in enumerate(self._exports):
            offset, total_size = sum(sizes[:index]), sum(sizes)
            for page in export.iterate_pages():
                self._progress(task, offset + export.bytes_read, total_size)
                yield page

    def _iterate_index_rows(
        self, import_all: bool
    ) -> Iterator[tuple[str, str, str | None, str, bool]]:
        article_count = character_count = 0
        for title, namespace, wikitext, redirect in self._iterate_pages("Indexing titles"):
            if namespace == TEMPLATE_NAMESPACE and markup.DISAMBIGUATION_SWITCH in wikitext:
                self._disambiguation_templates.add(markup.normalize_template_name(title))
            elif namespace == ARTICLE_NAMESPACE and redirect:
                target = self.site.parse_link(redirect[0])[1]
                yield title, title.casefold(), target, redirect[1], markup.is_synonym(wikitext)
            elif namespace == ARTICLE_NAMESPACE:
                article_count, character_count = article_count + 1, character_count + len(wikitext)
                if import_all and (
                    article_count > MAX_ARTICLES or character_count > MAX_CHARACTERS
                ):
                    raise InputError(
                        f"{self.name}: holds more than {MAX_ARTICLES:,} articles or "
                        f"{MAX_CHARACTERS:,} characters, too much to make every article a concept. "
                        "List the concepts in concepts.csv, and give both files."
                    )
                yield title, title.casefold(), None, "", False

    def _select_titles(self, condition: str, *values: str) -> list[str]:
        query = f"SELECT title FROM pages WHERE {condition} ORDER BY title"
        return [title for (title,) in self._index.execute(query, values)]

    def _get_redirect_target(self, title: str) -> tuple[str, str] | None:
        query = "SELECT target, section FROM pages WHERE title = ? AND target IS NOT NULL"
        return self._index.execute(query, (title,)).fetchone()

    def _list_redirects(self, title: str) -> list[Redirect]:
        query = "SELECT title, section, is_synonym FROM pages WHERE target = ? ORDER BY title"
        redirects = [Redirect(title, "", True)]
        for parent in redirects:  # breadth-first: a redirect may target another redirect
            redirects += [
                Redirect(name, section or parent.section, bool(is_synonym) and parent.is_synonym)
                for name, section, is_synonym in self._index.execute(query, (parent.title,))
            ]
        return redirects[1:]
