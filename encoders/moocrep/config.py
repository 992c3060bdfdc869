"""MOOCRep's hyperparameters."""

from dataclasses import dataclass
from math import inf
from typing import Annotated

from encoders.engine.config import Comparator, Loss, Operator, TrainerConfig, split_negative_budget
from encoders.options import Epochs, Hyperparameter, LearningRate, Margin, Negatives


@dataclass(frozen=True)
class MoocrepConfig:
    """The hyperparameters of MOOCRep's objectives."""

    epochs: Epochs = 10
    negatives: Negatives = 100
    learning_rate: LearningRate = 0.001
    margin: Margin = 0.1
    complexity_weight: Annotated[
        float, Hyperparameter("Weight of the complexity loss.", (0, inf))
    ] = 1.0
    explicit: Annotated[
        bool, Hyperparameter("Train on explicit (lecture-concept and course-concept) edges.")
    ] = True
    implicit: Annotated[bool, Hyperparameter("Train on implicit edges.")] = True
    graph_loss: Annotated[bool, Hyperparameter("Train with the graph loss.")] = True
    complexity_loss: Annotated[bool, Hyperparameter("Train with the complexity loss.")] = True

    def build_trainer_config(self) -> TrainerConfig:
        """Return the engine's config for the cosine triplet loss."""
        return TrainerConfig(
            Operator.IDENTITY,
            Comparator.COSINE,
            Loss.RANKING,
            float(self.learning_rate),
            *split_negative_budget(self.negatives, 0.5),
            margin=float(self.margin),
        )


@dataclass(frozen=True)
class ArchitectureConfig:
    """MOOCRep's optional components. Their defaults depend on the preset."""

    direction: Annotated[
        bool, Hyperparameter("Append columns that encode the prerequisite direction.")
    ]
    end_to_end: Annotated[
        bool, Hyperparameter("Fine-tune the text model, or freeze it.", negative_name="frozen")
    ]
