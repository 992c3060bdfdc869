"""The hyperparameters of PyTorch-BigGraph."""

from dataclasses import dataclass
from typing import Annotated, Any

from encoders.options import Dim, Epochs, Hyperparameter, LearningRate, Negatives, UseText


@dataclass(frozen=True)
class PbgConfig:
    """The best known hyperparameters for TransE in PBG: a softmax over L2 distances."""

    text: UseText = False  # accepted for parity with the link models; PBG reads no text
    dim: Dim = 128
    epochs: Epochs = 10
    negatives: Negatives = 100
    learning_rate: LearningRate = 0.1
    partitions: Annotated[
        int, Hyperparameter("For pbg: number of partitions, of which two are in memory.", (1, 256))
    ] = 1

    def build_settings(self) -> dict[str, Any]:
        """Return the hyperparameters under the keys of PBG's own configuration."""
        return {
            "dimension": self.dim,
            "comparator": "l2",
            "loss_fn": "softmax",
            "lr": self.learning_rate,
            "num_epochs": self.epochs,
            "num_batch_negs": self.negatives // 2,
            "num_uniform_negs": self.negatives - self.negatives // 2,
            "batch_size": 1000,
            "global_emb": False,
            "eval_fraction": 0.0,
            "hogwild_delay": 0.0,
        }
