"""Runs a peer's TransE, or PBG's evaluator, as a process that can be timed.

A trainer saves its vectors after each of the given numbers of seconds, and stops at the last.
"""

import argparse
import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

DIM = 128
# The best of a small search on FB15k-237's validation edges, for this time budget.
SETTINGS: dict[str, dict[str, Any]] = {
    "pykeen": {"negatives": 4, "batch": 4096, "lr": 0.02, "inverse": False, "margin": 6.0},
    "pyg": {"batch": 4096, "lr": 0.01, "margin": 0.7},
}


class TimeBudgetExceededError(Exception):
    """The trainer has used its time."""


class Recorder:
    """Counts a trainer's edges and seconds, and saves its vectors when they are due."""

    def __init__(self, output: Path, due: list[float]) -> None:
        self.output, self.due = output, due
        self.edges, self.seconds = 0, 0.0
        self.points: list[dict[str, Any]] = []

    def start(self, snapshot: Callable[[], dict[str, Any]]) -> None:
        """Start the clock. `snapshot` gives ids, nodes, relations, forwards and backwards."""
        self.snapshot, self.last = snapshot, time.perf_counter()
        self.started_at = time.time()

    def record_step(self, edges: int) -> None:
        """Count one training step. Saving is not on the clock."""
        self.edges += edges
        self.seconds += time.perf_counter() - self.last
        if self.seconds >= self.due[len(self.points)]:
            path = self.output / f"snapshot-{len(self.points)}.npz"
            np.savez(path, **self.snapshot())
            self.points.append({"path": str(path), "seconds": self.seconds, "edges": self.edges})
            if len(self.points) == len(self.due):
                raise TimeBudgetExceededError
        self.last = time.perf_counter()


def train_pykeen(directory: Path, settings: dict[str, Any], recorder: Recorder) -> None:
    """Run PyKEEN's sLCWA training loop with self-adversarial negative sampling."""
    import torch
    from pykeen.losses import NSSALoss
    from pykeen.models import TransE
    from pykeen.training import SLCWATrainingLoop
    from pykeen.training.callbacks import TrainingCallback
    from pykeen.triples import TriplesFactory

    triples = TriplesFactory.from_path(
        directory / "train.tsv", create_inverse_triples=settings["inverse"]
    )
    model = TransE(
        triples_factory=triples,
        embedding_dim=DIM,
        scoring_fct_norm=2,
        entity_constrainer=None,
        loss=NSSALoss(margin=settings["margin"]),
    )

    def snapshot() -> dict[str, Any]:
        translations = model.relation_representations[0]().detach().numpy()
        return {
            "ids": list(triples.entity_to_id),
            "nodes": model.entity_representations[0]().detach().numpy(),
            "relations": list(triples.relation_to_id),
            "forwards": translations[::2] if settings["inverse"] else translations,
            "backwards": translations[1::2] if settings["inverse"] else -translations,
        }

    class RecorderCallback(TrainingCallback):
        def pre_batch(self, **kwargs: Any) -> None:
            if not hasattr(recorder, "last"):
                recorder.start(snapshot)

        def post_batch(self, epoch: int, batch: Any, **kwargs: Any) -> None:
            recorder.record_step(settings["batch"] // (1 + settings["inverse"]))

    SLCWATrainingLoop(
        model=model,
        triples_factory=triples,
        optimizer=torch.optim.Adam(model.parameters(), settings["lr"], fused=True),
        automatic_memory_optimization=False,
        negative_sampler_kwargs={"num_negs_per_pos": settings["negatives"]},
    ).train(triples, 10**6, settings["batch"], use_tqdm=False, callbacks=RecorderCallback())


def train_pyg(directory: Path, settings: dict[str, Any], recorder: Recorder) -> None:
    """Train PyG's TransE with its margin loss and one negative for each edge."""
    import polars as pl
    import torch
    from torch_geometric.nn import TransE

    frame = pl.read_csv(
        directory / "train.tsv", separator="\t", has_header=False, infer_schema=False
    )
    heads, kinds, tails = frame
    ids, relations = pl.concat([heads, tails]).unique(), kinds.unique()
    columns = [
        torch.tensor(column.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64))
        for column, names in ((heads, ids), (kinds, relations), (tails, ids))
    ]
    model = TransE(len(ids), len(relations), DIM, settings["margin"], p_norm=2)
    optimizer = torch.optim.Adam(model.parameters(), settings["lr"], fused=True)
    recorder.start(
        lambda: {
            "ids": ids.to_list(),
            "nodes": torch.nn.functional.normalize(model.node_emb.weight.detach()).numpy(),
            "relations": relations.to_list(),
            "forwards": model.rel_emb.weight.detach().numpy(),
            "backwards": -model.rel_emb.weight.detach().numpy(),
        }
    )
    while True:
        for batch in torch.randperm(len(frame)).split(settings["batch"]):
            optimizer.zero_grad()
            model.loss(*(column[batch] for column in columns)).backward()
            optimizer.step()
            recorder.record_step(len(batch))


def evaluate_with_pbg(directory: Path) -> float:
    """Return the filtered test MRR that PBG's evaluator gives the checkpoint in `directory`."""
    import attr
    from torchbiggraph.eval import do_eval_and_report_stats
    from torchbiggraph.filtered_eval import FilteredRankingEvaluator

    from encoders.pbg.process import load_config

    config = load_config(directory / "config.json")
    config = attr.evolve(
        config,
        edge_paths=[str(directory / "test")],
        relations=[attr.evolve(relation, all_negs=True) for relation in config.relations],
        num_uniform_negs=0,
    )
    known = [str(directory / split) for split in ("train", "valid", "test")]
    reports = do_eval_and_report_stats(config, evaluator=FilteredRankingEvaluator(config, known))
    return float(list(reports)[-1][2].metrics["mrr"])


def main() -> None:
    trainers = {"pykeen": train_pykeen, "pyg": train_pyg}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=[*trainers, "pbg-evaluate"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--output", type=Path)
    parser.add_argument("--seconds", type=float, nargs="+")
    parser.add_argument("--settings", type=json.loads, default={})
    arguments = parser.parse_args()
    if arguments.job == "pbg-evaluate":
        print(evaluate_with_pbg(arguments.directory))
        return
    recorder = Recorder(arguments.output, arguments.seconds)
    with suppress(TimeBudgetExceededError):
        settings = SETTINGS[arguments.job] | arguments.settings
        trainers[arguments.job](arguments.directory, settings, recorder)
    print(json.dumps({"started_at": recorder.started_at, "points": recorder.points}))


if __name__ == "__main__":
    main()
