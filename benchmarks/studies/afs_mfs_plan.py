"""The cells of the AFs+MFs study, and the published figures that stand beside them."""

from typing import Any, NamedTuple

from encoders.prerequisites.manual_features import GROUPS
from kg.pair_splits import PairSplit

ENGLISH, CHINESE = "al-cpl", "al-cpl-zh"
LANGUAGES = {"English": ENGLISH, "Chinese": CHINESE}
DOMAINS = ("data-mining", "geometry", "physics", "precalculus")
WORDS = (100, 200, 300, 400, 500)

# Settings of AfsMfs.
VARIANTS: dict[str, dict[str, Any]] = {
    "AFs+MFs": {},
    "AFs": {"groups": ()},
    "MFs": {"automatic": False},
    **{
        f"MFs without {left_out}": {
            "automatic": False,
            "groups": [group for group in GROUPS if group != left_out],
        }
        for left_out in GROUPS
    },
}


class StudyCell(NamedTuple):
    """One model, cross-validated on one domain."""

    data: str
    domain: str
    model: str
    split: PairSplit = "pairs"
    k: int = 400
    share: float = 1.0  # of the training pairs
    expanded: bool = False


class StudyRow(NamedTuple):
    """A row of a table: a cell for each domain, and the published F1 of each, if known."""

    label: str
    cells: list[StudyCell]
    published: tuple[float, ...] = ()


def plan_tables() -> dict[str, list[StudyRow]]:
    """Return the cells that the data allows. No set has categories, and Chinese no links."""

    def row(data: str, model: str, label: str = "", *published: float, **protocol: Any) -> StudyRow:
        cells = [StudyCell(data, domain, model, **protocol) for domain in DOMAINS]
        return StudyRow(label or model, cells, published)

    def own_models(data: str) -> list[StudyRow]:
        return [row(data, model) for model in ("neural baseline", "MFs", "AFs")]

    return {
        "English, 5-fold pairs": [
            row(ENGLISH, "always yes"),
            row(ENGLISH, "RefD, equal"),
            row(ENGLISH, "RefD, TF-IDF", "", 0.614, 0.504, 0.494, 0.721),
            row(ENGLISH, "RefD, Liang's column"),
            *(row(ENGLISH, model) for model in ("naive Bayes", "logistic regression", "SVM")),
            row(ENGLISH, "random forest", "", 0.767, 0.895, 0.699, 0.886),
            *own_models(ENGLISH),
            row(ENGLISH, "AFs+MFs", "", 0.803, 0.932, 0.758, 0.916),
        ],
        "Chinese, 5-fold pairs": [
            row(CHINESE, "always yes"),
            *own_models(CHINESE),
            row(CHINESE, "AFs+MFs"),
        ],
        "English, held-out concepts": [
            row(ENGLISH, model, split="concepts")
            for model in ("always yes", "random forest", "MFs", "AFs+MFs")
        ],
        "English, a feature group left out": [
            row(ENGLISH, model) for model in ("MFs without text", "MFs without links")
        ],
        # With all training pairs there is nothing to add: both sets are closed already.
        "AFs+MFs on a quarter of the training pairs": [
            row(data, "AFs+MFs", f"{language}, {labels}", share=0.25, expanded=labels == "expanded")
            for language, data in LANGUAGES.items()
            for labels in ("as given", "expanded")
        ],
        **{
            f"{language}, AFs by words read": [row(data, "AFs", f"k = {k}", k=k) for k in WORDS]
            for language, data in LANGUAGES.items()
        },
    }
