"""``kg pretrain``: train an embedding table for a graph. Also runs as a script."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from pipelines.cli import main

    main(["pretrain", *sys.argv[1:]])

from encoders import distributed
from encoders.base import EdgeSelection, EmbeddingMethod, TrainingResult
from encoders.context import TrainingContext
from encoders.hardware import translate_gpu_memory_errors
from encoders.options import collect_options
from encoders.registry import collect_all_options, load_method, select_default_method
from kg import __version__
from kg.construction.source_edges import collect_source_edges
from kg.exports.tensorboard import open_tensorboard_log
from kg.graph import Graph
from kg.io.files import PathLike
from kg.io.output_guard import OutputGuard
from kg.table import EmbeddingTable, load_table, save_table
from kg.training_history import EpochCallback
from kg.utils.progress import Progress, ignore_progress
from pipelines.inputs import (
    GraphLike,
    TableLike,
    collect_input_paths,
    get_display_name,
    resolve_graph,
)

if TYPE_CHECKING:
    from encoders.links.held_out import FineTuningPlan


def pretrain(
    graph: GraphLike,
    output: PathLike | None = None,
    *,
    method: str | None = None,
    edges: EdgeSelection | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
    progress: Progress = ignore_progress,
    callback: EpochCallback | None = None,
    tensorboard: PathLike | None = None,
    **options: Any,
) -> EmbeddingTable:
    """Embed every node of a graph, and write the table to `output` if one is given.

    `options` are the hyperparameters of `method`: the fields of its `config_classes`.

    `edges` is "train" to exclude the edges that ``kg evaluate links`` ranks, or "all". By
    default, link models record the ranks of the graph's drawn splits and are then fine-tuned on
    them, while given splits stay held out. The other methods train on all edges.

    `force` replaces an `output` that was edited or is not a table.

    A link model passes each epoch's `EpochRecord` to `callback`, which stops the training by
    returning True, and logs it in the directory `tensorboard`.

    Within `encoders.distributed.joined`, all ranks train one table, and rank 0 writes it.
    """
    declarations = collect_all_options()
    if unknown_names := [name for name in options if name not in declarations]:
        raise TypeError(f"pretrain() got an unexpected keyword argument {unknown_names[0]!r}")
    output = None if distributed.get_rank() else output
    if output is not None:
        paths = (value for name, value in options.items() if declarations[name].is_input)
        OutputGuard("table", force).check_file(output, collect_input_paths(graph, *paths))
    graph_name, graph = get_display_name(graph), resolve_graph(graph)
    embedder = load_method(method or select_default_method(graph, options))
    options = _validate_options(options, embedder)

    adds_drawn_splits = not edges and embedder.default_edges == "train"
    plan = _plan_fine_tuning(graph) if adds_drawn_splits and options.get("epochs") != 0 else None
    edges = embedder.default_edges and (edges or embedder.default_edges)
    training_graph = _select_training_graph(graph, edges)
    with _open_epoch_callback(embedder, callback, tensorboard) as on_epoch:
        context = TrainingContext(
            training_graph,
            graph_name,
            embedder.name,
            options,
            seed,
            device,
            progress,
            plan,
            on_epoch,
        )
        result = _fit_method(embedder, context)

    # The name of a file is recorded without its directory.
    settings = {
        name: Path(value).name if value and declarations[name].value_type is Path else value
        for name, value in options.items()
    }
    settings |= {"dim": result.vectors.shape[1], "seed": seed}
    settings["edges"] = "all" if plan and not graph.has_given_splits else edges
    if adds_drawn_splits:
        settings["added_splits"] = [split.name.lower() for split in graph.drawn_splits if plan]
    table = EmbeddingTable(
        graph.types,
        graph.ids,
        result.vectors,
        embedder.name,
        settings | {"given": list(options)} | result.settings,
        graph.fingerprint,
        graph.relations if result.relation_vectors is not None else [],
        result.relation_vectors,
        result.biases,
        digests=graph.compute_node_digests(),
        source_edges=collect_source_edges(graph, edges == "all") if edges else None,
        ontology_matches=result.ontology_matches,
        reranker=result.reranker,
        history=result.history,
    ).attach_ranks(result.held_out_ranks)
    if output is not None:
        save_table(table, output)
    if result.checkpoint and distributed.get_rank() == 0:
        result.checkpoint.remove()
    return table


def recorded_options(table: TableLike) -> dict[str, Any]:
    """Return the keyword arguments with which `pretrain` reproduces `table`."""
    table = table if isinstance(table, EmbeddingTable) else load_table(table)
    settings, method = table.settings, load_method(table.method)
    names = {"seed", "edges", *collect_options(method.config_classes)}
    names -= set(method.inferred_options).difference(settings.get("given", names))
    if "added_splits" in settings:  # no value of `edges` selects a link model's default
        names.remove("edges")
    options = {name: settings[name] for name in settings if name in names}
    return {name: value for name, value in options.items() if value is not None} | {
        "method": table.method
    }


def _validate_options(options: dict[str, Any], method: EmbeddingMethod) -> dict[str, Any]:
    """Return the options that `method` declares. Others only warn, so configs are reusable."""
    declarations = collect_options(method.config_classes)
    for name, value in options.items():
        if name in declarations:
            declarations[name].validate_value(name, value)
        else:
            warnings.warn(f"the method {method.name} has no use for {name}={value}", stacklevel=3)
    return {name: value for name, value in options.items() if name in declarations}


@contextmanager
def _open_epoch_callback(
    method: EmbeddingMethod, callback: EpochCallback | None, tensorboard: PathLike | None
) -> Iterator[EpochCallback | None]:
    """Yield a callback that writes rank 0's TensorBoard log, and then calls `callback`."""
    for name, value in (("callback", callback), ("tensorboard", tensorboard)):
        if value and not method.reports_epochs:
            warnings.warn(f"the method {method.name} has no use for {name}", stacklevel=4)
    if not tensorboard or not method.reports_epochs or distributed.get_rank():
        yield callback
        return
    with open_tensorboard_log(tensorboard) as write_record:
        yield lambda record: write_record(record) or (callback(record) if callback else None)


def _select_training_graph(graph: Graph, edges: EdgeSelection | None) -> Graph:
    if edges != "train":
        return graph.merge_splits()
    if not graph.curriculum:
        return graph
    from kg.construction.edges import build_training_graph  # scipy is slow to import

    return build_training_graph(graph)


def _plan_fine_tuning(graph: Graph) -> FineTuningPlan | None:
    """Return None if the drawn splits contain no edge."""
    from encoders.links.held_out import FineTuningPlan  # numba is slow to import

    has_drawn_edges = any(split in graph.splits for split in graph.drawn_splits)
    return FineTuningPlan(graph) if has_drawn_edges else None


def _fit_method(method: EmbeddingMethod, context: TrainingContext) -> TrainingResult:
    if not method.is_distributed and distributed.get_world_size() > 1:
        warnings.warn(
            f"{method.name} runs on rank 0 alone; without torchrun it has every core", stacklevel=3
        )
        with distributed.suspend_process_group():
            return method.fit(context)
    distributed.require_equal_across_ranks(
        {
            "the version of mooc-kg": __version__,
            "the graph": context.get_graph_identity(),
            "the options": context.get_options_identity(),
        }
    )
    with translate_gpu_memory_errors():
        return method.fit(context)
