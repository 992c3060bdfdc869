"""Plan learning paths through a prerequisite DAG, and rank the lectures that teach each step."""

from collections import Counter
from collections.abc import Sequence

import networkx as nx
import numpy as np

from encoders.ontology.guide import OntologyGuide
from encoders.prerequisites.lecture_selection import LectureSelector
from kg.construction.mention_index import MentionIndex
from kg.utils.arrays import Floats, Ints
from kg.utils.dag import AncestorContractor, find_ancestor_scores, sort_topologically
from kg.utils.sparse import gather_values, get_row_entries

_MAIN_CONCEPT_COUNT, _MAX_REVIEW_LECTURES, _COSINE_SCALE = 10, 10, 8
# This far below the course's level, a concept is a path's first step; further below, it is omitted.
ASSUMED_LEVEL_GAP, _OMITTED_LEVEL_GAP = 0.75, 1.9
_MIN_STEP_SCORE, _STEP_DECAY = 0.5, 0.9
_EXTERNAL_EDGE_SCORE, _MIN_EXTERNAL_SCORE, _MAX_EXTERNAL_STEPS = 0.8, 0.6, 4


class PathPlanner:
    """Selects and orders what to learn before a concept or a lecture.

    Public methods take and return nodes; private ones use lecture indices.
    """

    def __init__(
        self,
        vectors: Floats,
        dag: nx.DiGraph,
        mention_index: MentionIndex,
        guide: OntologyGuide,
        is_reviewed: bool = False,
    ) -> None:
        """`vectors` has a semantic vector for each node; each edge of `dag` has a ``score``.

        If the DAG `is_reviewed`, the ontology adds no step to it.
        """
        self._graph, self._dag, self._mention_index = mention_index.graph, dag, mention_index
        self.guide, self._is_reviewed = guide, is_reviewed
        self._contractor = AncestorContractor(dag)
        self.lectures = LectureSelector(vectors, mention_index, guide)
        self._courses = self._graph.curriculum.lecture_course
        self._lecture_mentions = mention_index.weighted_mentions.log1p()
        lecture_counts = np.bincount(
            self._lecture_mentions.indices, minlength=len(self._graph.concept_nodes)
        )
        self._idf = np.log1p(len(self._courses) / np.maximum(lecture_counts, 1))

    def find_learned_concepts(self, known_nodes: Sequence[int]) -> set[int]:
        """Return the concepts of `known_nodes` (concepts or lectures) and their ancestors."""
        concepts = {concept for node in known_nodes for concept in self._get_node_concepts(node)}
        layers = nx.bfs_layers(self._dag.reverse(copy=False), concepts & self._dag.nodes)
        return concepts.union(*layers)

    def plan_route(self, concept: int, learned: set[int]) -> list[tuple[int, float, int | None]]:
        """Return the steps to `concept` that are not in `learned`, in topological order.

        A step is (concept or external node, score, node of the lecture that teaches it or None).
        """
        goal = self.lectures.select_goal_lecture(concept, self._dag.pred.get(concept, ()))
        scores, external_parents = self._find_steps(concept, goal, learned)
        lectures = {
            node: goal if node == concept else self.lectures.select_step_lecture(node, goal)
            for node in scores.keys() - learned
        }
        # Syllabus order breaks ties. An external step goes just before the first that needs it.
        dag = self._contractor.contract_ancestors(concept, lectures)
        order = sort_topologically(dag, concept, lambda node: lectures.get(node) or 0)
        steps = dict.fromkeys(s for node in order for s in (*external_parents.get(node, ()), node))
        lecture_nodes = {
            node: None if lecture is None else self._graph.get_lecture_node(lecture)
            for node, lecture in lectures.items()
        }
        return [(node, scores[node], lecture_nodes[node]) for node in steps if node in lectures]

    def get_external_parents(self, concept: int) -> list[int]:
        """Return the direct prerequisites of `concept` that only the ontology has.

        There are none if the user's labels say what the concept needs.
        """
        is_labelled = any(edge["labelled"] for edge in self._dag.pred.get(concept, {}).values())
        return [] if self._is_reviewed or is_labelled else self.guide.get_external_parents(concept)

    def _find_steps(
        self, concept: int, goal: int | None, learned: set[int]
    ) -> tuple[dict[int, float], dict[int, list[int]]]:
        """Return the score of each step to `concept`, and the external parents of each."""
        get_level = self.guide.get_level
        course = -1 if goal is None else int(self._courses[goal])
        course_level = np.nan if goal is None else self.guide.course_levels[course]
        level = np.fmin(course_level, get_level(concept) + 0.5)

        def is_assumed(node: int, gap: float) -> bool:
            is_below = node != concept and get_level(node) <= level - gap
            return is_below and not self.lectures.has_own_lecture(node, course)

        def is_followed(parent: int, node: int) -> bool:
            return self._dag.edges[parent, node]["labelled"] or not (
                is_assumed(node, ASSUMED_LEVEL_GAP) or is_assumed(parent, _OMITTED_LEVEL_GAP)
            )

        # Scores multiply along a chain, so that a long chain of uncertain edges is cut off.
        chains = find_ancestor_scores(
            self._dag, concept, _extend_chain, _MIN_STEP_SCORE, is_followed
        )
        scores = {node: score for node, (score, _) in chains.items()} | {concept: 1.0}
        external_scores: dict[int, float] = {}
        external_parents = {}
        for node in sorted(scores.keys() - learned, key=lambda node: (-scores[node], node)):
            score = _EXTERNAL_EDGE_SCORE * scores[node]
            if score >= _MIN_EXTERNAL_SCORE and not is_assumed(node, ASSUMED_LEVEL_GAP):
                external_parents[node] = self.get_external_parents(node)
                for parent in external_parents[node]:
                    if len(external_scores) < _MAX_EXTERNAL_STEPS and not is_assumed(
                        parent, _OMITTED_LEVEL_GAP
                    ):
                        external_scores.setdefault(parent, score)
        return scores | external_scores, external_parents

    def rank_review_lectures(
        self, lecture_node: int, learned: set[int], watched: Sequence[int] = ()
    ) -> list[tuple[int, float]]:
        """Rank the earlier lectures of the course that teach what `lecture_node` depends on.

        Returns (lecture node, fraction of the total score), best first, excluding `watched`.
        """
        lecture = self._graph.get_lecture_index(lecture_node)
        concept_weights: Counter[int] = Counter()
        for concept, weight in zip(*self._select_main_concepts(lecture), strict=True):
            concept_weights[concept] += weight
            for parent, edge in self._dag.pred.get(concept, {}).items():
                concept_weights[parent] += weight * edge["score"] / 2
        start = int(np.searchsorted(self._courses, self._courses[lecture]))
        coverage = np.zeros(lecture - start)
        for concept in concept_weights.keys() - learned:
            lectures, scores = self.lectures.get_lecture_scores(concept)
            if len(earlier := np.flatnonzero((lectures >= start) & (lectures < lecture))):
                best = earlier[scores[earlier].argmax()]
                coverage[lectures[best] - start] += concept_weights[concept] * scores[best]
        nodes = self._graph.get_lecture_node(np.arange(start, lecture))
        scores = coverage * np.exp(
            _COSINE_SCALE * self.lectures.compute_cosines(nodes, lecture_node)
        )
        scores[np.isin(nodes, watched)] = 0
        top = np.argsort(-scores, kind="stable")[:_MAX_REVIEW_LECTURES]
        return [(int(nodes[i]), float(scores[i] / scores.sum())) for i in top if scores[i]]

    def _get_node_concepts(self, node: int) -> list[int]:
        """Return a concept itself, or a lecture's main concepts that are taught up to it."""
        if node not in self._graph.lecture_nodes:
            return [node]
        lecture = self._graph.get_lecture_index(node)
        concepts = self._select_main_concepts(lecture)[0]
        courses = np.full(len(concepts), self._courses[lecture])
        first_taught = gather_values(self._mention_index.first_taught, concepts, courses)
        return concepts[first_taught <= lecture + 1].tolist()

    def _select_main_concepts(self, lecture: int) -> tuple[Ints, Floats]:
        """Return the concepts of `lecture` with the highest TF-IDF, and those weights."""
        concepts, mentions = get_row_entries(self._lecture_mentions, lecture)
        weights = mentions * self._idf[concepts]
        top = np.argsort(-weights, kind="stable")[:_MAIN_CONCEPT_COUNT]
        return concepts[top], weights[top]


def _extend_chain(chain_score: float, edge_score: float) -> float:
    """Multiply by a float32 edge score. Each inferred step also makes the need more remote."""
    return chain_score * float(np.float32(edge_score)) * (1 if edge_score == 1 else _STEP_DECAY)
