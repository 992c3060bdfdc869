"""Which tables the study trains, and how it scores each."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

DOMAINS = ("geometry", "physics", "precalculus")
PROTOCOLS = ("pairs", "concepts", "disjoint", "other domains")
UNIVERSITY = "university-courses"
SHARES = (0.2, 0.4, 0.6, 0.8)
DEFAULT, END_TO_END = "MOOCRep", "no direction, end to end"
NO_ONTOLOGY = "no ontology"
BASELINES = ("random", "word2vec", "doc2vec", "bert", "pbg")
WITH_LESS_DATA = (DEFAULT, "bert", "random")

TABLES: dict[str, dict[str, Any]] = {
    **{method: {"method": method} for method in BASELINES},
    "pbg": {"method": "pbg", "edges": "all"},
    "bert, BERT-base": {"method": "bert", "encoder": "google-bert/bert-base-uncased"},
    "gnn": {"method": "gnn"},
    DEFAULT: {},
    NO_ONTOLOGY: {},  # trained on a graph that is built without the ontology
    "no explicit edges": {"explicit": False},
    "no implicit edges": {"implicit": False},
    "no graph loss": {"graph_loss": False},
    "no complexity loss": {"complexity_loss": False},
    "no direction": {"direction": False},
    END_TO_END: {"direction": False, "end_to_end": True},
}


class EvaluationSpec(NamedTuple):
    """One evaluation. On ``mars`` the protocol names the next-lecture model."""

    catalogue: str
    table: str
    labels: str
    protocol: Any
    share: float = 1.0
    head: Any = "siamese"


def plan_evaluations() -> Iterator[EvaluationSpec]:
    """Return every evaluation of the study."""
    for table in TABLES:
        jobs = [EvaluationSpec(UNIVERSITY, table, UNIVERSITY, split) for split in PROTOCOLS[:3]]
        if table == END_TO_END:  # on a CPU, only the smallest catalogue is quick
            yield from jobs
            continue
        jobs += [EvaluationSpec("openstax", table, *job) for job in product(DOMAINS, PROTOCOLS)]
        yield from jobs
        if table in (DEFAULT, *BASELINES):
            yield from (job._replace(head="linear") for job in jobs)
        yield EvaluationSpec("mars", table, "views", "recurrent")
        if table in WITH_LESS_DATA:
            yield EvaluationSpec("mars", table, "views", "ranker")
            for share in SHARES:
                yield from (
                    EvaluationSpec("openstax", table, domain, "concepts", share)
                    for domain in DOMAINS
                )
                yield EvaluationSpec("mars", table, "views", "recurrent", share)
    yield from (EvaluationSpec("mars", DEFAULT, "views", "ranker", share) for share in SHARES)
