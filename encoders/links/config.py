"""The link models, their hyperparameters, and defaults for a graph's size."""

from dataclasses import dataclass, replace
from math import inf
from typing import Annotated, Literal

from encoders.engine.config import Comparator, Loss, Operator, TrainerConfig, split_negative_budget
from encoders.links.monitoring_config import MaxEpochs
from encoders.options import Dim, Epochs, Hyperparameter, LearningRate, Margin, Negatives

LINK_MODELS = {
    "transe": (Operator.TRANSLATE, Comparator.DISTANCE),
    "distmult": (Operator.SCALE, Comparator.DOT),
    "complex": (Operator.MULTIPLY_COMPLEX, Comparator.DOT),
    "rotate": (Operator.ROTATE, Comparator.DISTANCE),
    "rote": (Operator.ROTATE_TRANSLATE, Comparator.DISTANCE),
}
_MIN_DENSE_EDGES_PER_NODE = 5
_GRADIENT_SAMPLES = 16
_MAX_MULTIPLY_ADDS = 6e13  # the training budget; at least ten epochs are always allowed
_MAX_AVERAGED_PARAMETERS = 2**26  # averaging stores a second copy of the vectors


@dataclass(frozen=True)
class LinkConfig:
    """The hyperparameters of a link model. `build_default_config` sets them for a graph."""

    model: str
    dim: Dim
    negatives: Negatives
    learning_rate: LearningRate
    max_epochs: MaxEpochs
    epochs: Epochs | None = None  # None stops early on the validation MRR
    in_batch: Annotated[
        float, Hyperparameter("Fraction of the negatives that come from the batch.", (0, 1))
    ] = 0.5
    regularisation: Annotated[float, Hyperparameter("Weight of the N3 penalty.", (0, inf))] = 0.0
    loss: Annotated[
        Literal["softmax", "ranking"], Hyperparameter("Loss function of a link model.")
    ] = "softmax"
    margin: Margin = 1.0
    relation_weight: Annotated[
        float, Hyperparameter("Weight of the relation prediction loss.", (0, inf))
    ] = 0.0
    weight_exponent: Annotated[
        float,
        Hyperparameter("Sample edges by their weights to this power; 0 ignores weights.", (0, 4)),
    ] = 0.0
    damping: float = 0.0
    text_scale: float = 1.0  # the norm of an initial text vector
    anchor_negative: bool = True
    averaging: float = 0.0  # the per-epoch decay of the parameters' moving average

    def build_trainer_config(self) -> TrainerConfig:
        """Return the engine's config for this model."""
        is_softmax = self.loss == "softmax"
        return TrainerConfig(
            *LINK_MODELS[self.model],
            Loss.SOFTMAX if is_softmax else Loss.RANKING,
            float(self.learning_rate),
            *split_negative_budget(self.negatives, self.in_batch),
            margin=float(self.margin),
            bias_rate=0.3 if self.model == "rote" else 0.0,
            damping=float(self.damping),
            cubic_penalty=float(self.regularisation),
            # In a softmax, a query's other true targets keep its scores bounded.
            exclude_true=not is_softmax,
            anchor_negative=self.anchor_negative,
            correct_sampling=is_softmax,
            quantize_scores=is_softmax,
            gradient_samples=_GRADIENT_SAMPLES if is_softmax else 0,
            relation_weight=float(self.relation_weight),
        )


def build_pbg_preset(model: str) -> LinkConfig:
    """Return PyTorch-BigGraph's hyperparameters, with the sampling correction added."""
    return LinkConfig(model, 128, 100, 0.1, 10, epochs=10, anchor_negative=False)


def select_default_model(node_count: int, edge_count: int) -> str:
    """Select a distance model for a sparse graph, and a bilinear model for a dense one."""
    return "rote" if edge_count < _MIN_DENSE_EDGES_PER_NODE * node_count else "complex"


def build_default_config(
    model: str, node_count: int, edge_count: int, dim: int | None, negatives: int | None
) -> LinkConfig:
    """Derive hyperparameters from the graph's size, and from `dim` and `negatives` if given."""
    is_small = node_count <= 100_000 and edge_count <= 1_000_000
    is_medium = node_count <= 300_000 and edge_count <= 3_000_000
    is_bilinear = LINK_MODELS[model][1] == Comparator.DOT
    if not dim and is_small and model != "transe":
        dim = 1024 if is_bilinear and edge_count >= 200_000 else 512
    dim = dim or (256 if is_medium else 128)
    negatives = negatives or (256 if is_medium and is_bilinear else 128)
    epoch_budget = _MAX_MULTIPLY_ADDS / (6 * edge_count * max(negatives, 100) * max(dim, 128))
    config = LinkConfig(
        model,
        dim,
        negatives,
        learning_rate=0.6,
        max_epochs=int(min(max(epoch_budget, 10), 400)),
        regularisation=0.04,
        averaging=0.9 if node_count * dim <= _MAX_AVERAGED_PARAMETERS else 0.0,
        text_scale=2.0,
        weight_exponent=1.0,
    )
    if is_bilinear:
        return config
    # At a fixed norm, the entries of a vector scale with dim ** -0.5.
    return replace(
        config,
        learning_rate=0.7 * (128 / dim) ** 0.5,
        regularisation=0.002 * (dim / 128) ** 0.5,
        damping=30.0 if model != "transe" else 1.0,
        text_scale=30.0 if model != "transe" else 10.0,
    )
