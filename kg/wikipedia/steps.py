"""The build steps that enrich a catalogue from a dump or from an API."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from kg.catalogue import Catalogue, NodeEntries
from kg.diagnostics import Diagnostics
from kg.errors import InputError
from kg.utils.progress import Progress
from kg.utils.text import format_count, format_examples
from kg.wikipedia.api import ApiWiki
from kg.wikipedia.client import ApiClient
from kg.wikipedia.dump import DumpWiki
from kg.wikipedia.enrichment import fill_concepts, find_articles
from kg.wikipedia.translation import translate_concepts
from kg.wikipedia.wiki import ResolvedTitle, Wiki


def enrich_from_dump(catalogue: Catalogue, paths: Sequence[Path], progress: Progress) -> Catalogue:
    """Enrich the concepts from the dump in `paths`. With none, import every article as one."""
    import_all = not len(catalogue.concepts)
    if import_all and catalogue.curriculum.skipped_labels:
        raise InputError(
            f"{paths[0]}: there are labels, but no concepts table. "
            "List the concepts that they name in concepts.csv."
        )
    with closing(DumpWiki(paths, import_all, progress)) as dump:
        return (_import_all_articles if import_all else _enrich_concepts)(catalogue, dump, progress)


def enrich_from_api(
    catalogue: Catalogue, url: str, contact: str, translate_to: str | None, progress: Progress
) -> Catalogue:
    """Enrich the concepts from the API at `url`, or translate and enrich from `translate_to`."""
    if not len(catalogue.concepts):
        raise InputError("There are no concepts to look up. List them in concepts.csv.")
    with ExitStack() as stack:
        urls = [url] if translate_to is None else [url, translate_to]
        clients = [stack.enter_context(closing(ApiClient(api_url, contact))) for api_url in urls]
        wikis = [ApiWiki(client, progress) for client in clients]
        if translate_to is not None:
            catalogue = translate_concepts(catalogue, *wikis)
        return _enrich_concepts(catalogue, wikis[-1], progress)


def _enrich_concepts(catalogue: Catalogue, wiki: Wiki, progress: Progress) -> Catalogue:
    targets = find_articles(catalogue.concepts, wiki)
    articles = wiki.fetch_articles({target.title for target in targets.values()})
    return fill_concepts(catalogue, wiki, targets, articles, progress)


def _import_all_articles(catalogue: Catalogue, dump: DumpWiki, progress: Progress) -> Catalogue:
    articles = dump.fetch_articles(dump.list_titles())
    titles = [title for title, article in articles.items() if not article.is_disambiguation]
    if not titles:
        raise InputError(f"{dump.name}: holds no article. Export the pages of the concepts.")
    diagnostics = Diagnostics()
    if ambiguous := [title for title, article in articles.items() if article.is_disambiguation]:
        diagnostics.report_skipped(
            dump.name,
            f"skipped {format_count(len(ambiguous), 'disambiguation page')} "
            f"({format_examples(ambiguous)})",
        )
    concept_lists: dict[str, list[list[str]]] = {
        key: [[] for _ in titles] for key in catalogue.curriculum.concept_lists
    }
    with_concepts = replace(
        catalogue,
        concepts=NodeEntries(titles, titles, [""] * len(titles)),
        curriculum=replace(catalogue.curriculum, concept_lists=concept_lists),
        diagnostics=[*catalogue.diagnostics, *diagnostics],
    )
    return fill_concepts(
        with_concepts, dump, dict(enumerate(map(ResolvedTitle, titles))), articles, progress
    )
