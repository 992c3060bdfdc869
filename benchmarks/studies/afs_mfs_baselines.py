"""The baselines of the AFs+MFs study. Each scores a fold's test pairs and gives a threshold."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.datasets import load_svmlight_file
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import LinearSVC

from encoders.metrics import find_best_threshold
from encoders.prerequisites.manual_features import ManualFeatures
from kg.construction.tagging import ConceptMatcher
from kg.construction.wiki_links import build_article_link_matrix
from kg.graph import CONCEPT, Graph
from kg.pair_splits import Fold
from kg.readers.tabular.labels import resolve_node_indices
from kg.utils.arrays import Floats, Ints

PairValues = Callable[[Ints], Floats]
LIANGS_REFD = 10  # a column of Liang's features
CLASSIFIERS: dict[str, Callable[[int], BaseEstimator]] = {
    "naive Bayes": lambda seed: GaussianNB(),
    "logistic regression": lambda seed: LogisticRegression(max_iter=1000),
    "SVM": lambda seed: LinearSVC(random_state=seed),
    "random forest": lambda seed: RandomForestClassifier(200, random_state=seed),
}


def compute_refd(graph: Graph, tf_idf: bool) -> PairValues:
    """Compute RefD: the fraction of B's links that link to A, minus the converse.

    A list names each link once, so a link's frequency is how often the text names its title.
    """
    links, titles = build_article_link_matrix(graph)
    concepts = graph.count_nodes(CONCEPT)
    weights = links[:concepts]
    if tf_idf:
        named = ConceptMatcher([[title] for title in titles]).count_mentions(
            graph.texts[graph.get_node_slice(CONCEPT)]
        )
        rarity = np.log(concepts / np.maximum(weights.sum(axis=0), 1))
        weights = sparse.csr_array(weights.multiply(named).maximum(weights).multiply(rarity))
    refers = (normalize(weights, "l1") @ links[:, :concepts]).toarray()
    return lambda pairs: refers[pairs[:, 1], pairs[:, 0]] - refers[pairs[:, 0], pairs[:, 1]]


def read_liang_features(graph: Graph, labels: Path, features: Path) -> PairValues:
    """Read the published features, which have a row for each row of the label file."""
    sheet, ids = pl.read_csv(labels, infer_schema=False), graph.ids[graph.get_node_slice(CONCEPT)]
    ends = (resolve_node_indices(sheet[end], ids) for end in ("prerequisite", "concept"))
    values, _ = load_svmlight_file(features, zero_based=True)
    rows = dict(zip(zip(*ends, strict=True), values.toarray(), strict=True))
    return lambda pairs: np.array([rows[first, second] for first, second in pairs[:, :2].tolist()])


def create_threshold_scorer(score: PairValues, fold: Fold, seed: int) -> tuple[Floats, float]:
    """Return a scorer whose threshold maximizes the training F1."""
    return score(fold.test), find_best_threshold(fold.train[:, 2], score(fold.train))


def create_classifier_scorer(
    name: str, features: PairValues, fold: Fold, seed: int
) -> tuple[Floats, float]:
    """Return a scorer that fits one of `CLASSIFIERS` on standardized features."""
    model = make_pipeline(StandardScaler(), CLASSIFIERS[name](seed))
    model.fit(features(fold.train), fold.train[:, 2])
    if hasattr(model, "predict_proba"):
        return model.predict_proba(features(fold.test))[:, 1], 0.5
    return model.decision_function(features(fold.test)), 0.0


def create_neural_scorer(features: ManualFeatures, fold: Fold, seed: int) -> tuple[Floats, float]:
    """Return a scorer with one hidden layer over the manual features."""
    known, new = features.compute_scaled_features(fold.train, fold.test)
    network = MLPClassifier((32,), learning_rate_init=0.01, max_iter=100, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(known, fold.train[:, 2])
    return network.predict_proba(new)[:, 1], 0.5
