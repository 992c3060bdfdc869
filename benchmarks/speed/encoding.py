"""Text encoding against sentence-transformers: speed, downstream scores and fidelity."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    create_argument_parser,
    format_markdown_table,
    format_median_range,
    run_process,
    write_report,
)
from encoders.text.models import ENGLISH_MODEL, find_model
from kg.graph import CONCEPT, LECTURE, Graph
from kg.graph_file import load_graph
from kg.utils.arrays import normalize_rows

OURS, EXACT, PEER = "kg", "kg, float32", "sentence-transformers"
PEER_IN_BFLOAT16 = f"{PEER}, bfloat16"
DOMAINS = ("geometry", "physics", "precalculus")
PASSAGE_WORDS = 140


def load_peer(system: str, model: str):
    from sentence_transformers import SentenceTransformer

    peer = SentenceTransformer(str(find_model(model).directory), device="cpu")
    return peer.bfloat16() if system == PEER_IN_BFLOAT16 else peer


def tune_batch_size(system: str, model: str, graph: Graph) -> int:
    """Return the peer's fastest batch size on a sample."""
    peer, texts = load_peer(system, model), graph.get_documents(LECTURE)[:128]

    def seconds(size: int) -> float:
        started = time.perf_counter()
        peer.encode(texts, batch_size=size)
        return time.perf_counter() - started

    peer.encode(texts[:8])
    return min((4, 8, 16, 32), key=seconds)


def encode_nodes(system: str, model: str, graph: Path, batch: int, output: Path) -> None:
    """Save a vector for each node, and print the seconds that a loaded model took."""
    nodes = load_graph(graph)
    if system.startswith(PEER):
        peer, started = load_peer(system, model), time.perf_counter()
        vectors = peer.encode(nodes.get_documents(), batch_size=batch)
    else:
        from encoders.text.encoder import TextEncoder

        encoder = TextEncoder(model, "cpu", quantise=system == OURS)
        _, started = encoder.backend, time.perf_counter()
        vectors = encoder.encode_graph(nodes)
    print(time.perf_counter() - started)
    np.save(output, normalize_rows(vectors))


