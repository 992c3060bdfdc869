"""The Python query API over an embedding table and its graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from encoders.retrieval.cosine import NeighborResults
from encoders.scoring_formula import describe_scoring
from kg.errors import InputError
from kg.exports.keys import expand_node_types
from kg.graph import Graph
from kg.io.atomic import check_output
from kg.io.files import PathLike
from kg.io.hdf5 import get_source_paths, register_source_path
from kg.table import EmbeddingTable, load_table
from kg.utils.arrays import Floats, Ints, enumerate_within_groups
from kg.utils.forks import require_polars_pool
from kg.utils.text import emit_warnings, format_examples
from mooc_kg.frames import Frame, FrameKind, convert_frame, wrap_table
from pipelines.context import QueryContext
from pipelines.inputs import GraphLike, LabelPaths, TableLike, collect_input_paths, resolve_graph

if TYPE_CHECKING:
    import networkx as nx
    from torch_geometric.data import HeteroData

    from encoders.link_scorer import LinkScorer
    from pipelines.prerequisites.queries import PrerequisiteQueries
    from pipelines.recommend import Recommender
    from pipelines.report.writer import Report


def load(
    graph: GraphLike | TableLike, table: TableLike | None = None, *, frames: FrameKind = "polars"
) -> Embeddings:
    """Load embeddings: ``load(graph, table)``, or ``load(table)``, which has ids but no names.

    `frames` selects the data frame library of the results.
    """
    if table is None and not isinstance(graph, Graph):
        return Embeddings(graph, None, frames)
    if table is None or isinstance(graph, EmbeddingTable):
        raise InputError("Call load(graph, table), or load(table).")
    return Embeddings(table, graph, frames)


class Embeddings:
    """Every query takes one id or name, or any number of them: a list, an array or a column."""

    def __init__(
        self, table: TableLike, graph: GraphLike | None = None, frames: FrameKind = "polars"
    ) -> None:
        self._has_graph, self._frames = graph is not None, frames
        if graph is None:
            self.table = table if isinstance(table, EmbeddingTable) else load_table(table)
            graph = Graph.from_nodes(self.table.types, self.table.ids)
            table = replace(self.table, graph_fingerprint=graph.fingerprint)
        self._context = QueryContext(resolve_graph(graph), table)
        self.graph, self._similarity = self._context.graph, self._context.similarity
        if self._has_graph:
            self.table = self._context.table

    def __getstate__(self) -> dict[str, Any]:
        """Omit the indexes and text model, which hold native handles and are rebuilt on demand."""
        graph = self.graph if self._has_graph else None
        return {
            "arguments": (self.table, graph, self._frames),
            "paths": (get_source_paths(self.table), get_source_paths(self.graph)),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Embeddings.__init__(self, *state["arguments"])
        for content, paths in zip((self.table, self.graph), state["paths"], strict=True):
            for path in paths:  # so that no output overwrites an input
                register_source_path(content, path)

    def nodes(self, type: str | None = None) -> Frame:
        """Return the id, type and name of the nodes of `type`, or of all, in `vectors` order."""
        return convert_frame(
            pl.DataFrame(self._gather_columns(self._resolve_nodes(None, type))), self._frames
        )

    def vectors(
        self, nodes: str | Iterable[str] | None = None, *, type: str | None = None
    ) -> Floats:
        """Return a row for each of `nodes`; by default for each node of `type`, or for all."""
        return self.table.vectors[self._resolve_nodes(nodes, type)]

    def get_relation_vectors(
        self, relations: str | Iterable[str] | None = None, *, inverse: bool = False
    ) -> Floats:
        """Return a row for each of `relations`; by default, for `table.relations`.

        Forward vectors predict tails, and `inverse` vectors heads.
        """
        vectors = np.split(self.table.require_relation_vectors(), 2)[inverse]
        rows = {name: row for row, name in enumerate(self.table.relations)}
        names = list(rows) if relations is None else _to_string_list(relations)
        if unknown_names := [name for name in names if name not in rows]:
            raise InputError(
                f"There is no relation {unknown_names[0]!r}. "
                f"The table has {format_examples(list(rows))}."
            )
        return vectors[[rows[name] for name in names]]

    def get_biases(
        self, nodes: str | Iterable[str] | None = None, *, type: str | None = None
    ) -> Floats:
        """Return the bias of each row of `vectors(nodes, type=type)`: 0 except for RotE."""
        rows, biases = self._resolve_nodes(nodes, type), self.table.biases
        return np.zeros(len(rows), np.float32) if biases is None else biases[rows]

    def describe_scoring(self) -> dict[str, Any]:
        """Return the formulas of the query and the score, and the metric for a vector index."""
        return describe_scoring(self.table)

    def similar(
        self,
        nodes: str | Iterable[str] | None = None,
        k: int = 10,
        *,
        type: str | None = None,
    ) -> Frame:
        """Find the `k` nearest nodes of `type` to each of `nodes`; by default, to every node."""
        names = None if nodes is None else _to_string_list(nodes)
        query_nodes = self._resolve_nodes(names, type if names is None else None)
        if names:
            paths = get_source_paths(self.graph) or get_source_paths(self.table)
            source = paths[0].name if paths else "the graph"
            emit_warnings(self._context.get_node_finder().describe_ambiguities(names, source))
        results = self._similarity.query_nodes(query_nodes, k, type)
        return self._build_result_frame(self._node_columns["id"][query_nodes], results)

    def search(self, texts: str | Iterable[str], k: int = 10, *, type: str | None = None) -> Frame:
        """Find the `k` nearest nodes of `type` to each free-text query."""
        self._require_graph()
        queries = _to_string_list(texts)
        return self._build_result_frame(
            pl.Series(queries), self._similarity.query_texts(queries, k, type)
        )

    def search_passages(
        self, texts: str | Iterable[str], k: int = 10, *, courses: str | Iterable[str] = ()
    ) -> Frame:
        """Return the rows of ``kg search`` for each of `texts`, in `courses`; by default, all."""
        from pipelines.search import search_passages

        self._require_graph()
        courses = _to_string_list(courses)
        rows = [
            {"query": text, "rank": rank, **asdict(match)}
            for text in _to_string_list(texts)
            for rank, match in enumerate(search_passages(self._context, text, k, courses), 1)
        ]
        schema = {"query": str, "rank": int, "id": str, "type": str, "name": str, "score": float}
        schema |= {"text": str, "start": float, "end": float, "page": int, "url": str}
        return convert_frame(pl.DataFrame(rows, schema), self._frames)

    def prerequisites(
        self,
        labels: Frame | PathLike | None = None,
        *,
        pairs: Frame | PathLike | None = None,
        closure: bool = False,
        suggest: int | None = None,
    ) -> Frame:
        """Return the rows of ``kg prerequisites``.

        `labels` replaces the graph's own labels; ``[]`` uses none. At most one of these may be set:
        `pairs` to score, `closure` to add indirect pairs, or a count of pairs to `suggest`.
        """
        self._require_graph()
        label_files = _wrap_optional_table(labels, "labels")
        pair_file = _wrap_optional_table(pairs, "pairs")
        queries = self._default_queries if labels is None else self._create_queries(label_files)
        rows = queries.query_rows(pairs=pair_file, closure=closure, suggest=suggest)
        emit_warnings(queries.prerequisites.warnings)
        return convert_frame(rows, self._frames)

    def path(
        self,
        goals: str | Iterable[str],
        known: str | Iterable[str] = (),
        *,
        prerequisites: Frame | PathLike | None = None,
    ) -> Frame:
        """Return the steps of ``kg path`` to each of `goals`, omitting what is `known`.

        `prerequisites` is a reviewed table of pairs that replaces the inferred DAG.
        """
        from pipelines.paths import find_path

        self._require_graph()
        reviewed = _wrap_optional_table(prerequisites, "prerequisites")
        relation = self._context.get_prerequisites(reviewed=reviewed)
        known = _to_string_list(known)
        rows = [
            {"goal": goal, "step": index, **asdict(step)}
            for goal in _to_string_list(goals)
            for index, step in enumerate(find_path(self._context, relation, goal, known), 1)
        ]
        emit_warnings(relation.warnings)
        schema = dict.fromkeys(("goal", "step", "id", "type", "name", "score"), pl.String)
        other_columns = {"step": int, "score": float, "lecture": str, "lecture_name": str}
        other_columns |= {"start": float, "page": int, "url": str}
        return convert_frame(pl.DataFrame(rows, schema | other_columns), self._frames)

    def recommend(
        self,
        history: str | Iterable[str] | None = None,
        k: int = 10,
        *,
        views: Frame | PathLike | None = None,
        new_only: bool = False,
    ) -> Frame:
        """Recommend `k` lectures after `history` (oldest first), or for each learner in `views`."""
        if (history is None) == (views is None):
            raise InputError("Pass exactly one of history and views.")
        if history is not None:
            matches = self._recommender.after(_to_string_list(history), k, new_only)
            schema = {"id": str, "type": str, "name": str, "score": float}
            return convert_frame(pl.DataFrame(list(map(asdict, matches)), schema), self._frames)
        source = wrap_table(views, "views")
        rows, warnings = self._recommender.recommend_for_learners(source, k, new_only)
        emit_warnings(warnings)
        return convert_frame(rows, self._frames)

    def predict(
        self,
        relation: str | None = None,
        *,
        head: str | Iterable[str] | None = None,
        tail: str | Iterable[str] | None = None,
        queries: Frame | PathLike | None = None,
        triples: Frame | PathLike | None = None,
        k: int = 10,
        evidence: int = 0,
        keep_held_out: bool = False,
    ) -> Frame:
        """Return the rows of ``kg predict``, with up to `evidence` supporting paths in each.

        Pass `relation` with `head` or `tail`, or a table of `queries`, or one of `triples`.
        """
        self._require_graph()
        inputs: list[Any] = [value for value in (head, tail, queries, triples) if value is not None]
        if len(inputs) != 1 or (relation is None) != (head is None and tail is None):
            raise InputError("Pass one of: relation with either head or tail; queries; triples.")
        links = self._context.links
        emit_warnings(links.warnings)
        if triples is not None:
            rows = links.score_triple_table(wrap_table(triples, "triples"), evidence)
        elif relation is None:
            rows = links.answer_query_table(
                wrap_table(queries, "queries"), k, evidence, keep_held_out
            )
        else:
            ends = [
                (name, None) if tail is None else (None, name)
                for name in _to_string_list(inputs[0])
            ]
            anchors = np.array(
                [links.resolve_query(relation, *pair)[:2] for pair in ends], np.int64
            )
            rows = links.build_answer_frame(anchors.reshape(-1, 2), k, evidence, keep_held_out)
        return convert_frame(rows, self._frames)

    def update(
        self, graph: GraphLike, output: PathLike | None = None, *, force: bool = False
    ) -> Embeddings:
        """Embed a changed `graph` in this vector space, and write the new table to `output`."""
        from pipelines.update import update

        if output is not None:
            check_output(output, collect_input_paths(graph))
        graph = resolve_graph(graph)
        return Embeddings(update(graph, self.table, output, force=force).table, graph, self._frames)

    def report(
        self, output: PathLike, *, courses: str | Iterable[str] = (), force: bool = False
    ) -> Report:
        """Write the HTML page of ``kg report`` for `courses`; by default, for all."""
        from pipelines.report.writer import write_report

        self._require_graph()
        require_polars_pool("report()")
        report = write_report(
            self.graph,
            self.table,
            output,
            courses=_to_string_list(courses),
            force=force,
            context=self._context,
        )
        emit_warnings(report.notes)
        return report

    def to_pyg(self) -> HeteroData:
        """Convert the graph to PyTorch Geometric, with the vectors as ``x``."""
        from kg.exports.pyg import to_pyg

        self._require_graph()
        return to_pyg(self.graph, self.table, self.describe_scoring())

    def to_torch(self) -> LinkScorer:
        """Return a trainable torch module that scores triples as this link model does."""
        from encoders.link_scorer import LinkScorer

        return LinkScorer(self.table)

    def to_networkx(self) -> nx.MultiDiGraph:
        """Convert the graph to networkx."""
        from kg.exports.graphs import to_networkx

        self._require_graph()
        return to_networkx(self.graph)

    @cached_property
    def _node_columns(self) -> dict[str, pl.Series]:
        graph = self.graph
        columns = {"id": graph.ids, "type": expand_node_types(graph.types), "name": graph.names}
        return {name: pl.Series(name, values, pl.String) for name, values in columns.items()}

    def _gather_columns(self, nodes: Ints) -> dict[str, pl.Series]:
        """Index each column alone: indexing a frame uses polars' thread pool, and breaks forks."""
        return {name: column[nodes] for name, column in self._node_columns.items()}

    @cached_property
    def _recommender(self) -> Recommender:
        from pipelines.recommend import Recommender

        self._require_graph()
        return Recommender(self.graph, self.table, self._context)

    @cached_property
    def _default_queries(self) -> PrerequisiteQueries:
        return self._create_queries(None)

    def _create_queries(self, labels: LabelPaths) -> PrerequisiteQueries:
        from pipelines.prerequisites.queries import PrerequisiteQueries

        return PrerequisiteQueries(self._context.get_prerequisites(labels))

    def _resolve_nodes(self, nodes: str | Iterable[str] | None, node_type: str | None) -> Ints:
        rows = self._similarity.get_type_rows(node_type)
        if nodes is None:
            return np.arange(rows.start, rows.stop)
        prefix, find_node = f"{node_type}:" if node_type else "", self._context.get_node_finder()
        return np.array([find_node(prefix + node) for node in _to_string_list(nodes)], np.int64)

    def _build_result_frame(self, queries: pl.Series, results: NeighborResults) -> Frame:
        ranks = enumerate_within_groups(results.queries) + 1
        columns = {"query": queries[results.queries], "rank": ranks}
        columns |= self._gather_columns(results.nodes) | {"score": results.scores}
        return convert_frame(pl.DataFrame(columns), self._frames)

    def _require_graph(self) -> None:
        if not self._has_graph:
            raise InputError("This method needs the graph. Load it with load(graph, table).")


def _to_string_list(items: str | Iterable[str]) -> list[str]:
    return [items] if isinstance(items, str) else [str(item) for item in items]


def _wrap_optional_table(table: Frame | PathLike | None, name: str) -> Any:
    is_sequence = isinstance(table, Sequence)
    if is_sequence and table:
        require_polars_pool(f"Reading {name}")
    return table if table is None or is_sequence else wrap_table(table, name)
