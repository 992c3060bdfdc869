"""A two-hidden-layer MLP that adds a residual to each candidate's logit.

It uses numpy, because importing torch takes longer than training on a small catalogue.
"""

import numpy as np

from kg.utils.arrays import Floats, Ints

_HIDDEN_DIM, _BATCH_SIZE, _EPOCHS = 48, 128, 12
_LEARNING_RATE, _WEIGHT_DECAY, _WARMUP_FRACTION = 0.01, 0.1, 0.3
_TOP_NEGATIVES, _NEGATIVE_STRIDE = 12, 4  # the top candidates, and every fourth of the rest


def compute_logit_residuals(features: Floats, weights: Floats) -> Floats:
    """Compute the residuals from `features` of shape (query, candidate, feature)."""
    return _run_forward_pass(features, weights)[0]


def compute_softmax(logits: Floats) -> Floats:
    """Convert each row of `logits` to probabilities."""
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def compute_gradient(logits: Floats, features: Floats, weights: Floats) -> Floats:
    """Compute the gradient of the mean cross-entropy, where candidate 0 is each row's target."""
    residuals, inputs = _run_forward_pass(features, weights)
    errors = compute_softmax(logits + residuals)
    errors[:, 0] -= 1
    errors = errors.reshape(-1, 1) / len(logits)
    *layers, output_layer = _split_layers(weights, features.shape[2])
    parts, errors = [errors.T @ inputs[2]], errors * output_layer
    for depth in (1, 0):
        errors *= inputs[depth + 1] > 0
        parts += [inputs[depth].T @ errors, np.ones(len(errors), errors.dtype) @ errors]
        if depth:
            errors = errors @ layers[depth][1:].T
    return np.concatenate([part.ravel() for part in parts[::-1]])


def train_reranker(
    logits: Floats,
    features: Floats,
    targets: Ints,
    rng: np.random.Generator,
    epochs: int = _EPOCHS,
    batch_size: int = _BATCH_SIZE,
) -> Floats:
    """Train with AdamW on a one-cycle schedule, and return the flat float32 weights."""
    sizes = features.shape[2], _HIDDEN_DIM
    hidden = [rng.standard_normal(_HIDDEN_DIM * (size + 1)) / (3 * size) ** 0.5 for size in sizes]
    weights = np.concatenate([*hidden, np.zeros(_HIDDEN_DIM)], dtype=np.float32)  # zero residuals
    first_moment, second_moment = np.zeros((2, len(weights)), np.float32)
    batch_starts = np.arange(batch_size, len(targets), batch_size)
    batches = [
        batch
        for _ in range(epochs)
        for batch in np.split(rng.permutation(len(logits)), batch_starts)
    ]
    phases = np.interp(np.linspace(0, 1, len(batches)), [0, _WARMUP_FRACTION, 1], [0.4, np.pi, 0])
    for step, schedule in enumerate(((1 - np.cos(phases)) / 2).tolist(), 1):
        batch = batches[step - 1]
        sampled, log_weights = _sample_negatives(targets[batch], logits.shape[1], rng)
        rows = batch[:, None] * logits.shape[1] + sampled
        batch_features = features.reshape(logits.size, -1).take(rows, axis=0)
        gradient = compute_gradient(logits.take(rows) + log_weights, batch_features, weights)
        learning_rate, momentum = _LEARNING_RATE * schedule, 0.95 - 0.1 * schedule
        first_moment += (1 - momentum) * (gradient - first_moment)
        first_moment[np.abs(first_moment) < 1e-20] = 0  # avoids slow subnormals
        second_moment += 0.001 * (gradient**2 - second_moment)
        scale = (np.sqrt(second_moment / (1 - 0.999**step)) + 1e-8) * (1 - momentum**step)
        weights -= learning_rate * (first_moment / scale + _WEIGHT_DECAY * weights)
    return weights


def _sample_negatives(
    targets: Ints, candidate_count: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Return each target followed by sampled negatives, and their log importance weights."""
    indices, offset = np.arange(candidate_count), _TOP_NEGATIVES + rng.integers(_NEGATIVE_STRIDE)
    negatives = np.concatenate([indices[:_TOP_NEGATIVES], indices[offset::_NEGATIVE_STRIDE]])
    log_weights = np.log(
        np.where(negatives < _TOP_NEGATIVES, 1, _NEGATIVE_STRIDE), dtype=np.float32
    )
    log_weights = np.where(negatives == targets[:, None], -np.inf, log_weights)
    sampled = np.column_stack([targets, np.tile(negatives, (len(targets), 1))])
    return sampled, np.hstack([np.zeros_like(log_weights[:, :1]), log_weights])


def _split_layers(weights: Floats, input_dim: int) -> list[Floats]:
    """Split `weights` into two hidden layers, whose first row is the bias, and the output row."""
    return np.split(weights.reshape(-1, _HIDDEN_DIM), [input_dim + 1, -1])


def _run_forward_pass(features: Floats, weights: Floats) -> tuple[Floats, list[Floats]]:
    """Return the residuals and the input of each layer."""
    *layers, output_layer = _split_layers(weights, features.shape[2])
    inputs = [features.reshape(-1, features.shape[2])]
    for layer in layers:
        activations = inputs[-1] @ layer[1:]
        activations += layer[0]
        inputs.append(np.maximum(activations, 0, out=activations))
    return (inputs[-1] @ output_layer[0]).reshape(features.shape[:2]), inputs
