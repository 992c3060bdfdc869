"""One run of each system on one graph. Every table is ranked by the same evaluator."""

import json
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import KG, run_process
from benchmarks.speed import peers
from benchmarks.speed.graphs import SPLITS
from encoders.distributed import get_thread_count
from encoders.engine.edges import build_ranking_task
from encoders.engine.ranking import compute_filtered_ranks
from encoders.links.config import LINK_MODELS
from encoders.pbg import files as pbg_files
from kg.graph import Graph, Split
from kg.table import load_table
from kg.utils.arrays import Floats

PEERS = [sys.executable, "-m", "benchmarks.speed.peers"]


@dataclass
class SystemResult:
    """What one system did. Points are (seconds since the text files, valid MRR, test MRR)."""

    settings: Any
    edges_per_second: float
    peak_megabytes: float
    points: list[tuple[float, float, float]]
    import_seconds: float | None = None
    evaluate_seconds: float | None = None
    extras: dict[str, Any] = field(default_factory=dict)


class LinkBenchmark:
    """A graph's text files, a scratch directory, and the evaluator."""

    def __init__(self, text: Path, scratch: Path, graph: Graph, epochs: int) -> None:
        self.text, self.scratch, self.graph, self.epochs = text, scratch, graph, epochs
        self.train_edges = int((graph.splits == Split.TRAIN).sum())
        self.large = self.train_edges > 10**6
        self._tasks = {
            split: build_ranking_task(graph, graph.edges[graph.splits <= split])
            for split in (Split.VALID, Split.TEST)
        }

    def evaluate_snapshot(
        self, seconds: float, nodes: Floats, translations: Floats
    ) -> tuple[float, float, float]:
        """Rank the held-out edges with a TransE model."""
        valid, test = (
            float(
                np.mean(
                    1
                    / compute_filtered_ranks(
                        nodes,
                        translations,
                        *LINK_MODELS["transe"],
                        task,
                        self.graph.get_split_edges(split),
                    )
                )
            )
            for split, task in self._tasks.items()
        )
        return seconds, valid, test

    def run_kg(self, options: Sequence[object], epochs: Sequence[int]) -> SystemResult:
        """Build, then train anew for each number of epochs."""
        graph, path = self.scratch / "graph.h5", self.scratch / "table.h5"
        built, points = run_process(*KG, "build", self.text, "-o", graph), []
        for count in epochs:
            trained = run_process(
                *KG,
                "pretrain",
                graph,
                "-o",
                path,
                "--method",
                "transe",
                "--edges",
                "train",
                "--no-rerank",
                *options,
                "--epochs",
                count,
            )
            table = load_table(path)
            points.append(
                self.evaluate_snapshot(
                    built.seconds + trained.seconds, table.vectors, table.relation_vectors
                )
            )
        return SystemResult(
            table.settings,
            epochs[-1] * self.train_edges / table.settings["training_seconds"],
            trained.peak_megabytes,
            points,
            built.seconds,
            run_process(*KG, "evaluate", "links", graph, path).seconds,
            {"build_peak_megabytes": built.peak_megabytes},
        )

    def run_pbg(self) -> SystemResult:
        """Import, train and evaluate with PBG's own code."""
        directory, graph = self.scratch / "pbg", self.graph
        directory.mkdir()
        typed = len(graph.types) > 1
        layout = (
            pbg_files.PbgLayout.create_typed(graph)
            if typed
            else pbg_files.PbgLayout.create_dynamic(len(graph.ids), graph.relations)
        )
        settings = {"num_epochs": self.epochs, "workers": get_thread_count()}
        config = layout.build_config(directory, settings | {"checkpoint_preservation_interval": 1})
        imported = None
        if self.large:  # its importer would take a quarter of an hour
            pbg_files.write_names(directory, layout, graph.ids)
            pbg_files.write_edges(
                directory, layout, {Split.TRAIN: graph.get_split_edges(Split.TRAIN)}
            )
        else:
            pbg_files.write_config(
                directory, config | {"edge_paths": [str(directory / s) for s in SPLITS]}
            )
            importer = Path(sys.executable).with_name("torchbiggraph_import_from_tsv")
            columns = ["--lhs-col", 0, "--rel-col", 1, "--rhs-col", 2]
            files = [self.text / f"{split}.tsv" for split in SPLITS]
            imported = run_process(importer, directory / "config.py", *files, *columns).seconds
        pbg_files.write_config(directory, config)
        trained = run_process(
            sys.executable, "-m", "encoders.pbg.process", directory / "config.json"
        )
        epoch_seconds = [float(line) for line in trained.stdout.split()]

        ids = [
            name
            for kind in layout.types
            for name in _read_json(directory / f"entity_names_{kind}_0.json")
        ]
        relations = graph.relations if typed else _read_json(directory / "dynamic_rel_names.json")
        points = []
        for epoch in list_epoch_counts(self.epochs):
            nodes, translations = pbg_files.read_checkpoint(directory / f"epoch_{epoch}", layout)
            seconds = (imported or 0) + trained.seconds - sum(epoch_seconds[epoch:])
            points.append(
                self.evaluate_snapshot(
                    seconds, *self._reorder_rows(ids, nodes, relations, *np.split(translations, 2))
                )
            )
        outcome = SystemResult(
            config,
            self.epochs * self.train_edges / sum(epoch_seconds),
            trained.peak_megabytes,
            points,
            imported,
        )
        if (
            not typed and not self.large
        ):  # its filtered evaluator takes one type, and loops in Python
            evaluated = run_process(*PEERS, "pbg-evaluate", directory)
            outcome.evaluate_seconds = evaluated.seconds
            outcome.extras["own_test_mrr"] = float(evaluated.stdout)
        return outcome

    def run_peer(
        self, name: str, seconds: float, settings: dict[str, Any] | None = None
    ) -> SystemResult:
        """Let PyKEEN or PyG train for some seconds."""
        due = [seconds] if self.large else [seconds / 4, seconds / 2, seconds]
        settings, launched = peers.SETTINGS[name] | (settings or {}), time.time()
        trained = run_process(
            *PEERS,
            name,
            self.text,
            "--output",
            self.scratch,
            "--settings",
            json.dumps(settings),
            "--seconds",
            *due,
        )
        report, points = json.loads(trained.stdout), []
        for point in report["points"]:
            with np.load(point["path"]) as saved:
                model = self._reorder_rows(**saved)
            points.append(
                self.evaluate_snapshot(report["started_at"] - launched + point["seconds"], *model)
            )
        return SystemResult(
            settings, point["edges"] / point["seconds"], trained.peak_megabytes, points
        )

    def _reorder_rows(
        self,
        ids: Sequence[str],
        nodes: Floats,
        relations: Sequence[str],
        forwards: Floats,
        backwards: Floats,
    ) -> tuple[Floats, Floats]:
        """Return a peer's vectors in our row order. Unseen nodes get a distant vector."""
        node_indices = {node_id: number for number, node_id in enumerate(self.graph.ids)}
        vectors = np.full((len(node_indices), nodes.shape[1]), 1e3, np.float32)
        vectors[[node_indices[node_id] for node_id in ids]] = nodes
        order = [list(relations).index(name) for name in self.graph.relations]
        return vectors, np.concatenate([forwards[order], backwards[order]])


def list_epoch_counts(max_count: int) -> list[int]:
    """Return the epochs at which a curve has a point."""
    return [count for count in (1, 2, 4) if count < max_count] + [max_count]


def _read_json(path: Path) -> Any:
    return json.loads(path.read_text())
