"""The prerequisite DAG that all queries share, and its disk cache."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from encoders.ontology.guide import OntologyGuide
from encoders.ontology.links import ConceptLinks
from encoders.prerequisites.path_planner import PathPlanner
from kg import __version__
from kg.construction.mention_index import MentionIndex
from kg.correction_rows import override_labels, rank_verdicts
from kg.graph import CONCEPT, CourseGraph
from kg.io.cache import ArrayCache
from kg.ontology.loading import compute_ontology_digest, load_ontology
from kg.table import EmbeddingTable
from kg.utils.arrays import Floats, Ints
from kg.utils.dag import Edge, build_label_dag, compute_transitive_reduction, describe_cycles
from kg.utils.sparse import build_sparse_matrix, get_nonzero_entries
from pipelines.inputs import LabelPaths, format_label_source, resolve_labels
from pipelines.prerequisites.evidence import EvidenceWriter

if TYPE_CHECKING:
    from encoders.prerequisites.features import PairFeatureExtractor
    from encoders.prerequisites.inference import PrerequisiteInference

type _DagWithCycles = tuple[nx.DiGraph, list[list[int]]]
_CACHED_ARRAYS = ("nodes", "edges", "scores", "cycle_nodes", "cycle_stops", "title_mentions")


class PrerequisiteGraph:
    """The prerequisite relation under one set of labels. `QueryContext` creates it.

    `labels` holds (prerequisite, concept, label) rows, with the verdicts of the graph's
    corrections. `warnings` describes skipped label rows and, once `dag` has been read, cycles.
    """

    def __init__(
        self,
        graph: CourseGraph,
        table: EmbeddingTable,
        mention_index: MentionIndex,
        get_features: Callable[[], PairFeatureExtractor],
        label_paths: LabelPaths,
        *,
        is_reviewed: bool,
        max_direct: int,
        seed: int,
    ) -> None:
        """Read the labels. With a cached DAG, only evidence and pair scores call `get_features`."""
        self.graph, self._table, self._mention_index = graph, table, mention_index
        self._get_features, self._is_reviewed = get_features, is_reviewed
        self._max_direct, self._seed = max_direct, seed
        labels = resolve_labels(label_paths, graph, "The graph")
        self._table_labels, self._source_ids, self.warnings = (
            labels.rows,
            labels.source_ids,
            labels.warnings,
        )
        concept_ids = graph.ids[graph.get_node_slice(CONCEPT)]
        self._verdicts = graph.curriculum.corrections.resolve_verdicts(concept_ids)
        self.labels = override_labels(labels.rows, self._verdicts)
        self._label_source = format_label_source(label_paths, graph)

    @cached_property
    def dag(self) -> nx.DiGraph:
        """The DAG of (prerequisite, concept) edges, each with ``score`` and ``labelled``."""
        if self._is_reviewed or len(self.graph.concept_nodes) < 2:
            positives = self.labels[self.labels[:, 2] == 1, :2]
            dag, cycles = build_label_dag(
                positives, rank_verdicts(self.labels, len(self._verdicts)).astype(float)
            )
        else:
            dag, cycles = self._load_or_infer_dag()
        self.warnings += describe_cycles(cycles, self.graph.names, self._label_source)
        return dag

    @cached_property
    def direct_edges(self) -> list[Edge]:
        """The transitive reduction of `dag`, plus the labelled edges that no labels imply."""
        labelled_dag = nx.DiGraph(_select_edges(self.dag.edges, is_labelled=True))
        edges = chain(*map(compute_transitive_reduction, (self.dag, labelled_dag)))
        return list(dict.fromkeys(edges))

    @cached_property
    def inference(self) -> PrerequisiteInference:
        """The model that is fitted to `labels`."""
        from encoders.prerequisites.inference import PrerequisiteInference  # imports numba

        return PrerequisiteInference(
            self._get_features(), self._table_labels, self._seed, self._source_ids, self._verdicts
        )

    @cached_property
    def path_planner(self) -> PathPlanner:
        """The planner of learning paths through `dag`."""
        semantic_vectors = self._table.vectors[:, : self._table.semantic_dim]
        return PathPlanner(
            semantic_vectors, self.dag, self._mention_index, self._load_guide(), self._is_reviewed
        )

    def explain_pairs(self, pairs: Ints, scores: Floats, reasons: Sequence[str] = ()) -> list[str]:
        """Describe the evidence for each (prerequisite, concept) row, after its `reasons` entry."""
        if self._is_reviewed or not len(pairs):
            return ["your reviewed file"] * len(pairs)
        labels = {(first, second): label for first, second, label in self.labels.tolist()}
        evidence = EvidenceWriter(self._get_features()).describe_pairs(pairs)
        explanations = []
        for row, (pair, facts) in enumerate(zip(map(tuple, pairs.tolist()), evidence, strict=True)):
            if pair in labels:
                facts = ["your label", *facts * labels[pair]]
            elif reasons and reasons[row]:
                facts = [reasons[row], *facts]
            explanations.append(
                "; ".join(facts) or ("like other pairs" if scores[row] >= 0.5 else "")
            )
        return explanations

    def _load_guide(self) -> OntologyGuide:
        """Link the concepts to the ontology, or load the links."""
        cache = ArrayCache("prerequisites", __version__)
        keys = [f"{self._digest} {name}" for name in ("senses", "course_subjects")]
        if len(entries := cache.get(keys)) < len(keys):
            ontology = load_ontology(self.graph.curriculum.ontology)
            links = ConceptLinks(
                self.graph, self._mention_index.tags, ontology, self._table.ontology_matches
            )
            entries = dict(zip(keys, (links.concepts, links.words.course_subjects), strict=True))
            cache.put(entries)
        return OntologyGuide(
            self.graph, self._mention_index.tags, entries[keys[0]], entries[keys[1]]
        )

    def _load_or_infer_dag(self) -> _DagWithCycles:
        """Infer the DAG, or load it. Title mentions are cached too, as paths need no other text."""
        cache, digest = ArrayCache("prerequisites", __version__), self._digest
        keys, index = [f"{digest} {name}" for name in _CACHED_ARRAYS], self._mention_index
        if len(entries := cache.get(keys)) == len(keys):
            *dag_arrays, title_pairs = (entries[key] for key in keys)
            index.title_mentions = build_sparse_matrix(title_pairs, *index.tags.shape)
            return _deserialize_dag(*dag_arrays)
        dag, cycles = self.inference.infer_dag(self._max_direct)
        arrays = *_serialize_dag(dag, cycles), get_nonzero_entries(index.title_mentions)[0]
        cache.put(dict(zip(keys, arrays, strict=True)))
        return dag, cycles

    @cached_property
    def _digest(self) -> str:
        """A hash of all the inputs of the inferred DAG."""
        graph, table = self.graph, self._table
        settings = table.semantic_dim, self._max_direct, self._seed
        ontology = compute_ontology_digest(graph.curriculum.ontology), bool(table.ontology_matches)
        links = graph.curriculum.corrections.ontology_links, len(self._verdicts)
        inputs = graph.fingerprint, graph.curriculum.concept_lists, ontology, settings, links
        digest = hashlib.sha256(json.dumps(inputs, default=int).encode())
        source_ids = np.zeros(0, int) if self._source_ids is None else self._source_ids
        labels = self._table_labels, source_ids, self._verdicts
        for array in (table.get_type_vectors(CONCEPT), graph.weights, *labels):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def _select_edges(edges: Any, *, is_labelled: bool) -> list[Edge]:
    return [(head, tail) for head, tail, flag in edges.data("labelled") if flag == is_labelled]


def _serialize_dag(dag: nx.DiGraph, cycles: list[list[int]]) -> tuple[NDArray[Any], ...]:
    """Return the arguments of `_deserialize_dag`. Edges are (head, tail, is_labelled) rows.

    Edges are listed as they were inserted, labelled ones first and then by concept, so that the
    restored graph iterates in the same order.
    """
    inferred_edges = sorted(
        _select_edges(dag.in_edges, is_labelled=False), key=lambda edge: edge[1]
    )
    edges = _select_edges(dag.edges, is_labelled=True) + inferred_edges
    return (
        np.array(dag.nodes, np.int32),
        np.array([(*edge, dag.edges[edge]["labelled"]) for edge in edges], np.int32).reshape(-1, 3),
        np.array([dag.edges[edge]["score"] for edge in edges], np.float64),
        np.array([*chain(*cycles)], np.int32),
        np.cumsum([len(cycle) for cycle in cycles], dtype=np.int64),
    )


def _deserialize_dag(
    nodes: Ints, edges: Ints, scores: Floats, cycle_nodes: Ints, cycle_stops: Ints
) -> _DagWithCycles:
    dag = nx.DiGraph()
    dag.add_nodes_from(nodes.tolist())
    dag.add_edges_from(
        (head, tail, {"score": score, "labelled": bool(is_labelled)})
        for (head, tail, is_labelled), score in zip(edges.tolist(), scores.tolist(), strict=True)
    )
    return dag, [cycle.tolist() for cycle in np.split(cycle_nodes, cycle_stops)[:-1]]
