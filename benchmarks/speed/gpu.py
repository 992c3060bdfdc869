"""A GPU's results against the CPU's, and its times beside PyKEEN's and sentence-transformers'.

Exits 1 if a result differs from the CPU's by more than its limit.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.harness import create_argument_parser, format_markdown_table, write_report
from benchmarks.speed import peers
from encoders.engine.edges import build_ranking_task
from encoders.engine.ranking import compute_filtered_ranks
from encoders.hardware import has_bfloat16, select_torch_device
from encoders.links.config import LINK_MODELS
from encoders.text.encoder import TextEncoder
from encoders.text.models import ENGLISH_MODEL
from encoders.text.windows import TokenBudget
from kg import sample
from kg.graph import LECTURE, Graph, Split
from pipelines.build import build
from pipelines.pretrain import pretrain

PASSAGE_WORDS = 100  # few enough that both systems read all of most passages


@dataclass
class GpuMeasurements:
    """Rows of (job, system, seconds, outcome), and of (what, difference from the CPU, limit)."""

    times: list[tuple[str, str, float, str]] = field(default_factory=list)
    checks: list[tuple[str, float, float]] = field(default_factory=list)


def time_second_run[Value](job: Callable[[], Value]) -> tuple[Value, float]:
    """Return the result and seconds of a second run. The first loads and compiles."""
    for _ in range(2):
        with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, KG_CACHE_DIR=cache):
            started = time.perf_counter()
            value = job()
            seconds = time.perf_counter() - started
    return value, seconds


def measure_link_models(
    graph: Graph, device: str, epochs: int, measurements: GpuMeasurements
) -> None:
    """Compare TransE (float32) and ComplEx (mixed precision) with the CPU."""
    task, test = build_ranking_task(graph, graph.edges), graph.get_split_edges(Split.TEST)
    for method in ("transe", "complex"):
        options = {"method": method, "text": False, "dim": peers.DIM, "edges": "train"}
        mrr = {}
        for name in ("cpu", device):
            pretrain(graph, epochs=1, device=name, **options)
            table = pretrain(graph, epochs=epochs, device=name, **options)
            model = table.vectors, table.relation_vectors, *LINK_MODELS[method], task, test
            ranks, seconds = time_second_run(
                lambda m=model, n=name: compute_filtered_ranks(*m, device=n)
            )
            mrr[name], system = np.mean(1 / ranks), f"kg on {name}"
            training = table.settings["training_seconds"]
            measurements.times.append(
                (f"training {method}", system, training, f"MRR {mrr[name]:.3f}")
            )
            measurements.times.append((f"ranking {method}", system, seconds, ""))
        # The CPU's float32 can swap a rival that is all but level with the answer.
        moved = np.mean(ranks != compute_filtered_ranks(*model))
        measurements.checks.append((f"{method}: share of ranks that differ", moved, 0.01))
        measurements.checks.append(
            (f"{method}: share of MRR lost", 1 - mrr[device] / mrr["cpu"], 0.05)
        )


def measure_pykeen_transe(
    graph: Graph, device: str, epochs: int, measurements: GpuMeasurements
) -> None:
    """Time PyKEEN with the hyperparameters that were tuned on the CPU."""
    from pykeen.pipeline import pipeline
    from pykeen.triples import CoreTriplesFactory

    settings = peers.SETTINGS["pykeen"]
    train, valid, test = (
        CoreTriplesFactory.create(
            torch.as_tensor(graph.get_split_edges(split)).long(),
            len(graph.ids),
            len(graph.relations),
        )
        for split in Split
    )
    result = pipeline(
        training=train,
        validation=valid,
        testing=test,
        model="TransE",
        model_kwargs={
            "embedding_dim": peers.DIM,
            "scoring_fct_norm": 2,
            "entity_constrainer": None,
        },
        loss="nssa",
        loss_kwargs={"margin": settings["margin"]},
        optimizer_kwargs={"lr": settings["lr"]},
        negative_sampler_kwargs={"num_negs_per_pos": settings["negatives"]},
        training_kwargs={"num_epochs": epochs, "batch_size": settings["batch"]},
        device=device,
        random_seed=0,
        use_tqdm=False,
    )
    system, mrr = f"PyKEEN on {device}", result.get_metric("both.realistic.mrr")
    measurements.times.append(("training transe", system, result.train_seconds, f"MRR {mrr:.3f}"))
    measurements.times.append(("ranking transe", system, result.evaluate_seconds, ""))


def measure_text_encoding(
    graph: Graph, model: str, device: str, measurements: GpuMeasurements
) -> None:
    """Time both encoders, the peer at its fastest batch size and in each precision."""
    from sentence_transformers import SentenceTransformer

    texts = {
        " ".join(words[start : start + PASSAGE_WORDS])
        for words in map(str.split, graph.get_documents(LECTURE))
        for start in range(0, min(len(words), 4 * PASSAGE_WORDS), PASSAGE_WORDS)
    }
    passages, encoder = sorted(texts), TextEncoder(model, device)
    peer = SentenceTransformer(str(encoder.model.directory), device=device)
    job, budget = f"encoding {len(passages):,} passages", TokenBudget(1, peer.max_seq_length - 2)
    vectors, seconds = time_second_run(lambda: encoder.encode(passages, budget))
    measurements.times.append((job, f"kg on {device}", seconds, ""))
    for precision in (torch.float32, *[torch.bfloat16] * has_bfloat16(device)):
        peer.to(precision)
        seconds, size = min(
            (time_second_run(lambda n=size: peer.encode(passages, batch_size=n))[1], size)
            for size in (32, 128, 512)
        )
        outcome = f"{precision}, batches of {size}"
        measurements.times.append((job, f"sentence-transformers on {device}", seconds, outcome))
    on_cpu = TextEncoder(model, "cpu", quantise=False).encode(passages[::20], budget)
    cosine = np.vecdot(vectors[::20], on_cpu).mean()
    measurements.checks.append(("text: 1 - mean cosine", 1 - cosine, 0.01))


def measure_moocrep(model: str, device: str, measurements: GpuMeasurements) -> None:
    """Compare the updates on the sample. The devices sample different negatives."""
    graph = build(sample.FOLDER)
    for name, tunes_text in (("MOOCRep", False), ("end to end", True)):
        options = {"encoder": model, "direction": False, "end_to_end": tunes_text}
        changes = []
        for device_name in ("cpu", device):
            start = pretrain(graph, epochs=0, device=device_name, **options)
            started = time.perf_counter()
            changes.append(pretrain(graph, device=device_name, **options).vectors - start.vectors)
            measurements.times.append(
                (name, f"kg on {device_name}", time.perf_counter() - started, "")
            )
        agreement = np.corrcoef(changes[0].ravel(), changes[1].ravel())[0, 1]
        measurements.checks.append((f"{name}: 1 - correlation of the changes", 1 - agreement, 0.3))


def parse_arguments() -> argparse.Namespace:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--device", default="cuda", help="cpu runs the GPU's code on the CPU")
    parser.add_argument("--triples", type=Path, default=Path("triples/fb15k-237"))
    parser.add_argument("--catalogue", type=Path, default=Path("openstax"))
    parser.add_argument("--encoder", default=ENGLISH_MODEL)
    parser.add_argument("--epochs", type=int, default=10)
    return parser.parse_args()


def main() -> None:
    arguments, measurements = parse_arguments(), GpuMeasurements()
    device = select_torch_device("cpu:0" if arguments.device == "cpu" else arguments.device)
    triples = build(arguments.data / arguments.triples)
    measure_link_models(triples, device, arguments.epochs, measurements)
    measure_pykeen_transe(triples, device, arguments.epochs, measurements)
    measure_text_encoding(
        build(arguments.data / arguments.catalogue), arguments.encoder, device, measurements
    )
    measure_moocrep(arguments.encoder, device, measurements)

    times = [
        (job, system, f"{seconds:.2f}", outcome)
        for job, system, seconds, outcome in sorted(measurements.times, key=lambda row: row[0])
    ]
    checks = [
        (what, f"{difference:.4f}", limit, "yes" if difference <= limit else "NO")
        for what, difference, limit in measurements.checks
    ]
    parts = (
        format_markdown_table(["job", "system", "seconds", "outcome"], times),
        format_markdown_table(["against the CPU", "found", "limit", "passes"], checks),
        torch.cuda.get_device_name(device) if device.startswith("cuda") else "No GPU was used.",
    )
    write_report(arguments.output / "gpu", "\n\n".join(parts), {"times": times, "checks": checks})
    sys.exit(any(check[-1] == "NO" for check in checks))


if __name__ == "__main__":
    main()
