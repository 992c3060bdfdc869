"""The options that limit and observe the training of a link model."""

from dataclasses import dataclass
from typing import Annotated

from encoders.options import Hyperparameter

MaxEpochs = Annotated[
    int, Hyperparameter("Maximum epochs of a link model, with early stopping.", (1, 10**6))
]
MaxSeconds = Annotated[
    float, Hyperparameter("Time limit for tuning, training and fine-tuning.", (0, 10**8))
]
ValidationInterval = Annotated[
    int, Hyperparameter("Epochs between validations. With --epochs, default: none.", (1, 10**6))
]


@dataclass(frozen=True)
class MonitoringConfig:
    """The time limit and the validation interval of a run."""

    max_seconds: MaxSeconds | None = None
    validate_every: ValidationInterval | None = None
