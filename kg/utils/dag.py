"""Build and query a DAG of scored concept pairs that contradicts no label.

An edge runs from a prerequisite to its dependent concept, and has a ``score``.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, reduce
from heapq import heappop, heappush
from itertools import pairwise
from operator import or_

import networkx as nx
import numpy as np
from scipy import sparse

from kg.utils.arrays import Bools, Floats, Ints, enumerate_within_groups
from kg.utils.sparse import build_sparse_matrix
from kg.utils.text import format_count

type Edge = tuple[int, int]
_MAX_REPORTED_CYCLES = 20
_NODES_PER_PASS = 2**13  # the width of the ancestor bitsets
_CUT_FRACTION = 0.02  # of a strongly connected component's edges, removed in each round


def build_label_dag(positives: Ints, support: Floats) -> tuple[nx.DiGraph, list[list[int]]]:
    """Return the DAG of `positives`, and the cycles broken at their edge of least `support`.

    Each cycle starts and ends at the same node, and its last edge is the one removed.
    """
    graph, cycles = nx.DiGraph(), []
    graph.add_nodes_from(np.unique(positives).tolist())
    # A cycle lies within one strongly connected component.
    components = _find_strongly_connected_components(nx.DiGraph(positives.tolist()))
    partial_components = {
        node: part for part in map(nx.create_empty_copy, components) for node in part
    }
    for first, second in positives[np.argsort(-support, kind="stable")].tolist():
        if second in (component := partial_components.get(first, ())):
            if nx.has_path(component, second, first):
                cycles.append([*nx.shortest_path(component, second, first), second])
                continue
            partial_components[first].add_edge(first, second)
        graph.add_edge(first, second, score=1.0, labelled=True)
    return graph, cycles


def describe_cycles(cycles: list[list[int]], names: Sequence[str], source: str) -> list[str]:
    """Return a warning for each of `cycles`, up to a limit."""
    warnings = [
        f"{source}: your labels form the cycle "
        f"{' -> '.join(repr(names[node]) for node in cycle)}; "
        "its last step is left out of the graph"
        for cycle in cycles[:_MAX_REPORTED_CYCLES]
    ]
    omitted_count = len(cycles) - len(warnings)
    summary = f"{source}: and {format_count(omitted_count, 'more cycle')}"
    return [*warnings, summary] if omitted_count else warnings


def add_inferred_edges(
    label_dag: nx.DiGraph, pairs: Ints, scores: Floats, negatives: Ints
) -> nx.DiGraph:
    """Add `pairs` to a copy, except the weakest that close a cycle or imply one of `negatives`."""
    is_new = [not label_dag.has_edge(*pair) for pair in pairs.tolist()]
    pairs, scores = pairs[is_new], scores[is_new]
    keep_mask = _break_cycles(np.array(label_dag.edges, np.int64).reshape(-1, 2), pairs, scores)
    graph = label_dag.copy()
    graph.add_nodes_from(pairs.ravel().tolist())
    graph.add_edges_from(
        (first, second, {"score": score, "labelled": False})
        for (first, second), score in zip(
            pairs[keep_mask].tolist(), scores[keep_mask].tolist(), strict=True
        )
    )
    forbidden: dict[int, set[int]] = {}
    for first, second in negatives.tolist():
        forbidden.setdefault(second, set()).add(first)
    for concept, sources in forbidden.items():
        if concept in graph:
            # Where the positive labels imply a negative one, no inferred edge can be removed.
            implied = nx.ancestors(label_dag, concept) if concept in label_dag else set()
            _cut_paths(graph, sources - implied, concept)
    return graph


def compute_transitive_reduction(graph: nx.DiGraph) -> Iterator[Edge]:
    """Yield the edges that no longer path implies. Unlike networkx, this stores no closure."""
    order = list(nx.topological_sort(graph))
    positions = {node: index for index, node in enumerate(order)}
    parents = [[positions[parent] for parent in graph.pred[node]] for node in order]
    implied = set()
    for start in range(0, len(order), _NODES_PER_PASS):
        ancestors = [0] * len(order)  # bitsets over the nodes of this pass
        for node in range(start, len(order)):
            bits = indirect = reduce(or_, [ancestors[parent] for parent in parents[node]], 0)
            for parent in parents[node]:
                if start <= parent < start + _NODES_PER_PASS:
                    bits |= (bit := 1 << (parent - start))
                    if indirect & bit:
                        implied.add((order[parent], order[node]))
            ancestors[node] = bits
    edges = ((parent, node) for node, predecessors in graph.pred.items() for parent in predecessors)
    return (edge for edge in edges if edge not in implied)


def find_ancestor_scores(
    graph: nx.DiGraph,
    concept: int,
    combine: Callable[[float, float], float] = min,
    min_score: float = 0.0,
    is_followed: Callable[[int, int], bool] = lambda parent, node: True,
) -> dict[int, tuple[float, int]]:
    """Map each ancestor of `concept` to the score of its best chain and the next node on it.

    `combine` extends a chain's score by an edge's. Chains below `min_score` are pruned, and so
    are the edges that `is_followed` rejects.
    """
    best_chains = {concept: (1.0, concept)}
    frontier = {concept} if concept in graph else set()
    while frontier:
        improved = set()
        for node in sorted(frontier):
            for parent, edge in graph.pred[node].items():
                score = combine(best_chains[node][0], edge["score"])
                is_better = parent not in best_chains or score > best_chains[parent][0]
                if score >= min_score and is_better and is_followed(parent, node):
                    best_chains[parent] = score, node
                    improved.add(parent)
        frontier = improved
    del best_chains[concept]
    return best_chains


class AncestorContractor:
    """Reduces a DAG to a few nodes and the reachability among them, to sort those quickly."""

    def __init__(self, graph: nx.DiGraph, max_uncontracted: int = 100) -> None:
        self._graph, self._max_uncontracted = graph, max_uncontracted

    def contract_ancestors(self, concept: int, nodes: Collection[int]) -> nx.DiGraph:
        """Return a DAG with the same reachability among `concept` and its ancestors in `nodes`.

        It is the whole DAG if `concept` has at most `max_uncontracted` ancestors.
        """
        if not self._has_many_ancestors(concept):
            return self._graph
        from scipy.sparse.csgraph import breadth_first_order  # slow to import

        members = [node for node in nodes if node != concept and node in self._graph]
        is_member = np.zeros(self._parents.shape[0], bool)
        is_member[members] = True
        edges = [(node, concept) for node in members]
        for node in members:
            if self._graph.pred[node]:
                ancestors = breadth_first_order(self._parents, node, return_predecessors=False)[1:]
                edges += [(other, node) for other in ancestors[is_member[ancestors]].tolist()]
        contracted = nx.DiGraph()
        contracted.add_edges_from(edges)
        return contracted

    def _has_many_ancestors(self, concept: int) -> bool:
        queue, visited = [concept], {concept}
        for node in queue:
            parents = [p for p in self._graph.pred.get(node, ()) if p not in visited]
            queue += parents
            visited.update(parents)
            if len(queue) > self._max_uncontracted + 1:
                return True
        return False

    @cached_property
    def _parents(self) -> sparse.csr_array:
        """Nodes x their parents, with the dtypes that csgraph reads without a copy."""
        size = max(self._graph) + 1
        parents, children = np.array(list(self._graph.edges), np.int32).T
        return sparse.csr_array((np.ones(len(parents)), (children, parents)), (size, size))


def sort_topologically(
    graph: nx.DiGraph, concept: int, rank: Callable[[int], int]
) -> Iterator[int]:
    """Yield the ancestors of `concept`, then `concept`, in topological order; `rank` breaks ties.

    networkx's sort on a subgraph view takes several times as long.
    """
    children: dict[int, list[int]] = {concept: []}
    in_degrees, ancestors = {}, [concept]
    for node in ancestors:
        parents = graph.pred.get(node, ())
        in_degrees[node] = len(parents)
        for parent in parents:
            if parent not in children:
                ancestors.append(parent)
            children.setdefault(parent, []).append(node)
    ready = sorted((rank(node), node) for node in ancestors if not in_degrees[node])
    while ready:
        yield (node := heappop(ready)[1])
        for child in children[node]:
            in_degrees[child] -= 1
            if not in_degrees[child]:
                heappush(ready, (rank(child), child))


def _break_cycles(labels: Ints, pairs: Ints, scores: Floats) -> Bools:
    """Return the mask of `pairs` that remain after removing the weakest until no cycle is left."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    keep_mask = np.ones(len(pairs), bool)
    pair_indices = np.append(np.lexsort((pairs[:, 1], pairs[:, 0], scores)), [-1] * len(labels))
    pair_indices = pair_indices.astype(np.int64)
    edges = np.concatenate([pairs[pair_indices[: len(pairs)]], labels])
    while len(edges):
        nodes, edges = np.unique(edges, return_inverse=True)
        matrix = build_sparse_matrix(edges, len(nodes), len(nodes))
        components = connected_components(matrix, connection="strong")[1][edges]
        is_cyclic = components[:, 0] == components[:, 1]
        inferred = np.flatnonzero(is_cyclic & (pair_indices >= 0))
        inferred = inferred[np.argsort(components[inferred, 0], kind="stable")]
        component = components[inferred, 0]
        cut = inferred[
            enumerate_within_groups(component) <= _CUT_FRACTION * np.bincount(component)[component]
        ]
        keep_mask[pair_indices[cut]] = is_cyclic[cut] = False
        edges, pair_indices = edges[is_cyclic], pair_indices[is_cyclic]
    return keep_mask


def _find_strongly_connected_components(graph: nx.DiGraph) -> list[nx.DiGraph]:
    """Return the strongly connected components of more than one node, as subgraphs."""
    parts = nx.strongly_connected_components(graph)
    return [graph.subgraph(part).copy() for part in parts if len(part) > 1]


def _cut_paths(graph: nx.DiGraph, sources: set[int], concept: int) -> None:
    while sources := sources & nx.ancestors(graph, concept):
        for source in sorted(sources):
            if nx.has_path(graph, source, concept):
                path = nx.shortest_path(graph, source, concept)
                inferred = (edge for edge in pairwise(path) if not graph.edges[edge]["labelled"])
                graph.remove_edge(*min(inferred, key=lambda e: (graph.edges[e]["score"], e)))
