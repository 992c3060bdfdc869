"""The methods ``moocrep`` and ``gnn``, which share their objectives."""

from __future__ import annotations

from dataclasses import asdict, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from encoders.base import EmbeddingMethod, TrainingResult
from encoders.moocrep.config import ArchitectureConfig, MoocrepConfig
from encoders.options import InitializationConfig, OptionError
from kg.errors import InputError

if TYPE_CHECKING:
    from encoders.context import FoldInContext, TrainingContext
    from encoders.moocrep.training import NodeNetwork
    from kg.table import EmbeddingTable
    from kg.utils.arrays import Floats

_PAPER_EPOCHS, _END_TO_END_EPOCHS, _GNN_EPOCHS = 100, 3, 60
_LEARNING_RATE_WITHOUT_TEXT = 0.05
# The median cosine between rows and their text embeddings, with default and with stronger
# training. Two fine-tunings of one base model reach 0.7 times the cosine of the correct model.
_MIN_COSINE_DEFAULT, _MIN_COSINE_DRIFTED = 0.8, 0.15


class MoocrepMethod(EmbeddingMethod):
    """Trains the graph and complexity objectives, from text embeddings or random vectors."""

    config_classes = InitializationConfig, MoocrepConfig, ArchitectureConfig
    default_edges = "all"
    _is_directed_by_default = True

    def fit(self, context: TrainingContext) -> TrainingResult:
        import numpy as np

        from encoders.engine.trainer import select_training_device
        from encoders.hardware import select_engine_device
        from encoders.moocrep.direction import append_directed_columns, compute_block_dim
        from encoders.moocrep.training import train_moocrep
        from encoders.ontology.matching import match_by_meaning
        from encoders.projection import project_vectors
        from kg.construction.edges import apply_count_threshold
        from kg.graph import require_course_graph
        from kg.utils.arrays import normalize_rows

        graph = require_course_graph(context.graph, context.graph_name)
        preset, dim, seed = context.initialization.preset, context.initialization.dim, context.seed
        if preset == "pbg":
            raise OptionError("preset", "pbg is for link models. Use it with the method transe.")
        uses_text = context.initialization.text in (None, True)
        is_directed = uses_text and preset != "paper" and self._is_directed_by_default
        architecture = context.override_config(ArchitectureConfig(is_directed, preset == "paper"))
        self._validate_architecture(architecture, uses_text)
        if preset == "paper":
            graph = require_course_graph(apply_count_threshold(graph))
            context = replace(context, graph=graph)

        settings: dict[str, Any]
        defaults = MoocrepConfig(_PAPER_EPOCHS) if preset == "paper" else MoocrepConfig()
        if uses_text:
            initial, settings = context.encode_nodes()
        else:
            initial, settings = context.sample_random_vectors(dim), {"text": False}
            defaults = replace(defaults, learning_rate=_LEARNING_RATE_WITHOUT_TEXT)
        config, network = self._create_network(context, defaults, architecture, initial)
        if network:
            device = select_engine_device(context.device)
        else:
            device = select_training_device(
                context.device, config.build_trainer_config(), len(graph.edges), initial.shape[1]
            )
        checkpoint = context.create_checkpoint(device, config, initial, graph.complexity)
        vectors = train_moocrep(
            graph, initial, config, seed, device, context.progress, network, checkpoint
        )
        matches = None
        if uses_text and preset != "paper":
            matches = match_by_meaning(graph, context.encoder, context.progress)
        if architecture.direction:
            text_vectors = initial if uses_text else vectors
            vectors = append_directed_columns(
                graph, vectors, text_vectors, config, dim, seed, matches
            )
        else:
            rng = np.random.default_rng(seed)
            vectors = normalize_rows(project_vectors(vectors, dim or vectors.shape[1], rng))
        settings |= asdict(config) | asdict(architecture)
        settings["directed_columns"] = 3 * compute_block_dim(dim) * architecture.direction
        settings["implicit_rule"] = asdict(graph.implicit_rule)
        return TrainingResult(vectors, settings, checkpoint=checkpoint, ontology_matches=matches)

    def fold_in(self, context: FoldInContext) -> tuple[Floats, None]:
        from encoders.moocrep.update import fold_in_moocrep

        config = context.restore_config(MoocrepConfig())
        if self._has_network(context.old_table):  # the recorded schedule is the network's
            config = replace(
                config, epochs=MoocrepConfig.epochs, learning_rate=MoocrepConfig.learning_rate
            )
        return fold_in_moocrep(context, config), None

    def get_min_text_cosine(self, table: EmbeddingTable) -> float | None:
        if table.settings.get("end_to_end"):
            return None
        has_drifted = self._has_network(table) or any(
            table.settings.get(name, 0) > getattr(MoocrepConfig, name)
            for name in ("learning_rate", "margin", "epochs", "complexity_weight")
        )
        return _MIN_COSINE_DRIFTED if has_drifted else _MIN_COSINE_DEFAULT

    def _has_network(self, table: EmbeddingTable) -> bool:
        """Return whether a network computed the rows of `table`."""
        return bool(table.settings.get("end_to_end"))

    def _validate_architecture(self, architecture: ArchitectureConfig, uses_text: bool) -> None:
        if architecture.end_to_end and not uses_text:
            raise OptionError(
                "end_to_end", "requires the method moocrep with text. Set it to false (frozen)."
            )

    def _create_network(
        self,
        context: TrainingContext,
        defaults: MoocrepConfig,
        architecture: ArchitectureConfig,
        initial: Floats,
    ) -> tuple[MoocrepConfig, NodeNetwork | None]:
        """Return the final config, and the network that computes the vectors if there is one."""
        if not architecture.end_to_end:
            return context.override_config(defaults), None
        from encoders.moocrep.end_to_end import LEARNING_RATE, TextNetwork
        from kg.graph import CONCEPT, LECTURE

        if context.initialization.preset != "paper":
            defaults = replace(defaults, epochs=_END_TO_END_EPOCHS)
        config = context.override_config(replace(defaults, learning_rate=LEARNING_RATE))
        transformer, documents = context.encoder.transformer, context.graph.get_documents()
        texts = [
            windows
            for node_type in (CONCEPT, LECTURE)
            for windows in transformer.tokenize_windows(
                documents[context.graph.get_node_slice(node_type)],
                context.encoder.get_token_budget(node_type, context.initialization.tokens),
            )
        ]
        return config, TextNetwork(transformer, texts, config.learning_rate)


