"""The contract of `EmbeddingMethod`, for every registered method."""

import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest

from encoders.links.held_out import create_split_task
from encoders.options import Hyperparameter, InitializationConfig, collect_options
from encoders.registry import METHODS, load_method
from encoders.retrieval.text_projection import TextProjection
from kg.errors import InputError
from kg.graph import Split
from kg.graph_file import load_graph
from kg.table import load_table, save_table
from pipelines.pretrain import pretrain, recorded_options
from pipelines.update import update
from tests.devices import assert_reproduced

ROOT = Path(__file__).parents[2]
OPTIONAL_PACKAGES = {"gnn": "torch_geometric", "pbg": "torchbiggraph"}
DIM = 16
pytestmark = pytest.mark.usefixtures("use_one_thread")


@pytest.fixture(scope="module")
def graph(sample_files):
    return load_graph(sample_files[0])


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    pytest.importorskip(OPTIONAL_PACKAGES.get(request.param, "numpy"))
    return load_method(request.param)


@pytest.fixture(scope="module")
def options(method, tiny_encoder):
    values = {"dim": DIM, "epochs": 1, "encoder": tiny_encoder}
    return {name: values[name] for name in collect_options(method.config_classes) if name in values}


@pytest.fixture(scope="module")
def table(graph, method, options):
    return pretrain(graph, method=method.name, edges="train", seed=3, **options)


def test_fit_returns_a_finite_vector_for_each_node(graph, table):
    assert (table.vectors.shape, table.vectors.dtype) == ((len(graph.ids), DIM), np.float32)
    assert np.isfinite(table.vectors).all()
    assert len(np.unique(table.vectors, axis=0)) > len(graph.ids) // 2


def test_fit_records_settings_that_survive_saving(method, options, table, tmp_path):
    save_table(table, tmp_path / "table.h5")
    loaded = load_table(tmp_path / "table.h5")
    assert (loaded.method, loaded.settings) == (method.name, table.settings)
    assert loaded.settings["given"] == list(options)
    assert recorded_options(loaded).items() >= (options | {"seed": 3}).items()


def test_fit_is_reproduced_by_the_recorded_options(graph, method, table):
    if method.name == "pbg":
        pytest.skip("torchbiggraph takes no seed")
    assert_reproduced(pretrain(graph, **recorded_options(table)).vectors, table.vectors)


def test_fit_rejects_each_option_below_its_range(graph, method):
    declarations = collect_options(method.config_classes)
    assert all(option.help for option in declarations.values())
    for name, option in declarations.items():
        if option.value_type in (int, float):
            with pytest.raises(InputError, match=f"{name} is .* expected a number from"):
                pretrain(graph, method=method.name, **{name: option.bounds[0] - 1})


def test_fold_in_changes_only_the_edited_node(graph, table, tiny_encoder):
    edited = replace(graph, texts=["The slope of a tangent line.", *graph.texts[1:]])
    vectors = update(edited, table, encoder=tiny_encoder).table.vectors
    assert np.isfinite(vectors).all()
    assert np.flatnonzero((vectors != table.vectors).any(axis=1)).tolist() == [0]


def test_text_projection_maps_text_to_the_semantic_columns(graph, table, tiny_encoder):
    nodes = np.arange(len(graph.ids))
    projection = TextProjection(graph, table, (nodes, nodes), tiny_encoder)
    vectors = projection.project_texts(["limit", "gradient descent"])
    assert vectors.shape == (2, table.semantic_dim)
    assert np.isfinite(vectors).all() and (vectors[0] != vectors[1]).any()


def test_compute_ranks_ranks_both_ends_of_each_edge(graph, method, table):
    edges = graph.get_split_edges(Split.TEST)
    ranks = method.compute_ranks(table, create_split_task(graph, Split.TEST), edges, "cpu")
    assert ranks.shape == (len(edges), 2)
    assert 1 <= ranks.min() < ranks.max() <= len(graph.ids)


def test_collect_all_options_imports_no_numerical_library():
    script = (
        "import sys, pipelines.cli, encoders.registry as registry; registry.collect_all_options(); "
        "print(*{'numpy', 'numba', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).strip() == b""


def test_root_help_imports_no_method():
    script = "import sys; sys.modules['encoders'] = None; from pipelines.cli import main; main()"
    assert b"pretrain" in subprocess.check_output(
        [sys.executable, "-c", script, "--help"], cwd=ROOT
    )


def test_collect_options_rejects_two_declarations_of_one_name():
    @dataclass
    class ConflictingConfig:
        dim: Annotated[float, Hyperparameter("Another meaning.")] = 1.0

    with pytest.raises(TypeError, match=r"ConflictingConfig\.dim conflicts"):
        collect_options([InitializationConfig, ConflictingConfig])
