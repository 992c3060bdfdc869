"""A new method with its own option takes one file and one registry line."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mooc_kg
from encoders.registry import METHODS
from kg.errors import InputError
from kg.graph_file import load_graph, save_graph
from kg.table import load_table

METHOD_FILE = """
from dataclasses import asdict, dataclass
from typing import Annotated

from encoders.base import EmbeddingMethod, TrainingResult
from encoders.options import Dim, Hyperparameter


@dataclass(frozen=True)
class SphereConfig:
    dim: Dim = 4
    radius: Annotated[float, Hyperparameter("Norm of every vector.", (0, 10))] = 1.0


class SphereMethod(EmbeddingMethod):
    config_classes = (SphereConfig,)

    def fit(self, context):
        config = context.override_config(SphereConfig())
        vectors = config.radius * context.sample_random_vectors(config.dim)
        return TrainingResult(vectors, asdict(config))

    def fold_in(self, context):
        config = context.restore_config(SphereConfig())
        vectors = context.vectors[context.stale_nodes]
        vectors[:, 0] = config.radius
        return vectors, None
"""
REGISTRY_ENTRY = {"sphere": "sphere_method:SphereMethod"}


@pytest.fixture(autouse=True)
def write_method_file(tmp_path):
    (tmp_path / "sphere_method.py").write_text(METHOD_FILE)


@pytest.fixture
def run_kg(tmp_path):
    """Run ``kg`` in a process whose registry has the new entry, and return its output."""
    script = (
        f"from encoders.registry import METHODS; METHODS.update({REGISTRY_ENTRY}); "
        "from pipelines.cli import main; main()"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}

    def run_command(*arguments):
        command = [sys.executable, "-c", script, *map(str, arguments)]
        root = Path(__file__).parents[2]
        return subprocess.check_output(command, cwd=root, env=environment, text=True)

    return run_command


def assert_radius(table, expected):
    assert table.settings["radius"] == expected
    np.testing.assert_allclose(np.linalg.norm(table.vectors, axis=1), expected, rtol=1e-5)


def test_cli_takes_the_new_option_from_a_flag_toml_and_a_table(run_kg, sample_files, tmp_path):
    help_text = run_kg("pretrain", "--help")
    assert all(text in help_text for text in ("sphere", "--radius", "Norm of every vector."))
    config = tmp_path / "kg.toml"
    config.write_text('[pretrain]\nmethod = "sphere"\nradius = 3.0\n')
    for name, arguments, expected in [
        ("flag.h5", ["--method", "sphere", "--radius", 2], 2),
        ("toml.h5", ["--config", config], 3),
        ("table.h5", ["--config", tmp_path / "flag.h5"], 2),
    ]:
        run_kg("pretrain", sample_files[0], "-o", tmp_path / name, *arguments)
        assert_radius(load_table(tmp_path / name), expected)


def test_api_and_update_use_the_new_method(run_kg, sample_files, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(METHODS, "sphere", REGISTRY_ENTRY["sphere"])
    graph = load_graph(sample_files[0])
    graph_path, old_path, new_path = (tmp_path / f"{name}.h5" for name in ("graph", "old", "new"))
    assert_radius(mooc_kg.pretrain(graph, method="sphere"), 1)
    assert_radius(mooc_kg.pretrain(graph, old_path, method="sphere", radius=5), 5)
    with pytest.raises(InputError, match="radius is 11, expected a number from 0 to 10"):
        mooc_kg.pretrain(graph, method="sphere", radius=11)

    save_graph(replace(graph, texts=["An edited definition.", *graph.texts[1:]]), graph_path)
    changes = json.loads(run_kg("update", graph_path, old_path, "-o", new_path, "--json"))
    assert changes["concept"]["edited"] == 1
    assert load_table(new_path).vectors[0].tolist() == [5, 0, 0, 0]