class GnnMethod(MoocrepMethod):
    """Trains a graph neural network over frozen initial vectors, with MOOCRep's objectives."""

    _is_directed_by_default = False

    def _has_network(self, table: EmbeddingTable) -> bool:
        return True

    def _validate_architecture(self, architecture: ArchitectureConfig, uses_text: bool) -> None:
        super()._validate_architecture(architecture, uses_text=False)  # it has no text model
        if not find_spec("torch_geometric"):
            raise InputError('gnn requires torch-geometric. In a clone, run: pip install ".[gnn]"')

    def _create_network(
        self,
        context: TrainingContext,
        defaults: MoocrepConfig,
        architecture: ArchitectureConfig,
        initial: Floats,
    ) -> tuple[MoocrepConfig, NodeNetwork]:
        from encoders.hardware import select_engine_device
        from encoders.moocrep.edges import select_training_edges
        from encoders.moocrep.gnn import LEARNING_RATE, GraphNetwork
        from encoders.torch_state import fork_seeded_rng
        from kg.graph import require_course_graph

        defaults = replace(defaults, epochs=_GNN_EPOCHS, learning_rate=LEARNING_RATE)
        config = context.override_config(defaults)
        graph = require_course_graph(context.graph)
        device = select_engine_device(context.device)
        with fork_seeded_rng(context.seed):
            edges = select_training_edges(graph, config)
            return config, GraphNetwork(graph, edges, initial, config.learning_rate, device)
