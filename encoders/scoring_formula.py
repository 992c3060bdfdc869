"""How a table scores a triple, as JSON values for other tools."""

from typing import Any

from encoders.engine.config import Comparator, Operator
from encoders.registry import load_table_method
from kg.table import EmbeddingTable

_QUERY_BY_OPERATOR = {
    Operator.IDENTITY: "anchor",
    Operator.TRANSLATE: "anchor + relation",
    Operator.SCALE: "anchor * relation",
    Operator.MULTIPLY_COMPLEX: "to_real(to_complex(anchor) * to_complex(relation))",
    Operator.ROTATE: "to_real(to_complex(anchor) * to_unit(to_complex(relation)))",
    Operator.ROTATE_TRANSLATE: (
        "to_real(to_complex(anchor) * to_unit(to_complex(relation[:dim]))) + relation[dim:]"
    ),
}
_METRIC_AND_SCORE_BY_COMPARATOR = {
    Comparator.DOT: ("inner_product", "dot(query, candidate)"),
    Comparator.COSINE: ("cosine", "dot(query, candidate) / (norm(query) * norm(candidate))"),
    Comparator.DISTANCE: ("euclidean", "-norm(query - candidate)"),
}
_DEFINITIONS = {
    "anchor": "the vector of the head to predict tails, or of the tail to predict heads",
    "relation": "the forward vector to predict tails, or the inverse vector to predict heads",
    "bias": "the candidate's bias",
    "norm": "the Euclidean norm",
    "to_complex": "the first half of a vector + 1j * its second half",
    "to_real": "the real parts of a vector, followed by its imaginary parts",
    "to_unit": "each complex entry divided by its modulus",
}


def describe_scoring(table: EmbeddingTable) -> dict[str, Any]:
    """Return the formulas of the query and the score, and the metric for a vector index."""
    operator, comparator = load_table_method(table).get_scorer()
    metric, score = _METRIC_AND_SCORE_BY_COMPARATOR[comparator]
    query, score = _QUERY_BY_OPERATOR[operator], score + " + bias" * (table.biases is not None)
    return {
        "method": table.method,
        "dim": table.vectors.shape[1],
        "query": query,
        "score": score,
        "metric": metric,
        "similarity_metric": "cosine",
        "definitions": {name: text for name, text in _DEFINITIONS.items() if name in query + score},
    }
