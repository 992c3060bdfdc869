"""``kg predict``: the missing ends of triples, and the probabilities of given triples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from encoders.registry import load_table_method
from kg.errors import InputError
from kg.graph import Graph
from kg.lookup import NodeFinder, normalize_query
from kg.table import EmbeddingTable
from kg.utils.arrays import Ints
from kg.utils.text import format_examples, truncate_text
from pipelines.inputs import FileLike, resolve_file
from pipelines.matches import EvidencePath, LinkMatch, validate_k

if TYPE_CHECKING:
    import polars as pl

    from encoders.links.reranking.predictor import LinkPredictor
    from encoders.links.reranking.rules import Path
    from kg.readers.tabular.sheets import Sheet

DEFAULT_PATH_COUNT = 3


class LinkQuery(NamedTuple):
    """A resolved query. Of R relations, relation r + R asks for the heads of relation r."""

    anchor: int
    relation: int
    k: int = 10
    path_count: int = DEFAULT_PATH_COUNT
    keeps_held_out: bool = False


@dataclass
class LinkQueries:
    """Resolves names, calls the predictor and names its results."""

    graph: Graph
    table: EmbeddingTable
    graph_name: str  # for messages
    get_node_finder: Callable[..., NodeFinder]  # of the given node types

    @cached_property
    def predictor(self) -> LinkPredictor:
        """The indexes and the reranker. Raises an `InputError` if the graph has no edges."""
        from encoders.links.reranking.predictor import LinkPredictor

        graph, table = self.graph, self.table
        if not len(graph.edges):
            raise InputError(f"{self.graph_name}: has no edges, so it has no relations to predict.")
        return LinkPredictor(graph, table, load_table_method(table).get_scorer())

    @property
    def warnings(self) -> list[str]:
        """What limits the results of this table."""
        if self.table.reranker:
            return []
        if self.table.relation_vectors is None:
            return [
                f"a {self.table.method} table has no relation vectors, so the scores are an "
                "uncalibrated softmax of cosines. Run kg pretrain with the method complex"
            ]
        return [
            "the table has no reranker, so the scores are not calibrated. kg pretrain fits one "
            "for a link model if at least 50 validation edges are held out"
        ]

    def resolve_query(self, relation: str, head: str | None, tail: str | None) -> LinkQuery:
        """Resolve ids or names. Exactly one of `head` and `tail` must be given."""
        if (head is None) == (tail is None):
            raise InputError("Pass exactly one of head and tail; the other end is predicted.")
        index = self._find_relation(relation)
        anchor = self._find_endpoint(head or tail or "", index, is_head=tail is None)
        return LinkQuery(anchor, index + len(self.graph.relations) * (head is None))

    def answer_queries(self, queries: Sequence[LinkQuery]) -> list[list[LinkMatch]]:
        """Return the best new answers of each query, with their evidence."""
        graph, results = self.graph, dict[LinkQuery, list[LinkMatch]]()
        for k, keeps_held_out in {(query.k, query.keeps_held_out) for query in queries}:
            group = [
                query for query in queries if (query.k, query.keeps_held_out) == (k, keeps_held_out)
            ]
            rows = np.array([query[:2] for query in group])
            targets, scores = self.predictor.predict_targets(rows, validate_k(k), keeps_held_out)
            for query, nodes, probabilities in zip(group, targets, scores.tolist(), strict=True):
                nodes = nodes[nodes >= 0]
                results[query] = [
                    LinkMatch(
                        graph.ids[node],
                        graph.get_node_type(node),
                        self._get_name(node),
                        score,
                        paths,
                    )
                    for node, score, paths in zip(
                        nodes.tolist(),
                        probabilities,
                        self._find_evidence(query, nodes),
                        strict=False,
                    )
                ]
        return [results[query] for query in queries]

    def answer_query_table(
        self, source: FileLike, k: int = 10, path_count: int = 0, keeps_held_out: bool = False
    ) -> pl.DataFrame:
        """Answer a table of head, relation and tail in which each row has one empty end."""
        from kg.readers.triples.queries import read_queries

        validate_k(k)
        heads, relations, tails = self._resolve_sheet(
            read_queries(resolve_file(source)), checks_types=True
        ).T
        directed = relations + len(self.graph.relations) * (heads < 0)
        queries = np.column_stack([np.maximum(heads, tails), directed])
        return self.build_answer_frame(queries, k, path_count, keeps_held_out)

    def build_answer_frame(
        self, queries: Ints, k: int, path_count: int = 0, keeps_held_out: bool = False
    ) -> pl.DataFrame:
        """Return the rows of ``--queries`` for (anchor, directed relation) rows."""
        import polars as pl

        targets, scores = self.predictor.predict_targets(queries, validate_k(k), keeps_held_out)
        rows, columns = np.nonzero(targets >= 0)
        is_head, relations = np.divmod(queries[rows, 1], len(self.graph.relations))
        ends = queries[rows, 0], targets[rows, columns]
        edges = np.column_stack(
            [np.where(is_head, *ends[::-1]), relations, np.where(is_head, *ends)]
        )
        frame = {"query": rows + 1, "rank": columns + 1, **self._name_edges(edges)}
        frame["score"] = scores[rows, columns]
        if path_count:
            evidence = [
                _join_paths(paths)
                for query, nodes in zip(queries.tolist(), targets, strict=True)
                for paths in self._find_evidence(
                    LinkQuery(query[0], query[1], k, path_count), nodes[nodes >= 0]
                )
            ]
            frame["evidence"] = pl.Series(evidence, dtype=pl.String)
        return pl.DataFrame(frame)

    def score_triple_table(self, source: FileLike, path_count: int = 0) -> pl.DataFrame:
        """Return each row of a table of head, relation and tail with its probability."""
        import polars as pl

        from kg.readers.triples.queries import read_candidate_triples

        edges = self._resolve_sheet(
            read_candidate_triples(resolve_file(source)), checks_types=False
        )
        frame = {**self._name_edges(edges), "score": pl.Series(self.predictor.score_edges(edges))}
        if path_count:
            evidence = (
                self._find_evidence(LinkQuery(head, relation, 1, path_count), np.array([tail]))[0]
                for head, relation, tail in edges.tolist()
            )
            frame["evidence"] = pl.Series(list(map(_join_paths, evidence)))
        return pl.DataFrame(frame)

    def _get_name(self, node: int) -> str:
        """Return the node's name, or else the start of its text."""
        return self.graph.names[node] or truncate_text(self.graph.texts[node])

    def _name_edges(self, edges: Ints) -> dict[str, pl.Series]:
        import polars as pl

        ids, relations = pl.Series(self.graph.ids), pl.Series(self.graph.relations)
        return {
            "head": ids[edges[:, 0]],
            "relation": relations[edges[:, 1]],
            "tail": ids[edges[:, 2]],
        }

    def _resolve_sheet(self, sheet: Sheet, checks_types: bool) -> Ints:
        """Return (head, relation, tail) indices, with -1 for an empty end."""
        from kg.readers.triples.queries import COLUMNS

        find_relation = cache(_accept_escaped(self._find_relation))
        find_endpoint, rows = _accept_escaped(self._find_endpoint), list[tuple[int, int, int]]()
        try:
            for head, name, tail in zip(
                *(sheet.get_column(c).to_list() for c in COLUMNS), strict=True
            ):
                relation = find_relation(name)
                head = -1 if head is None else find_endpoint(head, relation, True, checks_types)
                tail = -1 if tail is None else find_endpoint(tail, relation, False, checks_types)
                rows.append((head, relation, tail))
        except InputError as error:
            sheet.raise_row_error(len(rows), str(error))
        return np.array(rows, np.int64).reshape(-1, 3)

    def _find_relation(self, name: str) -> int:
        relations = self.graph.relations
        if name in relations:
            return relations.index(name)
        keys = list(map(normalize_query, relations))
        if keys.count(key := normalize_query(name)) == 1:
            return keys.index(key)
        similar = [
            relation for relation, other in zip(relations, keys, strict=True) if key in other
        ]
        similar = similar or get_close_matches(name[:200], relations) or relations
        raise InputError(
            f"There is no relation {name!r}. The graph has {format_examples(similar)}."
        )

    def _find_endpoint(
        self, name: str, relation: int, is_head: bool, checks_type: bool = True
    ) -> int:
        """Find a node among the types at one end of `relation`; without `checks_type`, or any."""
        types = self._endpoint_types[relation][not is_head]
        find_node, find_any_node = self.get_node_finder(*types), self.get_node_finder()
        if len(matches := find_node.find_matches(name)) == 1:
            return matches[0]
        if matches or not find_any_node.find_matches(name):
            return find_node(name)
        if not checks_type:
            return find_any_node(name)
        graph = self.graph
        raise InputError(
            f"{name!r} has the type {graph.get_node_type(find_any_node(name))}, but the "
            f"{'head' if is_head else 'tail'} of {graph.relations[relation]} must have the "
            f"type {' or '.join(types)}."
        )

    @cached_property
    def _endpoint_types(self) -> list[list[tuple[str, ...]]]:
        """For each relation, the types of its heads and of its tails; none if it allows all."""
        graph, pools = self.graph, self.predictor.generator.pools
        first_nodes = {nodes[0]: name for name, nodes in graph.types.items() if nodes}
        pool_types = [
            tuple(first_nodes[node] for node in np.intersect1d(pool, list(first_nodes)).tolist())
            if len(pool) < len(graph.ids)
            else ()
            for pool in np.split(pools.nodes, pools.offsets[1:-1])
        ]
        return [[pool_types[index] for index in indices] for indices in pools.pool_indices.tolist()]

    def _find_evidence(self, query: LinkQuery, targets: Ints) -> list[list[EvidencePath]]:
        if query.path_count < 0:
            raise InputError(f"evidence must be >= 0, got {query.path_count}.")
        if not query.path_count:
            return [[] for _ in targets]
        is_reversed = query.relation >= len(self.graph.relations)
        groups = self.predictor.find_evidence(
            query.anchor, query.relation, targets, query.path_count
        )
        return [[self._describe_path(path, is_reversed) for path in paths] for paths in groups]

    def _describe_path(self, path: Path, is_reversed: bool) -> EvidencePath:
        """Name a path's nodes and triples, in the order from the head to the tail."""
        graph, step = self.graph, -1 if is_reversed else 1
        nodes, triples = path.nodes[::step], []
        words = [self._get_name(nodes[0]) or graph.ids[nodes[0]]]
        for index, directed in enumerate(path.relations[::step]):
            is_inverse, relation = divmod(directed, len(graph.relations))
            source, target, name = nodes[index], nodes[index + 1], graph.relations[relation]
            is_forward = is_inverse == is_reversed
            head, tail = (source, target) if is_forward else (target, source)
            triples.append((graph.ids[head], name, graph.ids[tail]))
            words += [
                f"-[{name}]->" if is_forward else f"<-[{name}]-",
                self._get_name(target) or graph.ids[target],
            ]
        return EvidencePath(round(path.confidence, 4), triples, " ".join(words))


def _join_paths(paths: Sequence[EvidencePath]) -> str:
    return "; ".join(path.text for path in paths)


def _accept_escaped(find: Callable[..., int]) -> Callable[..., int]:
    """Make `find` also accept a name with the prefix that CSV output puts before a formula."""
    from kg.io.spreadsheet import ESCAPE_PREFIX, FORMULA_PREFIXES

    prefixes = tuple(ESCAPE_PREFIX + prefix for prefix in FORMULA_PREFIXES)

    def find_unescaped(name: str, *arguments: object) -> int:
        try:
            return find(name, *arguments)
        except InputError:
            if not name.startswith(prefixes):
                raise
        return find(name.removeprefix(ESCAPE_PREFIX), *arguments)

    return find_unescaped
