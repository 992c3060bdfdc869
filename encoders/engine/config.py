"""The engine's configuration: operator x comparator x loss x negative sampling.

Each edge is trained in both directions. The relation's operator transforms one endpoint, the
anchor, into a query. The comparator scores the query against the other endpoint, the target, and
against negatives.
"""

from enum import IntEnum
from typing import NamedTuple

HEAD, TAIL = 0, 1  # the side of an edge that is being predicted

# The columns of a row's state: its Adagrad accumulator, its bias, and the bias's accumulator.
ACCUMULATOR, BIAS, BIAS_ACCUMULATOR = 0, 1, 2
BIAS_INITIAL_ACCUMULATOR = 0.1
_MAX_CHUNK_SIZE = 512


class Operator(IntEnum):
    """The function that maps an anchor vector and a relation vector to a query."""

    IDENTITY = 0
    TRANSLATE = 1
    SCALE = 2
    MULTIPLY_COMPLEX = 3  # a vector is its real half, then its imaginary half
    ROTATE = 4  # the complex product with the relation's entries scaled to modulus 1
    ROTATE_TRANSLATE = 5  # a relation has 2 * dim entries: rotation, then translation

    @property
    def has_parameters(self) -> bool:
        """Whether relations have trainable vectors."""
        return self != Operator.IDENTITY

    @property
    def is_complex(self) -> bool:
        """Whether vectors hold complex numbers, which requires an even dimension."""
        return self == Operator.MULTIPLY_COMPLEX or self.is_rotation

    @property
    def is_rotation(self) -> bool:
        """Whether a relation's complex entries are normalized to modulus 1."""
        return self == Operator.ROTATE or self == Operator.ROTATE_TRANSLATE

    @property
    def has_translation(self) -> bool:
        """Whether the last `dim` entries of a relation vector are added to the query."""
        return self == Operator.TRANSLATE or self == Operator.ROTATE_TRANSLATE

    @property
    def regularizes_relations(self) -> bool:
        """Whether the N3 penalty applies to relation vectors, as well as to node vectors."""
        return self.has_parameters and not self.is_rotation

    def get_relation_dim(self, dim: int) -> int:
        """Return the length of a relation vector for node vectors of length `dim`."""
        return 2 * dim if self.is_rotation and self.has_translation else dim


class Comparator(IntEnum):
    """The function that scores a query against a candidate."""

    DOT = 0
    COSINE = 1
    DISTANCE = 2  # the negative Euclidean distance


class Loss(IntEnum):
    """The objective over the scores of the target and the negatives."""

    RANKING = 0  # the sum of max(0, margin - target + negative)
    SOFTMAX = 1


class TrainerConfig(NamedTuple):
    """The engine's hyperparameters. Compiled kernels receive it as a tuple."""

    operator: Operator
    comparator: Comparator
    loss: Loss
    learning_rate: float
    in_batch: int  # negatives that are the same-side endpoints of the chunk's other edges
    uniform: int  # negatives sampled uniformly from the candidate pool
    chunk: int = 64  # edges that share their negatives
    margin: float = 0.0
    bias_rate: float = 0.0  # above 0, each node has a bias that is added to its scores
    damping: float = 0.0  # the initial Adagrad accumulator of each node, times the dimension
    cubic_penalty: float = 0.0  # N3 regularization of each query's anchor, relation and target
    exclude_true: bool = True  # a known target of the query is never a negative
    anchor_negative: bool = False  # the anchor is one more negative for its own query
    correct_sampling: bool = False  # apply the log-Q correction of sampled softmax
    relation_weight: float = 0.0  # of the relation prediction loss; for bilinear scores only
    relation_negatives: int = 128  # candidate relations per chunk and side, at most
    # Approximations in the CPU kernel, for the softmax loss. The torch step ignores them.
    quantize_scores: bool = False  # score the shared negatives in int16, where that is faster
    gradient_samples: int = 0  # backpropagate to at most this many negatives per query; 0 is all


def split_negative_budget(negative_count: int, in_batch_fraction: float) -> tuple[int, int, int]:
    """Return the in-batch negative count, the uniform negative count and the chunk size."""
    in_batch_count = min(int(negative_count * in_batch_fraction), _MAX_CHUNK_SIZE)
    # With more negatives, a larger chunk amortizes the cost of fetching them.
    chunk_size = max(in_batch_count, min(negative_count // 2, _MAX_CHUNK_SIZE // 2), 1)
    return in_batch_count, negative_count - in_batch_count, -(-chunk_size // 64) * 64
