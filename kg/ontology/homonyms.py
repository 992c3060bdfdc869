"""Assign the mentions of a name that several concepts share to the sense of each course."""

from collections import defaultdict

import numpy as np
from scipy import sparse

from kg.graph import COURSE, CourseGraph
from kg.ontology.linking import link_by_words
from kg.ontology.loading import load_ontology


def separate_homonyms(graph: CourseGraph, mentions: sparse.csr_array) -> sparse.csr_array:
    """Return the lectures x concepts `mentions` without those of another course's homonym.

    Homonyms are concepts with the same name, each of which has the ontology's definition.
    """
    by_name, original_names = defaultdict(list), graph.curriculum.corrections.original_names
    for concept in graph.concept_nodes:
        if graph.texts[concept]:
            name = original_names.get(graph.ids[concept], graph.names[concept])
            by_name[name.casefold()].append(concept)
    groups = [concepts for concepts in by_name.values() if len(concepts) > 1]
    if not groups or graph.count_nodes(COURSE) < 2:
        return mentions
    ontology = load_ontology(graph.curriculum.ontology)
    links, by_concept = link_by_words(graph, mentions, ontology), mentions.tocsc()
    for concepts in groups:
        senses = links.concepts[concepts].tolist()
        if all(
            s >= 0 and graph.texts[c] == ontology.definitions[s]
            for c, s in zip(concepts, senses, strict=True)
        ):
            winners = np.argmax(ontology.subject_members[senses] @ links.course_subjects.T, axis=0)
            for index, concept in enumerate(concepts):
                entries = slice(*by_concept.indptr[concept : concept + 2])
                courses = graph.curriculum.lecture_course[by_concept.indices[entries]]
                by_concept.data[entries] *= winners[courses] == index
    by_concept.eliminate_zeros()
    return by_concept.tocsr()
