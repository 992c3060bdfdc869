"""An inductive encoder: heterogeneous message passing over text vectors.

It has no per-node parameters, so the trained network embeds unseen nodes.
"""

import warnings

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import HeteroConv, SAGEConv

from kg.graph import CATALOGUE_RELATIONS, CONCEPT, LECTURE, CourseGraph
from kg.utils.arrays import Floats, Ints

EdgeType = tuple[str, str, str]
_HIDDEN_DIM, _LAYER_COUNT = 64, 2
LEARNING_RATE = 3e-3


def _get_edge_types(relation: str) -> tuple[EdgeType, EdgeType]:
    head, tail = relation.split("-")
    return (head, "to", tail), (tail, "to", head)


class GraphEncoder(nn.Module):
    """Adds a two-hop GraphSAGE residual to each node's text vector."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        edge_types = dict.fromkeys(
            edge_type for name in CATALOGUE_RELATIONS for edge_type in _get_edge_types(name)
        )
        self.input_projection = nn.Linear(dim, _HIDDEN_DIM)
        self.layers = nn.ModuleList(
            HeteroConv(
                {edge_type: SAGEConv(_HIDDEN_DIM, _HIDDEN_DIM) for edge_type in edge_types},
                aggr="mean",
            )
            for _ in range(_LAYER_COUNT)
        )
        self.output_projection = nn.Linear(_HIDDEN_DIM, dim, bias=False)
        nn.init.normal_(self.input_projection.weight)  # inputs have unit norm, not unit variance
        nn.init.zeros_(self.output_projection.weight)

    def forward(self, text: dict[str, Tensor], adjacency: dict[EdgeType, Tensor]) -> Tensor:
        """Return the concept vectors, followed by the lecture vectors."""
        states = {name: self.input_projection(vectors) for name, vectors in text.items()}
        for layer in self.layers:
            messages = layer(states, adjacency)
            states = {
                name: state + messages[name].relu() if name in messages else state
                for name, state in states.items()
            }
        return torch.cat(
            [
                text[name] + self.output_projection(states[name]) / _HIDDEN_DIM**0.5
                for name in (CONCEPT, LECTURE)
            ]
        )


def build_gnn_inputs(
    graph: CourseGraph, edges: Ints, text: Floats, device: str = "cpu"
) -> tuple[dict[str, Tensor], dict[EdgeType, Tensor]]:
    """Return text vectors by node type, and a sparse (target, source) matrix per edge type."""
    pairs: dict[EdgeType, list[Ints]] = {}
    for relation, name in enumerate(CATALOGUE_RELATIONS):
        forward_type, reverse_type = _get_edge_types(name)
        endpoints = edges[edges[:, 1] == relation, ::2] - [
            graph.get_node_slice(node_type).start for node_type in forward_type[::2]
        ]
        if len(endpoints):
            pairs.setdefault(forward_type, []).append(endpoints[:, ::-1])
            pairs.setdefault(reverse_type, []).append(endpoints)
    adjacency = {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # sparse CSR is "beta"
        for edge_type, parts in pairs.items():
            index = torch.as_tensor(np.concatenate(parts).T)
            shape = graph.count_nodes(edge_type[2]), graph.count_nodes(edge_type[0])
            matrix = torch.sparse_coo_tensor(index, torch.ones(index.shape[1]), shape)
            adjacency[edge_type] = matrix.to_sparse_csr().to(device)
    return {
        name: torch.as_tensor(text[graph.get_node_slice(name)], device=device)
        for name in graph.types
    }, adjacency


class GraphNetwork:
    """A `GraphEncoder` bound to one graph, for full-batch training."""

    def __init__(
        self, graph: CourseGraph, edges: Ints, text: Floats, learning_rate: float, device: str
    ) -> None:
        self.encoder = GraphEncoder(text.shape[1]).to(device)
        self.inputs = build_gnn_inputs(graph, edges, text, device)
        self.node_count = graph.course_nodes.start
        self.optimizer: torch.optim.Optimizer = torch.optim.Adam(
            self.encoder.parameters(), learning_rate
        )

    def plan_batches(self, rng: np.random.Generator) -> list[Ints]:
        """Return one batch with all concepts and lectures."""
        return [np.arange(self.node_count)]

    def __call__(self, nodes: Ints) -> Tensor:
        return self.encoder(*self.inputs)[nodes]
