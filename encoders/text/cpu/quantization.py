"""Dynamic int8 quantization of BERT's linear layers, with outlier handling.

A layer's activations share one 8-bit scale, and in BERT a few channels are outliers. The
feed-forward neurons with the largest activations therefore stay in float32. Other outlier channels
are scaled down and their weights up, as in SmoothQuant.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from encoders.text.cpu.network import OnnxBert
from encoders.text.cpu.weights import BertWeights, DenseWeights, LayerWeights, QuantizedDenseWeights
from kg.utils.arrays import Floats

# Without VNNI, x86 sums pairs of products in int16: 2 * 255 * 64 is the maximum that fits.
MAX_WEIGHT_MAGNITUDE = 64
_OUTLIER_NEURON_COUNT = 16
_EPSILON = 1e-12


def quantize_bert(
    bert: BertWeights, float_network: OnnxBert, windows: Sequence[Sequence[int]]
) -> BertWeights:
    """Return `bert` in int8, calibrated on the activations of `float_network` for `windows`."""
    maxima = [
        [np.abs(inputs).max(axis=0) for inputs in float_network.compute_activations(window)]
        for window in windows
    ]
    layer_maxima = (
        np.stack(window_maxima).max(axis=0) for window_maxima in zip(*maxima, strict=True)
    )
    return replace(
        bert, layers=tuple(_quantize_layer(layer, layer_maxima) for layer in bert.layers)
    )


def _quantize_layer(layer: LayerWeights, maxima: Iterator[Floats]) -> LayerWeights:
    [(up_projection, down_projection)] = layer.feed_forward
    assert isinstance(layer.query_key_value, DenseWeights) and isinstance(
        layer.attention_output, DenseWeights
    )
    assert isinstance(up_projection, DenseWeights) and isinstance(down_projection, DenseWeights)
    query_key_value = _quantize_dense(layer.query_key_value, next(maxima))
    attention_output = _quantize_dense(layer.attention_output, next(maxima))
    state_maxima, neuron_maxima = next(maxima), next(maxima)
    outliers, inliers = map(np.sort, np.split(np.argsort(-neuron_maxima), [_OUTLIER_NEURON_COUNT]))
    float_group = (
        DenseWeights(up_projection.weight[:, outliers], up_projection.bias[outliers]),
        DenseWeights(down_projection.weight[outliers], np.zeros_like(down_projection.bias)),
    )
    int8_group = (
        _quantize_dense(
            DenseWeights(up_projection.weight[:, inliers], up_projection.bias[inliers]),
            state_maxima,
        ),
        _quantize_dense(DenseWeights(down_projection.weight[inliers], down_projection.bias)),
    )
    return layer._replace(
        query_key_value=query_key_value,
        attention_output=attention_output,
        feed_forward=(float_group, int8_group),
    )


def _quantize_dense(layer: DenseWeights, maxima: Floats | None = None) -> QuantizedDenseWeights:
    weight, input_scales = layer.weight, None
    if maxima is not None:
        input_scales = np.maximum(maxima / (np.median(maxima) + _EPSILON), 1) ** -0.5
        weight = weight / input_scales[:, None]
    output_scales = np.abs(weight).max(axis=0) / MAX_WEIGHT_MAGNITUDE + _EPSILON
    int8_weight = np.rint(weight / output_scales).astype(np.int8)
    return QuantizedDenseWeights(input_scales, int8_weight, output_scales, layer.bias)
