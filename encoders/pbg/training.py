"""A resumable PyTorch-BigGraph run, including fine-tuning on the drawn splits."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from encoders.base import TrainingResult
from encoders.context import TrainingContext
from encoders.distributed import get_thread_count
from encoders.options import OptionError
from encoders.pbg import files as pbg_files
from encoders.pbg.checkpoint import PbgCheckpoint, read_ranks, write_ranks
from encoders.pbg.config import PbgConfig
from encoders.pbg.files import PbgLayout
from encoders.pbg.process import require_pbg, run_pbg
from kg.errors import InputError
from kg.graph import Split
from kg.io.atomic import translate_write_errors
from kg.io.memmap import write_temporary_memmap
from kg.io.scratch import create_scratch_directory
from kg.utils.arrays import Floats, Ints


def train_pbg(context: TrainingContext, config: PbgConfig) -> TrainingResult:
    """Run PBG from its last finished epoch. With partitions, the vectors are memory-mapped."""
    require_pbg()
    context.require_edges()
    if not (epochs := config.epochs):
        raise OptionError("epochs", "is 0, expected at least 1: PBG writes no initial vectors.")
    settings, layout = config.build_settings(), _create_layout(context, config.partitions)
    checkpoint = PbgCheckpoint(
        context.get_graph_identity(), context.seed, settings, layout.partitions
    )
    settings["workers"] = get_thread_count()
    plan, seconds = context.fine_tuning, 0.0
    with (
        translate_write_errors(checkpoint.path.parent),
        checkpoint.acquire_directory(layout, epochs) as (directory, finished_epochs),
    ):
        stages = [(context.graph.get_split_edges(Split.TRAIN), epochs)]
        if finished_epochs < epochs:
            seconds += _run_stages(context, layout, settings, directory, stages, finished_epochs)
        if plan:
            if finished_epochs <= epochs:
                model = _read_model(directory, layout, config.dim)
                write_ranks(directory, plan.rank_held_out_edges("transe", *model, None, "cpu"))
                del model
            stages += plan.build_stages(epochs)
            finished_epochs = max(finished_epochs, epochs)
            seconds += _run_stages(context, layout, settings, directory, stages, finished_epochs)
        ranks = read_ranks(directory) if plan else {}
        vectors, translations = _read_model(directory, layout, config.dim)
    return TrainingResult(
        vectors,
        {
            "model": "transe",
            "epochs": epochs,
            "pbg": settings,
            "training_seconds": round(seconds, 2),
        },
        translations,
        checkpoint=checkpoint,
        held_out_ranks=ranks,
    )


def _read_model(directory: Path, layout: PbgLayout, dim: int) -> tuple[Floats, Floats]:
    """Read the node vectors, memory-mapped if they are partitioned, and the translations."""
    if layout.partitions == 1:
        return pbg_files.read_checkpoint(directory, layout)
    blocks = pbg_files.read_vectors(directory, layout)
    vectors = write_temporary_memmap(blocks, dim, directory.parent)
    return vectors, pbg_files.read_translations(directory, layout)


def _create_layout(context: TrainingContext, partitions: int) -> PbgLayout:
    graph = context.graph
    typed_layout = PbgLayout.create_typed(graph) if len(graph.types) > 1 else None
    layout = typed_layout or PbgLayout.create_dynamic(len(graph.ids), graph.relations)
    layout = replace(layout, partitions=partitions)
    if max(layout.partition_counts.values()) < partitions:
        raise InputError(
            f"{context.graph_name}: has too few nodes of any one type for partitions={partitions}. "
            "Use fewer partitions."
        )
    return layout


def _run_stages(
    context: TrainingContext,
    layout: PbgLayout,
    settings: dict[str, Any],
    checkpoint_directory: Path,
    stages: list[tuple[Ints, int]],
    finished_epochs: int,
) -> float:
    """Run the remaining epochs of `stages`, (edges, epoch count) pairs; return the seconds."""
    label, seconds = "Training" if len(stages) == 1 else "Fine-tuning", 0.0
    checkpoint_directory = checkpoint_directory.absolute()
    with create_scratch_directory(checkpoint_directory.parent) as directory:
        # PBG saves a checkpoint after each edge path, and resumes at the path with that index.
        edge_paths: list[str] = []
        for index, (edges, epochs) in enumerate(stages):
            (stage_directory := directory / str(index)).mkdir()
            pbg_files.write_edges(stage_directory, layout, {Split.TRAIN: edges})
            edge_paths += [str(stage_directory / "train")] * epochs
        overrides: dict[str, Any] = {
            "checkpoint_path": str(checkpoint_directory),
            "edge_paths": edge_paths[:1],
        }
        if len(stages) > 1:
            overrides |= {"edge_paths": edge_paths, "num_epochs": 1}
        pbg_files.write_config(directory, layout.build_config(directory, settings | overrides))
        pbg_files.write_names(directory, layout, context.graph.ids)
        context.progress(label, finished_epochs, len(edge_paths))
        for epoch, duration in enumerate(run_pbg(directory / "config.json"), finished_epochs + 1):
            seconds += duration
            context.progress(label, epoch, len(edge_paths))
    return seconds
