"""CPU time and neighbour preservation of the report's layout and of t-SNE and UMAP libraries.

python -m benchmarks.quality.layout TABLE

Each layout runs in a new process on one thread, so its time includes imports and JIT compilation,
as in ``kg report``. openTSNE and umap-learn are skipped unless they are installed.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import format_markdown_table, write_report
from encoders.layout import center_by_type, compute_layout
from kg.table import load_table
from kg.utils.arrays import Floats, Ints

NEIGHBOR_COUNT = 10
# Layout name -> (module, estimator class, keyword arguments).
LIBRARY_LAYOUTS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "scikit-learn PCA": ("sklearn.decomposition", "PCA", {"n_components": 2}),
    "scikit-learn t-SNE": ("sklearn.manifold", "TSNE", {}),
    "scikit-learn t-SNE, fast": (
        "sklearn.manifold",
        "TSNE",
        {"perplexity": 10, "max_iter": 350, "angle": 0.8},
    ),
    "openTSNE": ("openTSNE.sklearn", "TSNE", {}),
    "umap-learn": ("umap", "UMAP", {}),
}


def time_layout(name: str, vectors: Floats, node_types: Ints) -> tuple[Floats, float]:
    """Return the positions from the layout `name`, and its CPU seconds."""
    start = time.process_time()
    if name in LIBRARY_LAYOUTS:
        module, class_name, options = LIBRARY_LAYOUTS[name]
        estimator = getattr(import_module(module), class_name)(random_state=0, **options)
        with threadpool_limits(1):
            positions = estimator.fit_transform(center_by_type(vectors, node_types))
    else:
        with threadpool_limits(1):
            positions = compute_layout(vectors, node_types)
    return np.asarray(positions), time.process_time() - start


def score_layout(vectors: Floats, positions: Floats) -> dict[str, float]:
    """Return the recall of the nearest neighbours of `vectors`, and the trustworthiness."""
    from sklearn.manifold import trustworthiness
    from sklearn.neighbors import kneighbors_graph

    expected, actual = (kneighbors_graph(rows, NEIGHBOR_COUNT) for rows in (vectors, positions))
    return {
        f"recall@{NEIGHBOR_COUNT}": float(expected.multiply(actual).sum() / expected.sum()),
        "trustworthiness": float(trustworthiness(vectors, positions, n_neighbors=NEIGHBOR_COUNT)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="an embedding table of a course catalogue")
    parser.add_argument("-o", "--output", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    table = load_table(arguments.table)
    vectors = table.vectors[:, : table.semantic_dim]
    node_types = np.repeat(np.arange(len(table.types)), list(map(len, table.types.values())))
    installed = [
        name for name, (module, *_) in LIBRARY_LAYOUTS.items() if find_spec(module.split(".")[0])
    ]
    records = []
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in ("mooc-kg", *installed):
            positions, seconds = pool.submit(time_layout, name, vectors, node_types).result()
            scores = score_layout(center_by_type(vectors, node_types), positions)
            rounded_scores = {metric: round(score, 3) for metric, score in scores.items()}
            records.append({"layout": name, "CPU seconds": round(seconds, 1), **rounded_scores})
            print(records[-1], flush=True)
    text = format_markdown_table(list(records[0]), [list(record.values()) for record in records])
    write_report(arguments.output / "layout", f"Vectors: {vectors.shape}\n\n{text}", records)


if __name__ == "__main__":
    main()
