"""Exact cosine search that scans an int8 copy of the table, and rescores the few possible hits."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from encoders.onnx_runtime import import_onnx_runtime
from kg.utils.arrays import Floats, Ints, compute_row_norms, normalize_rows
from kg.utils.parallel import get_core_count

# Queries get 7 bits, as AVX2 saturates the sum of two 8-bit products.
_QUERY_LIMIT, _TABLE_LIMIT = 63, 127
_ROWS_PER_BLOCK, _GROUP_SIZE = 8192, 64
_ROUNDING_TOLERANCE = 1e-4  # of float32, in the error bound


class QuantizedScanner:
    """Answers a few queries at a time. A float32 scan is bound by memory; this reads a quarter."""

    def __init__(self, vectors: Floats) -> None:
        """Quantize the normalized `vectors`, shape (node count, dim), with a scale per column."""
        self._vectors = vectors
        blocks = [slice(i, i + _ROWS_PER_BLOCK) for i in range(0, len(vectors), _ROWS_PER_BLOCK)]
        maxima = np.max([np.abs(normalize_rows(vectors[rows])).max(axis=0) for rows in blocks], 0)
        self._scales = np.maximum(maxima, 1e-6) / _TABLE_LIMIT
        codes, self._max_error = np.empty(vectors.shape[::-1], np.int8), 0.0
        for rows in blocks:
            scaled = normalize_rows(vectors[rows]) / self._scales
            codes[:, rows] = (rounded := np.rint(scaled)).T
            errors = compute_row_norms((scaled - rounded) * self._scales)
            self._max_error = max(self._max_error, float(errors.max()))
        self._session = _create_product_session(codes)

    def find_neighbors(self, queries: Floats, k: int, rows: slice) -> tuple[Ints, Floats]:
        """Return the nodes in `rows` and cosines of the top `k` for each unit-length query."""
        scaled = queries * self._scales
        steps = np.maximum(np.abs(scaled).max(axis=1, keepdims=True), 1e-30) / _QUERY_LIMIT
        codes = np.rint(scaled / steps)
        # By Cauchy-Schwarz, no estimate is further than this from its cosine.
        query_errors = compute_row_norms(queries - codes * steps / self._scales)
        bounds = self._max_error + query_errors * (1 + self._max_error) + _ROUNDING_TOLERANCE
        (products,) = self._session.run(None, {"queries": (codes + _QUERY_LIMIT).astype(np.uint8)})
        k = min(k, rows.stop - rows.start)
        nodes, cosines = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), "f4")
        margins = np.minimum(2 * bounds / steps[:, 0].astype(np.float64), 2**30).astype(int) + 1
        for i, (estimates, margin) in enumerate(
            zip(products[:, rows], margins.tolist(), strict=True)
        ):
            threshold = _bound_kth_largest(estimates, k) - margin
            candidates = np.flatnonzero(estimates >= threshold) + rows.start
            exact = np.vecdot(normalize_rows(self._vectors[candidates]), queries[i])
            top = np.argsort(-exact, kind="stable")[:k]
            nodes[i], cosines[i] = candidates[top], exact[top]
        return nodes, cosines


def _bound_kth_largest(values: Ints, k: int) -> int:
    """Return a lower bound on the `k`-th largest of `values`, from the maxima of groups."""
    if (group_count := len(values) // _GROUP_SIZE) >= 4 * k:
        values = values[: group_count * _GROUP_SIZE].reshape(_GROUP_SIZE, -1).max(axis=0)
    return int(np.partition(values, -k)[-k])


def _create_product_session(codes: Ints) -> Any:
    """Return a session that computes ``(queries - _QUERY_LIMIT) @ codes`` in int32."""
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["queries", "codes", "zero_point"], ["products"])],
        "scan",
        [helper.make_tensor_value_info("queries", TensorProto.UINT8, [None, len(codes)])],
        [helper.make_tensor_value_info("products", TensorProto.INT32, [None, codes.shape[1]])],
        [
            numpy_helper.from_array(codes, "codes"),
            numpy_helper.from_array(np.array(_QUERY_LIMIT, np.uint8), "zero_point"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnxruntime = import_onnx_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_core_count()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
