"""Translation of concepts, with their labels and tags, through interlanguage links."""

from dataclasses import replace

import numpy as np

from kg.catalogue import Catalogue, NodeEntries
from kg.errors import InputError
from kg.utils.arrays import Ints
from kg.utils.text import format_count
from kg.wikipedia.api import ApiWiki
from kg.wikipedia.enrichment import find_articles, report_concepts


def translate_concepts(catalogue: Catalogue, source: ApiWiki, other: ApiWiki) -> Catalogue:
    """Keep the concepts that have their own article on `other`, renamed to its titles.

    Ids are preserved. Texts and lists, which are in the source language, are cleared.
    """
    ids, names = catalogue.concepts.ids, catalogue.concepts.names
    targets = find_articles(catalogue.concepts, source)
    article_titles = {
        concept: target.title for concept, target in targets.items() if not target.section
    }
    links = source.fetch_language_links(article_titles.values(), other)
    titles = {
        page: other.site.normalize_title(link) for page, link in links.items() if "#" not in link
    }
    linked_targets = other.resolve_titles(set(filter(None, titles.values())))

    concepts_by_title: dict[str, int] = {}
    duplicates = []
    # Among concepts with the same target, keep the one whose name is its article's title.
    for concept in sorted(
        article_titles,
        key=lambda index: article_titles[index] != source.site.normalize_title(names[index]),
    ):
        linked_target = linked_targets.get(titles.get(article_titles[concept], ""))
        if (
            linked_target
            and linked_target.exists
            and not linked_target.section
            and concepts_by_title.setdefault(linked_target.title, concept) != concept
        ):
            duplicates.append(concept)
    if not concepts_by_title:
        raise InputError(
            f"{source.name}: no concept has a cross-language link to {other.name}. "
            "wikipedia must be the API in the concepts' language, and translate_to the other."
        )
    new_names = {concept: title for title, concept in concepts_by_title.items()}
    retained = sorted(new_names)
    new_indices = np.full(len(ids), -1, np.int32)
    new_indices[retained] = np.arange(len(retained))

    def remap_concepts(rows: Ints, *columns: int) -> Ints:
        rows = rows.copy()
        rows[:, columns] = new_indices[rows[:, columns]]
        return rows[(rows[:, columns] >= 0).all(axis=1)]

    curriculum, tags = catalogue.curriculum, catalogue.lecture_tags
    labels = remap_concepts(curriculum.prerequisites, 0, 1)
    untranslated = sorted(targets.keys() - new_names.keys() - set(duplicates))
    diagnostics = report_concepts(
        source,
        "skipped",
        {
            "left out, with no article": [
                name for index, name in enumerate(names) if index not in targets
            ],
            f"left out, with an ambiguous title or no counterpart on {other.name}": [
                names[concept] for concept in untranslated
            ],
            "left out, with the counterpart of another": [names[concept] for concept in duplicates],
        },
    )
    if dropped_label_count := len(curriculum.prerequisites) - len(labels):
        diagnostics.report_skipped(
            source.name, f"left out {format_count(dropped_label_count, 'label')} of those concepts"
        )
    return replace(
        catalogue,
        concepts=NodeEntries(
            [ids[index] for index in retained],
            [new_names[index] for index in retained],
            [""] * len(retained),
        ),
        curriculum=replace(
            curriculum,
            course_tags=remap_concepts(curriculum.course_tags, 1),
            concept_lists={key: [[] for _ in retained] for key in curriculum.concept_lists},
            concept_origins=[],
            prerequisites=labels,
            skipped_labels=curriculum.skipped_labels + dropped_label_count,
        ),
        lecture_tags=None if tags is None else remap_concepts(tags, 1),
        diagnostics=[*catalogue.diagnostics, *diagnostics],
    )
