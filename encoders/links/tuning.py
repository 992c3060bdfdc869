"""Search for the regularization weight, which a graph's size does not predict."""

from dataclasses import replace
from math import nan

from encoders.checkpoint import Checkpoint
from encoders.engine.config import Comparator
from encoders.links.config import LINK_MODELS, LinkConfig
from encoders.links.monitoring import TrainingMonitor
from encoders.links.training import can_validate, train_links
from kg.graph import Graph
from kg.utils.progress import Progress

_PROXY_DIM, _PROXY_NEGATIVES, _PROXY_EPOCHS = 128, 100, 40
_MAX_EDGES = 1_000_000
_BASE, _MAX_EXPONENT = 2.0, 4


def tune_regularization(
    graph: Graph,
    config: LinkConfig,
    seed: int,
    device: str,
    progress: Progress,
    checkpoint: Checkpoint,
    monitor: TrainingMonitor,
) -> LinkConfig:
    """Halve or double the weight while a small model's validation MRR rises."""
    if config.epochs is not None or len(graph.edges) > _MAX_EDGES or not can_validate(graph):
        return config
    dim = min(config.dim, _PROXY_DIM)
    dim_scale = (
        (dim / config.dim) ** 0.5 if LINK_MODELS[config.model][1] == Comparator.DISTANCE else 1
    )
    proxy_config = replace(
        config,
        dim=dim,
        negatives=min(config.negatives, _PROXY_NEGATIVES),
        max_epochs=min(_PROXY_EPOCHS, config.max_epochs),
        averaging=0.8,
    )
    mrr_by_exponent: dict[str, float] = checkpoint.metadata.setdefault("tuning_mrrs", {})
    tuning_monitor = monitor.create_tuning_monitor()

    def compute_mrr(exponent: int) -> float:
        if str(exponent) not in mrr_by_exponent:
            progress("Tuning the regularisation", len(mrr_by_exponent), _MAX_EXPONENT + 2)
            trial_config = replace(
                proxy_config, regularisation=config.regularisation * dim_scale * _BASE**exponent
            )
            if tuning_monitor.has_timed_out:
                return nan
            model = train_links(
                graph,
                trial_config,
                None,
                seed,
                device,
                checkpoint=checkpoint,
                monitor=tuning_monitor,
            )
            if tuning_monitor.has_timed_out:  # a truncated trial wins and loses no comparison
                return nan
            mrr_by_exponent[str(exponent)] = model.valid_mrr or 0.0
        return mrr_by_exponent[str(exponent)]

    best = 0
    for step in (-1, 1):
        while abs(best + step) <= _MAX_EXPONENT and compute_mrr(best + step) > compute_mrr(best):
            best += step
    progress("Tuning the regularisation", 1, 1)
    return replace(config, regularisation=config.regularisation * _BASE**best)
