"""Link a graph's concepts to the ontology by their words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kg.graph import CONCEPT, COURSE, CourseGraph
from kg.lookup import QUALIFIER_PATTERN
from kg.ontology.model import Ontology
from kg.ontology.senses import (
    SenseCandidates,
    SenseResolver,
    find_sense_candidates,
    select_best_senses,
)
from kg.ontology.spellings import compute_phrase_key, split_words
from kg.utils.arrays import Floats, Ints
from kg.utils.sparse import (
    build_membership_matrix,
    build_sparse_matrix,
    normalize_rows_l1,
)

_DESCRIPTION_LENGTH = 500  # characters
_ALIAS_PRIOR, _QUALIFIER_PRIOR, _DEFINITION_PRIOR = 0.3, 30.0, 100.0
_CATALOGUE_WEIGHT, _DESCRIPTION_WEIGHT, _NAME_WEIGHT = 0.2, 0.5, 3.0
_LISTED_FREQUENCY_SCALE = 0.05  # a listed name is likelier to be a term than a phrase in a text
_TOKEN = r"[^\W_]+(?:['’][^\W_]+)*(?:\+\+|#)?|[^\s\-–]"


@dataclass(frozen=True)
class WordLinks:
    """How a graph's concepts (rows) relate to the ontology's (columns)."""

    concepts: Ints  # the ontology concept that each one is, or -1
    confidences: Floats  # of `concepts`; 0 for -1
    name_mentions: sparse.csr_array  # confidence of each concept within a longer name
    description_mentions: sparse.csr_array  # confidence of each concept in the description
    course_subjects: Floats  # courses x subjects; a course's main subject has weight 1


def link_by_words(graph: CourseGraph, tags: sparse.csr_array, ontology: Ontology) -> WordLinks:
    """Match the names, aliases and descriptions. `tags` holds lectures x concepts counts.

    A name's sense is chosen by the courses that mention it, its description, and the catalogue.
    """
    names, texts = (column[graph.get_node_slice(CONCEPT)] for column in (graph.names, graph.texts))
    concept_count, course_count = len(names), graph.count_nodes(COURSE)
    identities = _find_identity_candidates(graph, ontology)
    documents = [*names, *(text[:_DESCRIPTION_LENGTH] for text in texts)]
    document_indices, mentions = _find_mention_candidates(documents, ontology)
    owners = np.concatenate([np.arange(concept_count), document_indices % max(concept_count, 1)])
    in_name = document_indices < concept_count
    candidates = SenseCandidates(
        np.concatenate([identities.items, mentions.items + concept_count]),
        *(
            np.concatenate([getattr(identities, name), getattr(mentions, name)])
            for name in ("concepts", "priors", "frequencies")
        ),
    )

    # Items are the concepts, then the phrases in their names and descriptions.
    item_weights = np.concatenate([np.ones(concept_count), np.where(in_name, 0.5, 0.1)])
    owned_items = sparse.csr_array(build_membership_matrix(owners, concept_count) * item_weights)
    course_tags = build_membership_matrix(graph.curriculum.lecture_course, course_count) @ tags
    course_tags += build_sparse_matrix(graph.curriculum.course_tags, *course_tags.shape)
    course_weights = normalize_rows_l1(sparse.csr_array(course_tags.T).sqrt()).T
    is_described = np.bincount(owners, minlength=concept_count) > 3
    own_weights = np.concatenate([np.ones(concept_count), np.where(in_name, 0.5, 0.3)])
    own_items = build_membership_matrix(owners, concept_count) * own_weights
    contexts = sparse.vstack(
        [
            course_weights @ owned_items,
            sparse.csr_array(_CATALOGUE_WEIGHT * item_weights[None, :]),
            _DESCRIPTION_WEIGHT * sparse.csr_array(own_items)[is_described],
        ],
        format="csr",
    )
    senses = SenseResolver(ontology).resolve_senses(candidates, contexts)

    concepts, confidences = select_best_senses(senses.confidences)
    if retained_links := graph.curriculum.corrections.ontology_links:
        sense_indices = {id_: sense for sense, id_ in enumerate(ontology.ids)}
        for concept in graph.concept_nodes:
            if (link := retained_links.get(graph.ids[concept])) in sense_indices:
                concepts[concept], confidences[concept] = sense_indices[link], 1
    name_mentions, description_mentions = (
        build_sparse_matrix(
            np.column_stack([owners[items], concepts[items]]),
            concept_count,
            len(ontology),
            confidences[items],
        ).minimum(1)
        for mask in (in_name, ~in_name)
        for items in [concept_count + np.flatnonzero(mask & (concepts[concept_count:] >= 0))]
    )
    return WordLinks(
        concepts[:concept_count],
        confidences[:concept_count],
        sparse.csr_array(name_mentions),
        sparse.csr_array(description_mentions),
        senses.subject_weights[:course_count],
    )


def _find_identity_candidates(graph: CourseGraph, ontology: Ontology) -> SenseCandidates:
    """Look up each concept's name and aliases as whole phrases."""
    spellings = [
        (concept, QUALIFIER_PATTERN.sub("", spelling), _ALIAS_PRIOR if index else 1.0)
        for concept, aliases in enumerate(graph.curriculum.concept_lists["aliases"])
        for index, spelling in enumerate([graph.names[concept], *aliases])
    ]
    keys = np.array([compute_phrase_key(split_words(text)) for _, text, _ in spellings], np.uint64)
    uppercase_fractions = np.array(
        [text.removesuffix("s").isupper() for _, text, _ in spellings], float
    )
    matches = find_sense_candidates(ontology, keys, uppercase_fractions)
    items = np.array([concept for concept, _, _ in spellings], np.int64)[matches.items]
    priors = matches.priors * np.array([prior for _, _, prior in spellings])[matches.items]
    for row, (item, sense) in enumerate(
        zip(items.tolist(), matches.concepts.tolist(), strict=True)
    ):
        if graph.texts[item] and graph.texts[item] == ontology.definitions[sense]:
            priors[row] *= _DEFINITION_PRIOR
        if qualifier := QUALIFIER_PATTERN.search(graph.names[item]):
            subject = ontology.subject_keys[ontology.subjects[sense]]
            priors[row] *= (
                _QUALIFIER_PRIOR if split_words(qualifier[0]) == split_words(subject) else 1
            )
    return SenseCandidates(
        items, matches.concepts, priors, _LISTED_FREQUENCY_SCALE * matches.frequencies
    )


def _find_mention_candidates(
    documents: Sequence[str], ontology: Ontology
) -> tuple[Ints, SenseCandidates]:
    """Return the document of each phrase that the ontology lists, and the phrase's senses."""
    import polars as pl  # slow to import

    tokens = (pl.Series(documents, dtype=pl.String) + " .").str.extract_all(_TOKEN)
    sequence = tokens.explode().drop_nulls()
    vocabulary = sequence.unique(maintain_order=True)
    token_ids = sequence.cast(pl.Enum(vocabulary)).to_physical().to_numpy()
    starts, _, keys = ontology.spellings.find_spans(
        vocabulary.str.to_lowercase().to_list(), token_ids
    )
    is_uppercase = vocabulary.str.contains(r"^\p{Lu}[\p{Lu}\d]*s?$").to_numpy()[token_ids[starts]]
    document_indices = tokens.list.len().to_numpy().cumsum().searchsorted(starts, "right")
    return document_indices, find_sense_candidates(ontology, keys, is_uppercase.astype(float))
