"""Enrichment of a catalogue's concepts with text, links, categories and aliases."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal

from kg.catalogue import Catalogue, NodeEntries
from kg.diagnostics import Diagnostic, Diagnostics
from kg.utils.progress import Progress
from kg.utils.text import format_count, format_examples
from kg.wikipedia import markup
from kg.wikipedia.aliases import is_subject_name, list_synonyms, select_new_aliases, strip_qualifier
from kg.wikipedia.prose import extract_plain_text
from kg.wikipedia.wiki import Article, ResolvedTitle, Wiki

_MAX_EXAMPLE_NAMES = 50


def find_articles(concepts: NodeEntries, wiki: Wiki) -> dict[int, ResolvedTitle]:
    """Map the index of each concept whose name resolves to a page to that page."""
    titles = [wiki.site.normalize_title(name) for name in concepts.names]
    for concept, concept_id in enumerate(map(wiki.site.normalize_title, concepts.ids)):
        # An id such as "Work_(physics)" disambiguates the name "Work". Other ids are ignored.
        unqualified = strip_qualifier(concept_id)
        if unqualified != concept_id and unqualified.casefold() == titles[concept].casefold():
            titles[concept] = concept_id
    targets = wiki.resolve_titles(set(filter(None, titles)))
    case_variants = {
        title: wiki.list_case_variants(title) for title in targets if not targets[title].exists
    }
    variant_targets = wiki.resolve_titles(
        {variant for variants in case_variants.values() for variant in variants}
    )
    for title, variants in case_variants.items():
        if (
            len(
                matches := {
                    variant_targets[variant]
                    for variant in variants
                    if variant_targets[variant].exists
                }
            )
            == 1
        ):
            targets[title] = matches.pop()
    return {
        index: targets[title]
        for index, title in enumerate(titles)
        if title and targets[title].exists
    }


def fill_concepts(
    catalogue: Catalogue,
    wiki: Wiki,
    targets: Mapping[int, ResolvedTitle],
    articles: Mapping[str, Article],
    progress: Progress,
) -> Catalogue:
    """Fill the concepts' empty texts and lists from `articles`, and extend their aliases."""
    names = catalogue.concepts.names
    ambiguous = [index for index, target in targets.items() if _is_disambiguation(target, articles)]
    wikitexts = {
        concept: wikitext
        for concept, target in targets.items()
        if not _is_disambiguation(target, articles)
        and (wikitext := _get_wikitext(target, articles))
    }
    names_by_target = defaultdict(list)
    for concept in wikitexts:
        names_by_target[targets[concept]].append(names[concept])

    def get_page_names(
        linked_targets: Iterable[ResolvedTitle], own_target: ResolvedTitle
    ) -> list[str]:
        """Return page titles, using the concept's name for a page that is a concept."""
        pages = (
            target if target in names_by_target else ResolvedTitle(target.title)
            for target in linked_targets
        )
        other_pages = (page for page in pages if page != own_target and page.title)
        return list(
            dict.fromkeys(
                name for page in other_pages for name in names_by_target.get(page, page[:1])
            )
        )

    texts = list(catalogue.concepts.texts)
    concept_lists = {key: list(rows) for key, rows in catalogue.curriculum.concept_lists.items()}
    links = {
        concept: []
        if concept_lists["links"][concept]
        else markup.extract_links(wikitext, wiki.site)
        for concept, wikitext in wikitexts.items()
    }
    resolved = wiki.resolve_titles({title for titles in links.values() for title in titles})
    proposed: list[list[str]] = [[] for _ in names]
    redirected = []
    for done_count, (concept, wikitext) in enumerate(wikitexts.items(), 1):
        target = targets[concept]
        article = articles[target.title]
        texts[concept] = texts[concept] or extract_plain_text(wikitext, wiki.site)
        for key, values in (
            ("links", get_page_names((resolved[title] for title in links[concept]), target)),
            (
                "backlinks",
                get_page_names(map(ResolvedTitle, _list_backlinks(target, article)), target),
            ),
            ("categories", sorted(article.categories)),
        ):
            concept_lists[key][concept] = concept_lists[key][concept] or values
        if not target.section:
            if is_subject_name(names[concept], target.title, article):
                proposed[concept] = list_synonyms(target.title, article)
            else:
                redirected.append(f"{names[concept]} -> {target.title}")
        progress("Extracting text", done_count, len(wikitexts))

    existing = [
        [name, *aliases] for name, aliases in zip(names, concept_lists["aliases"], strict=True)
    ]
    lectures = catalogue.lectures
    added = select_new_aliases(existing, proposed, [*lectures.names, *lectures.texts, *texts])
    concept_lists["aliases"] = [
        old + new for old, new in zip(concept_lists["aliases"], added, strict=True)
    ]

    missing = sorted(set(range(len(names))) - wikitexts.keys() - set(ambiguous))
    diagnostics = report_concepts(
        wiki,
        "doubtful",
        {
            "with no article": [names[concept] for concept in missing],
            "with an ambiguous title, which needs a qualifier as in 'Work (physics)'": [
                names[concept] for concept in ambiguous
            ],
            "whose article has no readable prose": [
                names[index] for index in wikitexts if not texts[index]
            ],
            "redirected to what may be a wider subject": redirected,
            "sharing an article": [
                name
                for sharing_names in names_by_target.values()
                if sharing_names[1:]
                for name in sharing_names
            ],
        },
    )
    return replace(
        catalogue,
        concepts=replace(catalogue.concepts, texts=texts),
        curriculum=replace(catalogue.curriculum, concept_lists=concept_lists),
        diagnostics=[*catalogue.diagnostics, *diagnostics],
    )


def report_concepts(
    wiki: Wiki, kind: Literal["skipped", "doubtful"], names_by_problem: Mapping[str, list[str]]
) -> Diagnostics:
    """Return a diagnostic of `kind` for each problem that affects at least one concept."""
    return Diagnostics(
        Diagnostic(
            kind,
            wiki.name,
            f"{format_count(len(names), 'concept')} {problem}: "
            f"{format_examples(names, _MAX_EXAMPLE_NAMES)}",
        )
        for problem, names in names_by_problem.items()
        if names
    )


def _is_disambiguation(target: ResolvedTitle, articles: Mapping[str, Article]) -> bool:
    return target.title in articles and articles[target.title].is_disambiguation


def _get_wikitext(target: ResolvedTitle, articles: Mapping[str, Article]) -> str:
    wikitext = articles[target.title].wikitext if target.title in articles else ""
    return markup.extract_section(wikitext, target.section) if target.section else wikitext


def _list_backlinks(target: ResolvedTitle, article: Article) -> list[str]:
    """Return the pages that link to `article` or a redirect; for a section, only to its own."""
    titles = (
        [redirect.title for redirect in article.redirects if redirect.section == target.section]
        if target.section
        else article.backlinks
    )
    return sorted({page for title in titles for page in article.backlinks[title]})
