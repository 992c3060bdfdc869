"""``kg prerequisites``: prerequisite pairs as data frames."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from kg.errors import InputError
from kg.graph import CONCEPT
from kg.readers.tabular.labels import read_pairs
from kg.utils.arrays import Floats, Ints
from kg.utils.dag import find_ancestor_scores
from pipelines.inputs import FileLike, resolve_file
from pipelines.prerequisites.graph import PrerequisiteGraph


class PrerequisiteQueries:
    """Returns frames of prerequisite, concept, score, the two names and the evidence."""

    def __init__(self, prerequisites: PrerequisiteGraph) -> None:
        self.prerequisites, self._graph = prerequisites, prerequisites.graph

    def query_rows(
        self, *, pairs: FileLike | None = None, closure: bool = False, suggest: int | None = None
    ) -> pl.DataFrame:
        """Run the query that one argument selects; by default, return the direct pairs."""
        if sum(map(bool, (pairs, closure, suggest))) > 1:
            raise InputError("Pass only one of pairs, closure and suggest.")
        if pairs:
            return self.score_pairs(pairs)
        if suggest:
            return self.suggest_pairs(suggest)
        return self.compute_closure() if closure else self.get_direct_pairs()

    def get_direct_pairs(self) -> pl.DataFrame:
        """Return a row for each of `PrerequisiteGraph.direct_edges`."""
        return self._direct_pairs.clone()

    def compute_closure(self) -> pl.DataFrame:
        """Return the transitive closure. An indirect pair scores the minimum of its best chain."""
        dag, names = self.prerequisites.dag, self._graph.names
        chains = [
            (ancestor, concept, score, successor)
            for concept in dag
            for ancestor, (score, successor) in find_ancestor_scores(dag, concept).items()
        ]
        reasons = [f"through {names[node]}" * (node != concept) for _, concept, _, node in chains]
        return self._build_sorted_frame([chain[:3] for chain in chains], reasons)

    def score_pairs(self, path: FileLike) -> pl.DataFrame:
        """Score each row of the table at `path`, which has the columns prerequisite and concept."""
        concepts = self._graph.get_node_slice(CONCEPT)
        pairs = read_pairs(
            resolve_file(path), self._graph.ids[concepts], self._graph.names[concepts]
        )
        return self._build_frame(pairs, self.prerequisites.inference.score_pairs(pairs))

    def suggest_pairs(self, count: int) -> pl.DataFrame:
        """Return `count` uncertain pairs, with a null ``label`` column to fill in."""
        frame = self._build_frame(*self.prerequisites.inference.suggest_pairs(count))
        return frame.insert_column(2, pl.Series("label", [None] * len(frame), pl.Int8))

    @cached_property
    def _direct_pairs(self) -> pl.DataFrame:
        edges, direct_edges = self.prerequisites.dag.edges, self.prerequisites.direct_edges
        return self._build_sorted_frame([(*edge, edges[edge]["score"]) for edge in direct_edges])

    def _build_sorted_frame(
        self, edges: Sequence[tuple[int, int, float]], reasons: Sequence[str] = ()
    ) -> pl.DataFrame:
        rows = np.array(edges, float).reshape(-1, 3)
        frame = self._build_frame(rows[:, :2].astype(np.int64), rows[:, 2], reasons)
        return frame.sort("concept", "score", "prerequisite", descending=[False, True, False])

    def _build_frame(
        self, pairs: Ints, scores: Floats, reasons: Sequence[str] = ()
    ) -> pl.DataFrame:
        ids, names = pl.Series(self._graph.ids), pl.Series(self._graph.names)
        evidence = self.prerequisites.explain_pairs(pairs, scores, reasons)
        return pl.DataFrame(
            {
                "prerequisite": ids.gather(pairs[:, 0]),
                "concept": ids.gather(pairs[:, 1]),
                "score": np.round(scores.astype(float), 6),
                "prerequisite_name": names.gather(pairs[:, 0]),
                "concept_name": names.gather(pairs[:, 1]),
                "evidence": pl.Series(evidence, dtype=pl.String),
            }
        )