def write_passages(graph: Graph, path: Path) -> Path:
    """Write a catalogue of two consecutive rows of passages for each long lecture."""
    import polars as pl

    texts = [
        " ".join(words[start : start + PASSAGE_WORDS])
        for words in map(str.split, graph.get_documents(LECTURE))
        if len(words) > 900
        for start in (len(words) // 3, 2 * len(words) // 3)
    ]
    numbers = np.arange(len(texts))
    columns = {"id": numbers, "course": 0, "title": [text.split()[0] for text in texts]}
    pl.DataFrame(columns | {"text": texts}).write_parquet(path)
    return path


def compute_reciprocal_ranks(
    vectors: np.ndarray, queries: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    cosines = vectors[queries] @ vectors.T
    rows = np.arange(len(queries))
    cosines[rows, queries] = -1
    return 1 / (cosines >= cosines[rows, targets][:, None]).sum(axis=1)


def format_confidence_interval(values: np.ndarray) -> str:
    return f"{np.mean(values):.3f} ±{1.96 * np.std(values, ddof=1) / len(values) ** 0.5:.3f}"


def score_openstax(data: Path, graph: Graph, vectors: np.ndarray) -> list[str]:
    """Score the lectures of every second book. The token budget was tuned on the others."""
    import polars as pl

    from kg.construction.edges import build_tag_matrix
    from kg.table import EmbeddingTable
    from pipelines.evaluate.prerequisites import evaluate_prerequisites

    tested = np.flatnonzero(graph.curriculum.lecture_course % 2)
    lectures, concepts = (
        vectors[graph.get_node_slice(LECTURE)][tested],
        vectors[graph.get_node_slice(CONCEPT)],
    )
    row_of = {graph.ids[graph.types[LECTURE][n]]: row for row, n in enumerate(tested)}
    links = [
        (row_of[source], row_of[target])
        for source, target, _ in pl.read_csv(data / "openstax-extras" / "lecture-links.csv").rows()
        if source != target and source in row_of and target in row_of
    ]
    closest = np.argsort(-lectures @ concepts.T, axis=1)[:, :10]
    tagged = np.take_along_axis(build_tag_matrix(graph)[tested].toarray() > 0, closest, axis=1)
    table = EmbeddingTable(graph.types, graph.ids, vectors, "bert", {}, graph.fingerprint)
    results = [
        evaluate_prerequisites(
            graph, [table], labels=data / "al-cpl" / domain / "prerequisites.csv", split="concepts"
        )[0]
        for domain in DOMAINS
    ]
    f1 = np.mean([result.metrics["f1"] for result in results])
    half_width = np.linalg.norm([np.ptp(result.intervals["f1"]) / 2 for result in results]) / len(
        results
    )
    return [
        format_confidence_interval(compute_reciprocal_ranks(lectures, *np.array(links).T)),
        format_confidence_interval(tagged.mean(axis=1)),
        f"{f1:.3f} ±{half_width:.3f}",
    ]


def score_passages(graph: Graph, vectors: np.ndarray) -> str:
    passages = np.arange(graph.count_nodes(LECTURE))
    return format_confidence_interval(
        compute_reciprocal_ranks(vectors[graph.get_node_slice(LECTURE)], passages, passages ^ 1)
    )


def compare_encoders(arguments: argparse.Namespace, directory: Path) -> None:
    from encoders.hardware import has_bfloat16
    from pipelines.build import build

    paths = {"openstax": directory / "openstax.h5", "passages": directory / "passages.h5"}
    openstax = build(arguments.data / "openstax", paths["openstax"])
    passages = build(
        write_passages(openstax, directory / "lectures.parquet"), paths["passages"], mine=0
    )
    systems = [OURS, EXACT, PEER, *[PEER_IN_BFLOAT16] * has_bfloat16("cpu")]
    batches = {name: tune_batch_size(name, arguments.encoder, passages) for name in systems[2:]}

    records, vectors = [], {}
    for number in range(arguments.runs):
        for texts, graph in paths.items():
            for system in systems:
                output = directory / "vectors.npy"
                job = system, arguments.encoder, graph, batches.get(system, 0), output
                with tempfile.TemporaryDirectory() as cache:
                    command = sys.executable, "-m", __spec__.name, "--encode", *job
                    process = run_process(*command, environment={"KG_CACHE_DIR": cache})
                vectors[texts, system] = np.load(output)
                times = {"encoding": float(process.stdout), "process": process.seconds}
                records.append({"run": number, "texts": texts, "system": system, **times})
                print(records[-1], flush=True)

    def seconds(texts: str, system: str, clock: str) -> np.ndarray:
        return np.array([r[clock] for r in records if (r["texts"], r["system"]) == (texts, system)])

    speed = [
        [
            texts,
            system,
            *(
                format_median_range(seconds(texts, system, clock), ".1f")
                for clock in ("encoding", "process")
            ),
            format_median_range(
                seconds(texts, system, "encoding") / seconds(texts, OURS, "encoding"), ".1f"
            ),
        ]
        for texts in paths
        for system in systems
    ]
    quality = [
        [
            system,
            *score_openstax(arguments.data, openstax, vectors["openstax", system]),
            score_passages(passages, vectors["passages", system]),
        ]
        for system in systems[:3]
    ]
    # The two systems read different parts of a passage that is longer than their budget.
    tokens = load_peer(PEER, arguments.encoder).tokenizer(passages.get_documents())["input_ids"]
    is_short = (
        np.array(list(map(len, tokens))) <= find_model(arguments.encoder).get_trained_length()
    )
    fidelity = [
        [label, system, f"{cosines.mean():.4f}", f"{cosines.min():.4f}"]
        for label, texts, system, rows in (
            ("openstax", "openstax", EXACT, slice(None)),
            ("passages", "passages", EXACT, slice(None)),
            (f"the {is_short.sum():,} passages that both read whole", "passages", PEER, is_short),
        )
        for cosines in [np.vecdot(vectors[texts, OURS], vectors[texts, system])[rows]]
    ]
    tasks = "linked lecture, MRR", "tags, precision@10", "prerequisites, F1", "passages, MRR"
    tables = (
        format_markdown_table(
            ["texts", "system", "encoding, s", "process, s", "times kg's"], speed
        ),
        format_markdown_table(["system", *tasks], quality),
        format_markdown_table(["texts", "kg's cosine to", "mean", "least"], fidelity),
        f"{passages.count_nodes(LECTURE):,} passages. The peer's batch sizes: {batches}",
    )
    write_report(arguments.output / "encoding", "\n\n".join(tables), records)


def main() -> None:
    if sys.argv[1:2] == ["--encode"]:
        system, model, graph, batch, output = sys.argv[2:]
        return encode_nodes(system, model, Path(graph), int(batch), Path(output))
    parser = create_argument_parser(__doc__)
    parser.add_argument("--encoder", default=ENGLISH_MODEL)
    parser.add_argument("--runs", type=int, default=1)
    with tempfile.TemporaryDirectory() as name:
        compare_encoders(parser.parse_args(), Path(name))


if __name__ == "__main__":
    main()
