"""A table's top candidates for each query, and the scores and similarities of given candidates."""

from typing import Any, NamedTuple

import numpy as np

from encoders.engine.config import Comparator, Operator
from encoders.engine.cpu.jit import jit_helper, jit_kernel
from encoders.engine.cpu.operators import apply_operator
from encoders.engine.cpu.row_ops import dot, f32, lower_bound
from encoders.links.reranking.adjacency import Adjacency, find_neighbor_range
from kg.utils.arrays import Floats, Ints, normalize_rows

_POOL_BLOCK_SIZE, _MAX_COMPARED_NEIGHBORS = 2048, 32
COMPARISON_COUNT = 10


class TableScorer(NamedTuple):
    """The parameters that score a triple."""

    nodes: Floats
    relations: Floats  # forward relations, then inverse relations
    biases: Floats
    squared_norms: Floats
    operator: Operator
    is_distance: bool


def create_scorer(
    scorer: tuple[Operator, Comparator], nodes: Floats, relations: Floats, biases: Floats | None
) -> TableScorer:
    """Prepare a table's parameters for the kernels. `scorer` is its operator and comparator."""
    operator, comparator = scorer
    nodes = normalize_rows(nodes) if comparator == Comparator.COSINE else nodes
    biases = np.zeros(len(nodes), np.float32) if biases is None else biases
    nodes, relations, biases = (
        np.ascontiguousarray(array, np.float32) for array in (nodes, relations, biases)
    )
    is_distance = comparator == Comparator.DISTANCE
    return TableScorer(nodes, relations, biases, np.vecdot(nodes, nodes), operator, is_distance)


def select_top_candidates(
    scorer: TableScorer, graph: Adjacency, queries: Ints, pool: Ints, count: int
) -> Ints:
    """Return the `count` best nodes of `pool` for each (anchor, directed relation), best first.

    The query's targets in `graph` are excluded. Missing candidates are -1.
    """
    vectors = np.empty((len(queries), scorer.nodes.shape[1]), np.float32)
    _apply_operators(scorer, queries, vectors)
    known_ranges = find_known_ranges(graph, queries)
    scores = np.full((len(queries), count), -np.inf, np.float32)
    nodes, query_norms = np.full(scores.shape, -1, np.int32), np.vecdot(vectors, vectors)
    for start in range(0, len(pool), _POOL_BLOCK_SIZE):
        block = pool[start : start + _POOL_BLOCK_SIZE]
        is_contiguous = block[-1] - block[0] == len(block) - 1
        rows = slice(block[0], block[-1] + 1) if is_contiguous else block
        products = vectors @ scorer.nodes[rows].T
        if scorer.is_distance:
            _convert_to_scores(
                products, query_norms, scorer.squared_norms[rows], scorer.biases[rows]
            )
        _update_heaps(products, block, graph.neighbors, known_ranges, scores, nodes)
    return np.take_along_axis(nodes, np.lexsort((nodes, -scores)), axis=1)


def find_known_ranges(graph: Adjacency, queries: Ints) -> Ints:
    """Return the (start, stop) in `graph.neighbors` of each query's targets."""
    ranges = np.empty((len(queries), 2), np.int64)
    _fill_known_ranges(graph, queries, ranges)
    return ranges


@jit_kernel
def _fill_known_ranges(graph: Adjacency, queries: Ints, ranges: Ints) -> None:
    for i in range(len(queries)):
        ranges[i, 0], ranges[i, 1] = find_neighbor_range(graph, queries[i, 0], queries[i, 1])


@jit_kernel
def _apply_operators(scorer: TableScorer, queries: Ints, vectors: Floats) -> None:
    for i in range(len(queries)):
        anchor, relation = queries[i, 0], queries[i, 1]
        apply_operator(
            scorer.operator,
            vectors[i],
            scorer.nodes[anchor],
            scorer.relations[relation],
            vectors.shape[1],
        )


@jit_kernel
def _convert_to_scores(
    products: Floats, query_norms: Floats, norms: Floats, biases: Floats
) -> None:
    for i in range(len(products)):
        row, query_norm = products[i], query_norms[i]
        for j in range(len(row)):
            row[j] = biases[j] - np.sqrt(abs(query_norm + norms[j] - f32(2) * row[j]))


