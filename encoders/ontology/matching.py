"""Match a graph's concepts to the ontology by meaning, with the table's text model."""

import numpy as np

from encoders.text.encoder import TextEncoder
from kg.graph import CONCEPT, CourseGraph
from kg.lookup import QUALIFIER_PATTERN
from kg.ontology.loading import load_ontology
from kg.ontology.matches import MeaningMatches
from kg.ontology.model import Ontology
from kg.utils.arrays import Floats, Ints, normalize_rows
from kg.utils.knn import find_nearest_neighbors
from kg.utils.linalg import solve_ridge
from kg.utils.progress import Progress, ignore_progress

_NEIGHBOR_COUNT = 8
_SAMPLE_STRIDE = 10
# Encoding the whole ontology takes too long, so only the graph's subjects are encoded in full.
_MAX_SUBJECT_NAMES, _MIN_SUBJECT_SHARE = 9000, 0.04
_MAX_VOTING_CONCEPTS, _VOTES_PER_CONCEPT = 5000, 3
_L2_STRENGTH = 3.0
_LEVEL_TEXTS = (
    [
        "introduction",
        "basic concepts",
        "fundamentals for beginners",
        "elementary principles",
        "part one, first course",
    ],
    [
        "advanced topics",
        "advanced methods and applications",
        "graduate seminar",
        "specialized techniques",
        "part two, continuation",
    ],
)
_STEP = "Reading the ontology"


def match_by_meaning(
    graph: CourseGraph,
    encoder: TextEncoder,
    progress: Progress = ignore_progress,
    ontology: Ontology | None = None,
) -> MeaningMatches | None:
    """Find each concept's nearest names in `ontology`, by default the graph's own.

    Returns None if either has no concept.
    """
    if ontology is None:
        ontology = load_ontology(graph.curriculum.ontology)
    if not len(ontology) or not graph.count_nodes(CONCEPT):
        return None
    documents = graph.get_documents(CONCEPT)
    names = [QUALIFIER_PATTERN.sub("", name) for name in graph.names[graph.get_node_slice(CONCEPT)]]
    budget = encoder.get_token_budget(CONCEPT, None)
    queries = np.stack(
        [
            encoder.encode(texts, budget, progress, "Reading concept text")
            for texts in (names, documents)
        ],
        axis=1,
    )
    introductory, advanced = (encoder.encode(texts, budget).mean(axis=0) for texts in _LEVEL_TEXTS)
    introductory_cosines = queries[:, 1] @ (introductory - advanced)

    def encode_groups(groups: list[Ints]) -> tuple[Ints, Floats]:
        name_lists = [[ontology.names[concept] for concept in group] for group in groups]
        return np.concatenate(groups), encoder.encode_name_lists(name_lists, progress, _STEP)

    by_subject = np.split(np.arange(len(ontology)), np.flatnonzero(np.diff(ontology.subjects)) + 1)
    sample, sample_vectors = encode_groups([group[::_SAMPLE_STRIDE] for group in by_subject])
    center = sample_vectors.mean(axis=0) if len(sample) > _NEIGHBOR_COUNT else 0
    queries = normalize_rows(queries - center)
    selected = _select_subjects(ontology, sample, normalize_rows(sample_vectors - center), queries)
    concepts, vectors = encode_groups(
        [
            group if ontology.subjects[group[0]] in selected else group[::_SAMPLE_STRIDE]
            for group in by_subject
        ]
    )
    vectors, flat_queries = normalize_rows(vectors - center), queries.reshape(-1, queries.shape[2])

    neighbors, cosines = find_nearest_neighbors(flat_queries, vectors, _NEIGHBOR_COUNT)
    matched, indices = np.unique(concepts[neighbors], return_inverse=True)
    targets = ontology.attributes[concepts]
    coefficients = solve_ridge(vectors, targets - targets.mean(axis=0), _L2_STRENGTH)
    predictions = queries.mean(axis=1) @ coefficients.astype(np.float32) + targets.mean(axis=0)
    return MeaningMatches(
        [ontology.ids[concept] for concept in matched],
        indices.reshape(len(names), 2, -1).astype(np.int32),
        cosines.reshape(len(names), 2, -1).astype(np.float16),
        np.column_stack([predictions, introductory_cosines]).astype(np.float16),
    )


def _select_subjects(
    ontology: Ontology, sample: Ints, sample_vectors: Floats, queries: Floats
) -> set[int]:
    """Return the subjects that the nearest sampled names belong to or rely on, and a user's."""
    voters = queries[:: 1 + len(queries) // _MAX_VOTING_CONCEPTS].reshape(-1, queries.shape[2])
    neighbors, cosines = find_nearest_neighbors(voters, sample_vectors, _VOTES_PER_CONCEPT)
    votes = np.bincount(sample[neighbors].ravel(), cosines.clip(0).ravel() ** 3, len(ontology))
    totals = (votes + votes @ ontology.parents / 2) @ ontology.subject_members
    order = np.argsort(-totals, kind="stable")
    sizes = np.bincount(ontology.subjects, minlength=len(totals))[order]
    is_selected = (sizes.cumsum() <= _MAX_SUBJECT_NAMES) & (
        totals[order] >= _MIN_SUBJECT_SHARE * totals.max()
    )
    return {*order[is_selected].tolist(), *np.flatnonzero(ontology.is_custom_subject).tolist()}
