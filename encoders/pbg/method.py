"""The method ``pbg``."""

from __future__ import annotations

from typing import TYPE_CHECKING

from encoders.base import TrainingResult
from encoders.engine.config import Comparator, Operator
from encoders.links.config import LINK_MODELS
from encoders.links.method import LinkMethod
from encoders.pbg.config import PbgConfig

if TYPE_CHECKING:
    from encoders.context import TrainingContext


class PbgMethod(LinkMethod):
    """TransE, trained by the torchbiggraph package. Fold-in uses the built-in engine."""

    config_classes = (PbgConfig,)
    is_distributed = False
    reports_epochs = False

    def fit(self, context: TrainingContext) -> TrainingResult:
        from encoders.pbg.training import train_pbg

        return train_pbg(context, context.override_config(PbgConfig()))

    def get_scorer(self) -> tuple[Operator, Comparator]:
        return LINK_MODELS["transe"]
