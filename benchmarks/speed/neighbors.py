"""Our approximate k-NN graph against faiss: one-thread CPU time at equal recall.

python -m benchmarks.speed.neighbors DATA

The vectors are LSA embeddings of OpenStax passages, or those of --vectors. Each faiss index gets
the cheapest search parameter that reaches our recall, and is not charged for finding it.
"""

import os
import time
from itertools import batched
from pathlib import Path

import faiss
import numpy as np
import polars as pl
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from threadpoolctl import threadpool_limits

from benchmarks.harness import create_argument_parser, format_markdown_table, write_report
from kg.utils.arrays import normalize_rows
from kg.utils.knn import build_knn_graph, find_nearest_neighbors

PASSAGE_WORDS, DIM, SAMPLE_SIZE = 60, 384, 1000
PROBE_COUNTS = 2, 3, 4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64
# Index factory string -> the search parameter and its values, cheapest first.
INDEXES = {
    "IVF256,Flat": ("nprobe", PROBE_COUNTS),
    "IVF256,PQ192x4fs,RFlat": ("nprobe", PROBE_COUNTS),
    "HNSW16": ("efSearch", (12, 16, 24, 32, 48, 64, 96, 128, 192, 256)),
}


def embed_passages(data: Path, row_count: int) -> np.ndarray:
    """Return unit LSA vectors of shape (row_count, DIM)."""
    lectures = pl.read_ndjson(data / "openstax" / "lectures.jsonl.gz")["text"].drop_nulls()
    passages = [
        " ".join(words) for text in lectures for words in batched(text.split(), PASSAGE_WORDS)
    ]
    vectorizer = TfidfVectorizer(stop_words="english", min_df=3, dtype=np.float32)
    weights = vectorizer.fit_transform(passages[:: max(1, len(passages) // row_count)][:row_count])
    return normalize_rows(TruncatedSVD(DIM, n_iter=1, random_state=0).fit_transform(weights))


def compute_recall(
    vectors: np.ndarray, sample: np.ndarray, neighbors: np.ndarray, thresholds: np.ndarray
) -> float:
    """Return the share of `neighbors` that score at least the exact k-th one, so ties count."""
    scores = np.vecdot(vectors[sample, None], vectors[neighbors])
    is_hit = (scores >= thresholds[:, None] - 1e-6) & (neighbors >= 0)
    return float(is_hit.mean())


def build_index(description: str, vectors: np.ndarray) -> faiss.Index:
    """Train on a sample with few k-means iterations: more cost time and add little recall."""
    index = faiss.index_factory(vectors.shape[1], description, faiss.METRIC_INNER_PRODUCT)
    if description.startswith("IVF"):
        ivf = faiss.downcast_index(faiss.extract_index_ivf(index))
        ivf.cp.niter = 5
        if description.endswith("RFlat"):
            index.k_factor, ivf.pq.cp.niter = 3, 5
        index.train(vectors[::4])
    index.add(vectors)
    return index


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("-k", type=int, default=10)
    parser.add_argument("--vectors", type=Path, help="a .npy file of float32 unit vectors")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)
    k, path = arguments.k, arguments.vectors
    vectors = np.load(path) if path else embed_passages(arguments.data, arguments.rows)
    sample = np.random.default_rng(0).choice(len(vectors), SAMPLE_SIZE, replace=False)
    thresholds = find_nearest_neighbors(vectors[sample], vectors, k + 1)[1][:, -1]

    start = time.process_time()
    neighbors = build_knn_graph(vectors, k)[0]
    seconds = time.process_time() - start
    target_recall = compute_recall(vectors, sample, neighbors[sample], thresholds)
    records = [{"system": "kg", "seconds": seconds, "recall": target_recall}]
    for description, (parameter, values) in INDEXES.items():
        start = time.process_time()
        index = build_index(description, vectors)
        build_seconds = time.process_time() - start
        for value in values:
            faiss.ParameterSpace().set_index_parameter(index, parameter, value)
            neighbors = index.search(vectors[sample], k + 1)[1][:, 1:]  # without the query itself
            recall = compute_recall(vectors, sample, neighbors, thresholds)
            if recall >= target_recall:
                break
        start = time.process_time()
        index.search(vectors, k + 1)
        seconds = build_seconds + time.process_time() - start
        system = f"faiss {description}, {parameter}={value}"
        records.append({"system": system, "seconds": seconds, "recall": recall})

    rows = [[r["system"], f"{r['seconds']:.1f}", f"{r['recall']:.3f}"] for r in records]
    table = format_markdown_table(["system", "CPU s, build and search", f"recall@{k}"], rows)
    title = f"{len(vectors):,} x {vectors.shape[1]} vectors, one thread, faiss {faiss.__version__}"
    write_report(arguments.output / "neighbors", f"{title}\n\n{table}", records)


if __name__ == "__main__":
    main()
