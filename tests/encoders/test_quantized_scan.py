import numpy as np
import pytest

from encoders.retrieval.quantized import QuantizedScanner


@pytest.mark.parametrize(("dim", "offset"), [(3, 0), (64, 0), (64, 5), (480, 1)])
@pytest.mark.parametrize(("k", "rows"), [(5, slice(0, 3000)), (200, slice(900, 1000))])
def test_scan_finds_the_exact_neighbors(dim, offset, k, rows):
    rng = np.random.default_rng(dim)
    vectors = (rng.normal(offset, 1, (3000, dim)) * rng.random(dim)).astype(np.float32)
    vectors[0], vectors[:, 1], vectors[950:960] = 0, 0, vectors[2]
    unit_vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    cosines = unit_vectors[:40].astype(np.float64) @ unit_vectors.T
    nodes, scores = QuantizedScanner(vectors).find_neighbors(unit_vectors[:40], k, rows)
    assert scores == pytest.approx(-np.sort(-cosines[:, rows])[:, :k], abs=1e-6)
    assert scores == pytest.approx(np.take_along_axis(cosines, nodes, 1), abs=1e-6)
    assert rows.start <= nodes.min() <= nodes.max() < rows.stop
