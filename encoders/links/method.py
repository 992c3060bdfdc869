"""The link prediction methods: ``transe``, ``distmult``, ``complex``, ``rotate`` and ``rote``."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, ClassVar

from encoders.base import EmbeddingMethod, TrainingResult
from encoders.engine.config import Comparator, Operator
from encoders.links.config import LINK_MODELS, LinkConfig, build_default_config, build_pbg_preset
from encoders.links.monitoring_config import MonitoringConfig
from encoders.links.reranking.config import RerankerConfig
from encoders.options import InitializationConfig, OptionError

if TYPE_CHECKING:
    from encoders.context import FoldInContext, TrainingContext
    from encoders.links.reranking.records import RerankerPlan
    from kg.utils.arrays import Floats


class LinkMethod(EmbeddingMethod):
    """Trains the link model of its name, from text embeddings where nodes have text."""

    config_classes: ClassVar[tuple[type, ...]] = (
        InitializationConfig,
        LinkConfig,
        RerankerConfig,
        MonitoringConfig,
    )
    default_edges = "train"
    reports_epochs = True
    inferred_options = "dim", "epochs", "max_epochs", "regularisation"

    def fit(self, context: TrainingContext) -> TrainingResult:
        import numpy as np

        from encoders.engine.trainer import select_training_device
        from encoders.links.monitoring import TrainingMonitor
        from encoders.links.training import train_links
        from encoders.links.tuning import tune_regularization
        from kg.graph import Split
        from kg.utils.arrays import normalize_rows

        context.require_edges()
        graph, seed, progress = context.graph, context.seed, context.progress
        config, initialization = self._resolve_config(context), context.initialization
        has_text = np.array([bool(document) for document in graph.get_documents()])
        uses_text = initialization.text
        if uses_text is None:  # PBG reads no text, so its preset does only if an encoder is given
            uses_text = not initialization.preset or "encoder" in context.options
        text_vectors, settings = None, {"text": False}
        if uses_text and has_text.any():
            text_vectors, settings = context.encode_nodes(config.dim)
            # The mean is common to all texts, so it distinguishes no nodes.
            text_vectors = normalize_rows(text_vectors - text_vectors[has_text].mean(axis=0))
            text_vectors *= has_text[:, None]
        edge_count = len(graph.get_split_edges(Split.TRAIN))
        device = select_training_device(
            context.device, config.build_trainer_config(), edge_count, config.dim
        )
        weights = graph.weights if config.weight_exponent else None  # not in the fingerprint
        checkpoint = context.create_checkpoint(device, config, text_vectors, weights)
        monitor = TrainingMonitor(
            context.override_config(MonitoringConfig()),
            context.callback,
            progress,
            checkpoint.metadata.setdefault("history", []),
            has_fine_tuning=bool(context.fine_tuning),
        )
        if "regularisation" not in context.options:
            config = tune_regularization(graph, config, seed, device, progress, checkpoint, monitor)
        reranking = self._plan_reranking(context, config)
        fine_tuning = context.fine_tuning and replace(context.fine_tuning, reranking=reranking)
        model = train_links(
            graph, config, text_vectors, seed, device, progress, checkpoint, fine_tuning, monitor
        )
        ranks, reranker = model.held_out_ranks, None
        if reranking:
            arrays = (
                ranks
                if fine_tuning
                else reranking.fit_arrays(model.nodes, model.relations, model.biases)
            )
            ranks, reranker, reranker_settings = reranking.split_arrays(arrays)
            settings |= reranker_settings
        statistics = {
            "epochs": model.epochs,
            "valid_mrr": model.valid_mrr,
            "training_seconds": round(model.seconds, 3),
        }
        return TrainingResult(
            model.nodes,
            settings | asdict(config) | statistics,
            model.relations,
            model.biases if config.build_trainer_config().bias_rate else None,
            checkpoint,
            ranks,
            reranker=reranker,
            history=monitor.get_history(),
        )

    def fold_in(self, context: FoldInContext) -> tuple[Floats, Floats]:
        from encoders.links.training import fold_in_links

        # A node whose edges changed, but not its text, continues from its old row.
        context.initialize_rows(context.vectors, context.new_text_nodes)
        return fold_in_links(context, context.restore_config(build_pbg_preset("transe")))

    def get_scorer(self) -> tuple[Operator, Comparator]:
        return LINK_MODELS[self.name]

    def _plan_reranking(self, context: TrainingContext, config: LinkConfig) -> RerankerPlan | None:
        """Return None if no reranker is fitted. PBG's recipe has one only on request."""
        options = context.override_config(RerankerConfig(not context.initialization.preset))
        if not options.rerank or config.epochs == 0:
            return None
        from encoders.links.reranking.records import RerankerPlan

        return RerankerPlan(
            context.graph, self.get_scorer(), options, context.seed, context.progress
        )

    def _resolve_config(self, context: TrainingContext) -> LinkConfig:
        """Apply the given options to the preset, or to the defaults for the graph's size."""
        from encoders.links.edge_weights import has_usable_weights  # imports numpy
        from kg.graph import Split

        graph, preset = context.graph, context.initialization.preset
        if preset == "pbg":
            defaults = build_pbg_preset(self.name)
        elif preset:
            raise OptionError("preset", f"is {preset}, but {self.name} supports only pbg.")
        else:
            dim, negatives = context.options.get("dim"), context.options.get("negatives")
            defaults = build_default_config(
                self.name, len(graph.ids), len(graph.edges), dim, negatives
            )
        config = context.override_config(defaults)
        if "validate_every" in context.options and Split.VALID not in graph.splits:
            raise OptionError("validate_every", "needs held-out validation edges, but got none.")
        if "max_epochs" in context.options and config.epochs is not None:
            config = replace(config, epochs=min(config.epochs, config.max_epochs))
        if config.dim % 2 and self.get_scorer()[0].is_complex:
            raise OptionError("dim", f"is {config.dim}, but {self.name} requires an even number.")
        if config.relation_weight and self.get_scorer()[1] != Comparator.DOT:
            raise OptionError(
                "relation_weight",
                f"is {config.relation_weight}, but only complex and distmult predict relations.",
            )
        if config.weight_exponent and not has_usable_weights(graph):
            return replace(config, weight_exponent=0.0)
        return config
