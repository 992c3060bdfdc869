"""Export to PyTorch Geometric, as safetensors because its own files are pickles."""

from __future__ import annotations

import json
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from kg.errors import InputError
from kg.graph import Graph
from kg.io.files import PathLike
from kg.table import EmbeddingTable

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

# By the JSON of [attribute], [node type, attribute] or [head type, relation, tail type, attribute].
type _Arrays = dict[str, NDArray[Any]]
type _Ids = dict[str, list[str]]
type _Attributes = dict[str, Any]  # JSON values


def to_pyg(
    graph: Graph, table: EmbeddingTable | None = None, scoring: _Attributes | None = None
) -> HeteroData:
    """Convert `graph`: nodes get ``id`` and any ``x``; edges ``split`` and any ``edge_weight``.

    A link model adds any ``bias`` to the nodes, and the graph-level attributes ``relation_id``,
    ``relation_embedding``, ``inverse_embedding`` and ``scoring``.
    """
    return _build_hetero_data(*_collect_arrays(graph, table), _collect_attributes(table, scoring))


def write_pyg(
    graph: Graph, table: EmbeddingTable | None, scoring: _Attributes | None, path: Path
) -> None:
    """Write the content of `to_pyg` in the format of `read_pyg`."""
    from safetensors.numpy import save

    arrays, ids = _collect_arrays(graph, table)
    metadata = {"ids": json.dumps(ids)}
    if attributes := _collect_attributes(table, scoring):
        metadata["attributes"] = json.dumps(attributes)
    path.write_bytes(save(arrays, metadata))


def read_pyg(path: PathLike) -> HeteroData:
    """Load a graph that was exported in the format "pyg"."""
    from safetensors import safe_open

    with safe_open(Path(path), "numpy") as file:
        names = file.keys()
        arrays = {name: file.get_tensor(name) for name in names}
        metadata = {key: json.loads(value) for key, value in file.metadata().items()}
        return _build_hetero_data(arrays, metadata["ids"], metadata.get("attributes", {}))


def _collect_attributes(table: EmbeddingTable | None, scoring: _Attributes | None) -> _Attributes:
    return {"relation_id": table.relations, "scoring": scoring} if table and table.relations else {}


def _collect_arrays(graph: Graph, table: EmbeddingTable | None) -> tuple[_Arrays, _Ids]:
    types, arrays = list(graph.types), {}
    starts, stops = np.array([(nodes.start, nodes.stop) for nodes in graph.types.values()]).T
    endpoint_types = np.searchsorted(stops, graph.edges[:, ::2], side="right")
    shape = len(types), len(graph.relations), len(types)
    edge_types = np.ravel_multi_index(
        (endpoint_types[:, 0], graph.edges[:, 1], endpoint_types[:, 1]), shape
    )
    order = np.argsort(edge_types, kind="stable")
    distinct, group_starts = np.unique(edge_types[order], return_index=True)
    for edge_type, rows in zip(distinct, np.split(order, group_starts)[1:], strict=True):
        head, relation, tail = np.unravel_index(edge_type, shape)
        attributes = {
            "edge_index": (graph.edges[rows, ::2] - starts[endpoint_types[rows]]).T,
            "split": graph.splits[rows],
        } | ({"edge_weight": graph.weights[rows]} if len(graph.weights) else {})
        for name, values in attributes.items():
            key = json.dumps([types[head], graph.relations[relation], types[tail], name])
            arrays[key] = np.ascontiguousarray(values)
    for attribute, column in (("x", table.vectors), ("bias", table.biases)) if table else ():
        if column is not None:
            arrays |= {
                json.dumps([name, attribute]): column[graph.get_node_slice(name)] for name in types
            }
    if table and table.relation_vectors is not None:
        forward, inverse = np.split(table.relation_vectors, 2)
        arrays |= {'["relation_embedding"]': forward, '["inverse_embedding"]': inverse}
    return arrays, {name: graph.ids[graph.get_node_slice(name)] for name in types}


def _build_hetero_data(arrays: _Arrays, ids: _Ids, attributes: _Attributes) -> HeteroData:
    if not find_spec("torch_geometric"):
        raise InputError('HeteroData needs torch-geometric. In a clone, run: pip install ".[gnn]"')
    import torch
    from torch_geometric.data import HeteroData

    data = HeteroData()
    for name, node_ids in ids.items():
        data.get_node_store(name).update({"num_nodes": len(node_ids), "id": node_ids})
    for name, value in attributes.items():
        setattr(data, name, value)
    for key, values in arrays.items():
        *store_key, attribute = json.loads(key)
        if not store_key:
            setattr(data, attribute, torch.tensor(values))
            continue
        store = (
            data.get_edge_store(*store_key)
            if len(store_key) == 3
            else data.get_node_store(*store_key)
        )
        store[attribute] = torch.tensor(values)
    return data