@jit_kernel
def _update_heaps(
    block_scores: Floats, block: Ints, known: Ints, known_ranges: Ints, scores: Floats, nodes: Ints
) -> None:
    """Keep the best candidates of each query in its min-heap: a row of `scores` and `nodes`."""
    size = scores.shape[1]
    for i in range(len(block_scores)):
        row, heap, heap_nodes = block_scores[i], scores[i], nodes[i]
        stop, threshold = known_ranges[i, 1], heap[0]
        for j in range(len(row)):
            if row[j] <= threshold:
                continue
            index = lower_bound(known, known_ranges[i, 0], stop, block[j])
            if index < stop and known[index] == block[j]:
                continue
            parent, child = 0, 1
            while child < size:
                child += child + 1 < size and heap[min(child + 1, size - 1)] < heap[child]
                if heap[child] >= row[j]:
                    break
                heap[parent], heap_nodes[parent] = heap[child], heap_nodes[child]
                parent, child = child, 2 * child + 1
            heap[parent], heap_nodes[parent] = row[j], block[j]
            threshold = heap[0]


@jit_helper
def _score_target(scorer: TableScorer, query: Floats, target: int) -> Any:
    vector = scorer.nodes[target]
    if not scorer.is_distance:
        return dot(query, vector, len(query))
    total = f32(0)
    for k in range(len(query)):
        total += (query[k] - vector[k]) * (query[k] - vector[k])
    return scorer.biases[target] - np.sqrt(total)


@jit_helper
def _compare_with_neighbors(
    graph: Adjacency, vectors: Floats, node: int, start: int, stop: int
) -> tuple[Any, Any]:
    """Return the maximum and the mean cosine of `node` with a sample of a range of neighbors."""
    count, maximum, total = min(stop - start, _MAX_COMPARED_NEIGHBORS), f32(0), f32(0)
    for index in range(count):
        neighbor = graph.neighbors[start + index * (stop - start) // count]
        cosine = dot(vectors[node], vectors[neighbor], vectors.shape[1])
        maximum, total = max(maximum, cosine), total + cosine
    return maximum, total / max(count, 1)


@jit_kernel
def compare_candidates(
    scorer: TableScorer,
    graph: Adjacency,
    unit_vectors: Floats,
    queries: Ints,
    candidates: Ints,
    values: Floats,
    buffers: Floats,
) -> None:
    """Fill `values[:, query, column]`. With one row of `values`, compute the table's score only.

    The rows are: the score; the score of the inverse query; the candidate's edge counts by the
    inverse relation and by the relation; the anchor's count of targets; the cosine of the two
    nodes; the maximum and mean cosine of the candidate with the anchor's targets; and those of
    the anchor with the candidate's anchors.
    """
    dim, relation_count, nodes = scorer.nodes.shape[1], len(scorer.relations), scorer.nodes
    for i in range(len(queries)):
        anchor, relation = queries[i, 0], queries[i, 1]
        inverse = (relation + relation_count // 2) % relation_count
        apply_operator(scorer.operator, buffers[0], nodes[anchor], scorer.relations[relation], dim)
        known_start, known_stop = find_neighbor_range(graph, anchor, relation)
        for j in range(candidates.shape[1]):
            node: Any = np.int64(candidates[i, j])
            if node < 0:
                continue
            values[0, i, j] = _score_target(scorer, buffers[0], node)
            if len(values) == 1:
                continue
            apply_operator(scorer.operator, buffers[1], nodes[node], scorer.relations[inverse], dim)
            values[1, i, j] = _score_target(scorer, buffers[1], anchor)
            start, stop = find_neighbor_range(graph, node, relation)
            values[3, i, j], values[4, i, j] = stop - start, known_stop - known_start
            start, stop = find_neighbor_range(graph, node, inverse)
            values[2, i, j] = stop - start
            values[5, i, j] = dot(unit_vectors[node], unit_vectors[anchor], unit_vectors.shape[1])
            values[6, i, j], values[7, i, j] = _compare_with_neighbors(
                graph, unit_vectors, node, known_start, known_stop
            )
            values[8, i, j], values[9, i, j] = _compare_with_neighbors(
                graph, unit_vectors, anchor, start, stop
            )
