import shutil
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import mooc_kg
from encoders.retrieval.text_projection import TextProjection
from encoders.text.encoder import TextEncoder
from kg.errors import InputError
from kg.graph_file import load_graph
from pipelines.similar import SimilarityIndex

MISMATCH = "is not the text model that the table was trained with"


@pytest.fixture
def graph(sample_files):
    return load_graph(sample_files[0])


@pytest.fixture
def directory(tiny_encoder, tmp_path):
    return shutil.copytree(tiny_encoder, tmp_path / "model")


def train_table(graph, directory, has_checksum, **options):
    table = mooc_kg.pretrain(graph, encoder=str(directory), **options)
    settings = table.settings | TextEncoder(str(directory)).get_settings(None)
    if not has_checksum:  # as written by 0.4.0
        del settings["encoder_checksum"]
    return replace(table, settings=settings)


def perturb_weights(directory, scale):
    weights, rng = load_file(directory / "model.safetensors"), np.random.default_rng(0)
    for array in weights.values():
        array += scale * rng.standard_normal(array.shape, np.float32)
    save_file(weights, directory / "model.safetensors")


def search_text(graph, table, encoder=None):
    return (
        SimilarityIndex(graph, table, encoder and str(encoder))
        .query_texts(["slope"])
        .nodes.tolist()
    )


@pytest.mark.parametrize(
    ("has_checksum", "scale", "options"),
    [
        (True, 1e-4, {"method": "bert"}),
        (True, 1e-4, {"method": "bert", "dim": 8}),
        (False, 0.02, {"method": "bert"}),
        (False, 0.1, {}),
    ],
)
def test_text_projection_accepts_moved_model_and_rejects_changed_weights(
    graph, directory, has_checksum, scale, options
):
    table = train_table(graph, directory, has_checksum, **options)
    expected = search_text(graph, table)
    moved = directory.rename(directory.with_name("moved"))
    assert search_text(graph, table, moved) == expected
    perturb_weights(moved, scale)
    with pytest.raises(InputError, match=MISMATCH):
        search_text(graph, table, moved)
    moved.rename(directory)
    with pytest.raises(InputError, match=MISMATCH):
        search_text(graph, table)


def test_text_projection_compares_with_named_model_without_checksum(graph, directory, tiny_encoder):
    table = train_table(graph, tiny_encoder, False, method="bert", dim=8)
    assert search_text(graph, table, directory) == search_text(graph, table)
    perturb_weights(directory, 1e-4)
    with pytest.raises(InputError, match=MISMATCH):
        search_text(graph, table, directory)


def test_text_projection_rejects_unreadable_query(sample_files):
    with pytest.raises(InputError, match="cannot read the language of '函数的极限'"):
        mooc_kg.load(*sample_files).search(["slope", "函数的极限"])


def test_text_projection_rejects_only_unreadable_text_that_is_new(graph, tiny_encoder):
    changed = replace(graph, names=["极限", *graph.names[1:]], texts=["", *graph.texts[1:]])
    anchors, nodes = (np.arange(1, 20),) * 2, np.array([0])
    table = mooc_kg.pretrain(graph, method="bert", encoder=tiny_encoder)
    with pytest.raises(InputError, match=f"cannot read the language of '{graph.ids[0]}'"):
        TextProjection(changed, table, anchors).project_nodes(nodes)
    table = mooc_kg.pretrain(changed, method="bert", encoder=tiny_encoder)
    vectors = TextProjection(changed, table, anchors).project_nodes(nodes)
    np.testing.assert_allclose(vectors, table.vectors[:1], atol=1e-6)
