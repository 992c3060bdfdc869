"""BERT as an ONNX graph. A batch holds windows of one length, so it needs no padding or mask."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from encoders.onnx_runtime import import_onnx_runtime
from encoders.text.cpu.weights import (
    BertWeights,
    DenseWeights,
    LayerNormWeights,
    LayerWeights,
    QuantizedDenseWeights,
)
from kg.utils.arrays import Floats

_CONTRIB_DOMAIN = "com.microsoft"
_OPERATOR_SETS, _IR_VERSION = {"": 20, _CONTRIB_DOMAIN: 1}, 9


class OnnxBert:
    """A thread-safe inference session."""

    def __init__(self, bert: BertWeights, output_activations: bool = False) -> None:
        self._token_embeddings, self._position_embeddings, self._head_count = (
            bert.token_embeddings,
            bert.position_embeddings,
            bert.head_count,
        )
        graph = _OnnxGraphBuilder(bert)
        self._outputs = [graph.states, *(graph.dense_inputs if output_activations else ())]
        self._session, self._borrowed_weights = graph.create_session(self._outputs), graph.weights

    def compute_states(self, windows: Sequence[Sequence[int]]) -> Floats:
        """Return the last layer's hidden states, of shape (windows, tokens, dim)."""
        [states] = self._run_session(windows, self._outputs[:1])
        return states.reshape(len(windows), -1, states.shape[1])

    def compute_activations(self, window: Sequence[int]) -> list[Floats]:
        """Return the input of each linear layer, in order. Requires `output_activations`."""
        return self._run_session([window], self._outputs[1:])

    def _run_session(self, windows: Sequence[Sequence[int]], outputs: list[str]) -> list[Floats]:
        tokens = np.array(windows)
        inputs = self._token_embeddings[tokens] + self._position_embeddings[: tokens.shape[1]]
        feed = {
            "inputs": inputs.reshape(tokens.size, -1),
            "head_shape": np.array([*tokens.shape, 3, self._head_count, -1], np.int64),
        }
        results: list[Floats] = self._session.run(outputs, feed)
        return results


class _OnnxGraphBuilder:
    """Each `_add_*` method appends to the graph, and returns the name of the output."""

    def __init__(self, bert: BertWeights) -> None:
        self._head_count, self._epsilon, self._dim = (
            bert.head_count,
            bert.epsilon,
            bert.token_embeddings.shape[1],
        )
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self.weights: dict[str, NDArray[Any]] = {}
        self._names = map("value{}".format, count())
        self.dense_inputs: list[str] = []
        self.states = self._add_layer_norm("inputs", bert.input_norm)
        for layer in bert.layers:
            self.states = self._add_layer(self.states, layer)

    def create_session(self, outputs: Sequence[str]) -> Any:
        runtime = import_onnx_runtime()
        graph = helper.make_graph(
            self._nodes,
            "bert",
            [
                helper.make_tensor_value_info("inputs", TensorProto.FLOAT, [None, self._dim]),
                helper.make_tensor_value_info("head_shape", TensorProto.INT64, [5]),
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            self._constants,
        )
        operator_sets = [helper.make_opsetid(*pair) for pair in _OPERATOR_SETS.items()]
        model = helper.make_model(graph, opset_imports=operator_sets, ir_version=_IR_VERSION)
        options = runtime.SessionOptions()
        # The session borrows the arrays' memory, which avoids serializing them into the model.
        weights = {
            name: runtime.OrtValue.ortvalue_from_numpy(array)
            for name, array in self.weights.items()
        }
        options.add_external_initializers(list(weights), list(weights.values()))
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # The fused SkipLayerNormalization is several times slower than its two parts.
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False  # it would cache a plan for each window length
        return runtime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )

    def _add_layer(self, states: str, layer: LayerWeights) -> str:
        attended = self._add_attention(self._add_dense(states, layer.query_key_value))
        states = self._add_node("Add", states, self._add_dense(attended, layer.attention_output))
        states = self._add_layer_norm(states, layer.attention_norm)
        group_outputs = [
            self._add_dense(
                self._add_node("Gelu", self._add_dense(states, up_projection)), down_projection
            )
            for up_projection, down_projection in layer.feed_forward
        ]
        return self._add_layer_norm(
            self._add_node("Sum", states, *group_outputs), layer.output_norm
        )

    def _add_attention(self, query_key_value_states: str) -> str:
        head_dim = self._dim // self._head_count
        head_states = self._add_node(
            "Transpose",
            self._add_node("Reshape", query_key_value_states, "head_shape"),
            perm=[2, 0, 3, 1, 4],
        )
        queries, keys, values = (
            self._add_node("Gather", head_states, np.array(part, np.int64)) for part in range(3)
        )
        scores = self._add_node(
            "FusedMatMul", queries, keys, domain=_CONTRIB_DOMAIN, transB=1, alpha=head_dim**-0.5
        )
        context = self._add_node("MatMul", self._add_node("Softmax", scores), values)
        token_states = self._add_node("Transpose", context, perm=[0, 2, 1, 3])
        return self._add_node("Reshape", token_states, np.array([-1, self._dim], np.int64))

    def _add_dense(self, inputs: str, layer: DenseWeights | QuantizedDenseWeights) -> str:
        self.dense_inputs.append(inputs)
        if isinstance(layer, DenseWeights):
            return self._add_node("Gemm", inputs, layer.weight.T, layer.bias, transB=1)
        if layer.input_scales is not None:
            inputs = self._add_node("Mul", inputs, layer.input_scales)
        no_zero_point = ""
        arguments = inputs, layer.weight, layer.output_scales, no_zero_point, layer.bias
        return self._add_node("DynamicQuantizeMatMul", *arguments, domain=_CONTRIB_DOMAIN)

    def _add_layer_norm(self, inputs: str, norm: LayerNormWeights) -> str:
        return self._add_node("LayerNormalization", inputs, *norm, epsilon=self._epsilon)

    def _add_node(self, operator: str, *arguments: str | NDArray[Any], **attributes: Any) -> str:
        inputs = [
            value if isinstance(value, str) else self._add_constant(value) for value in arguments
        ]
        output = next(self._names)
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _add_constant(self, array: NDArray[Any]) -> str:
        name = next(self._names)
        if array.ndim < 2:
            self._constants.append(numpy_helper.from_array(array, name))
            return name
        data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        constant = TensorProto(
            name=name, dims=array.shape, data_type=data_type, data_location=TensorProto.EXTERNAL
        )
        constant.external_data.add(key="location", value="memory")
        self._constants.append(constant)
        self.weights[name] = np.ascontiguousarray(array)
        return name
