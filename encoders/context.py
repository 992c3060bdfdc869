"""The inputs of `EmbeddingMethod.fit` and `EmbeddingMethod.fold_in`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from encoders import distributed
from encoders.checkpoint import Checkpoint
from encoders.options import InitializationConfig
from encoders.projection import project_vectors
from kg.errors import InputError
from kg.graph import Graph
from kg.table import EmbeddingTable
from kg.training_history import EpochCallback
from kg.utils.arrays import Bools, Floats, Ints, normalize_rows
from kg.utils.progress import Progress

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from encoders.links.held_out import FineTuningPlan
    from encoders.text.encoder import TextEncoder

_DIM_WITHOUT_TEXT = 128


def _override_fields[Config: DataclassInstance](
    defaults: Config, values: Mapping[str, Any]
) -> Config:
    names = {config_field.name for config_field in fields(defaults)} & values.keys()
    return replace(defaults, **{name: values[name] for name in names})


@dataclass(frozen=True)
class TrainingContext:
    """One training run of a method on a graph."""

    graph: Graph
    graph_name: str  # for messages
    method_name: str
    options: Mapping[str, Any]  # the validated options that the caller gave
    seed: int
    device: str
    progress: Progress = field(repr=False)
    fine_tuning: FineTuningPlan | None = None  # for link models: adds the drawn splits at the end
    callback: EpochCallback | None = field(default=None, repr=False)

    def get_graph_identity(self) -> object:
        """Return a value whose repr identifies the edges of every training stage."""
        return self.graph.fingerprint, self.fine_tuning and self.fine_tuning.get_identity()

    def get_options_identity(self) -> object:
        """Return a value whose repr identifies the method, its options and the seed."""
        return self.method_name, sorted(self.options.items()), self.seed

    def override_config[Config: DataclassInstance](self, defaults: Config) -> Config:
        """Return `defaults` with the given options replacing the fields of the same names."""
        return _override_fields(defaults, self.options)

    @cached_property
    def initialization(self) -> InitializationConfig:
        """The options that select the preset and the initial vectors."""
        return self.override_config(InitializationConfig())

    def require_edges(self) -> None:
        """Raise InputError if the graph has no edges."""
        if not len(self.graph.edges):
            raise InputError(
                f"{self.graph_name}: has no edges for {self.method_name} to train on. "
                "Build it with lectures and concepts, or use the method moocrep."
            )

    def create_checkpoint(self, device: str, *key_parts: object) -> Checkpoint:
        """Create this run's checkpoint. `key_parts` hold its config and initial vectors."""
        device_type = device.partition(":")[0]
        distributed.require_equal_across_ranks({"the device type": device_type})
        run = self.get_options_identity(), device_type, distributed.get_world_size()
        return Checkpoint(self.get_graph_identity(), run, *key_parts)

    @cached_property
    def encoder(self) -> TextEncoder:
        """The text encoder that the options select."""
        from encoders.text.encoder import TextEncoder

        return TextEncoder.from_graph(
            self.graph,
            self.initialization.encoder,
            self.device,
            as_in_paper=self.initialization.preset == "paper",
            quantise=self.initialization.quantise,
        )

    def encode_nodes(self, dim: int | None = None) -> tuple[Floats, dict[str, Any]]:
        """Return unit text embeddings of shape (node count, dim), and the encoder's settings."""
        tokens = self.initialization.tokens
        vectors = self.encoder.encode_graph(self.graph, tokens, self.progress)
        vectors = normalize_rows(
            project_vectors(vectors, dim or vectors.shape[1], np.random.default_rng(self.seed))
        )
        # Rounding differs between machines, and all ranks must start from identical vectors.
        distributed.require_equal_across_ranks({"the text model's dimension": vectors.shape})
        vectors = distributed.broadcast_array(vectors.astype(np.float32, copy=False))
        return vectors, self.encoder.get_settings(tokens)

    def sample_random_vectors(self, dim: int | None = None) -> Floats:
        """Return random unit vectors of shape (node count, dim)."""
        shape = len(self.graph.ids), dim or _DIM_WITHOUT_TEXT
        return normalize_rows(np.random.default_rng(self.seed).standard_normal(shape, np.float32))


@dataclass(frozen=True)
class FoldInContext:
    """An old table's parameters in the node and relation order of a changed graph.

    A method may overwrite the rows of `stale_nodes` in `vectors`.
    """

    graph: Graph
    old_table: EmbeddingTable
    vectors: Floats  # zero where `has_new_text`
    biases: Floats
    relation_vectors: Floats | None
    has_new_text: Bools  # for each node: whether it is new, or its name or text changed
    stale_nodes: Ints  # the nodes with new text or changed edges, in ascending order
    added_edges: Ints  # between nodes of the old table
    seed: int
    project_nodes: Callable[[Ints], Floats]  # maps the nodes' text to the semantic columns

    @property
    def new_text_nodes(self) -> Ints:
        """The nodes that have no usable old row."""
        return np.flatnonzero(self.has_new_text)

    def restore_config[Config: DataclassInstance](self, defaults: Config) -> Config:
        """Return `defaults` with the recorded settings replacing the fields of the same names."""
        return _override_fields(defaults, self.old_table.settings)

    def initialize_rows(self, vectors: Floats, nodes: Ints) -> None:
        """Set `vectors[nodes]` from text if the table has an encoder, else from neighbors."""
        if len(nodes) and self.old_table.has_encoder:
            vectors[nodes, : self.old_table.semantic_dim] = self.project_nodes(nodes)
        elif len(nodes):
            from encoders.engine.fold_in import initialize_from_neighbors  # imports numba

            vectors[nodes] = initialize_from_neighbors(vectors, nodes, self.graph.edges)
