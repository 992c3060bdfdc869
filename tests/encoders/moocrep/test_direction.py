from dataclasses import replace

import numpy as np
import pytest
import torch

from encoders.moocrep.config import MoocrepConfig
from encoders.moocrep.direction import append_directed_columns
from kg import sample
from kg.construction.mention_index import MentionIndex
from kg.utils.arrays import normalize_rows
from kg.views import Views
from pipelines.build import build
from pipelines.pretrain import pretrain
from tests.devices import assert_reproduced


@pytest.fixture(scope="module")
def graph():
    return build(sample.FOLDER)


def sample_text_vectors(graph):
    return normalize_rows(np.random.default_rng(0).normal(size=(len(graph.ids), 24))).astype("f")


def test_mention_index_takes_definitions_from_descriptions_or_else_lectures(write_source):
    graph = build(
        write_source(
            concepts_csv="name,description\nlimit,Of a function.\nfunction,A rule.\nslope,\n",
            lectures_csv="id,course,title,text\na,c,A,Slope or function\n"
            "b,c,B,Slope: a limit of slopes",
        )
    )
    definition_matrix = MentionIndex(graph).definitions.opening.toarray()
    assert {(graph.ids[b], graph.ids[a]) for b, a in np.argwhere(definition_matrix)} == {
        ("limit", "function"),
        ("slope", "limit"),
    }


def test_append_directed_columns_gives_prerequisites_larger_norms(graph):
    text = sample_text_vectors(graph)
    norms = np.linalg.norm(
        append_directed_columns(graph, text, text, MoocrepConfig(), None, 0), axis=1
    )
    first, second, _ = graph.curriculum.prerequisites[graph.curriculum.prerequisites[:, 2] == 1].T
    assert (norms[first] > norms[second]).mean() > 0.85


def test_append_directed_columns_preserves_nearest_neighbors(graph):
    text = sample_text_vectors(graph)
    text[20:40] = text[:20]  # duplicates, regardless of generality
    vectors = normalize_rows(
        append_directed_columns(graph, text, text, MoocrepConfig(), None, 0)[:40]
    )
    assert ((vectors @ vectors.T - np.eye(40)).argmax(1) == (np.arange(40) + 20) % 40).all()


@pytest.mark.parametrize("dim", [2, 8, 50, 300])
def test_append_directed_columns_returns_dim_columns(graph, dim):
    text = sample_text_vectors(graph)
    assert append_directed_columns(graph, text, text, MoocrepConfig(), dim, 0).shape == (81, dim)


def test_pretrain_ignores_labels_and_views(graph, tiny_encoder, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    unlabeled = replace(graph.curriculum, prerequisites=np.zeros((0, 3), int), views=Views())
    tables = [
        pretrain(g, encoder=tiny_encoder, epochs=1)
        for g in (graph, replace(graph, curriculum=unlabeled))
    ]
    assert_reproduced(tables[0].vectors, tables[1].vectors)


def test_graph_encoder_embeds_unseen_lectures(graph):
    pytest.importorskip("torch_geometric")
    from encoders.moocrep.gnn import GraphNetwork, build_gnn_inputs
    from encoders.moocrep.training import train_moocrep

    text, unseen_lectures = sample_text_vectors(graph), np.arange(40, 77, 4)
    training_graph = replace(
        graph, splits=np.isin(graph.edges[:, ::2], unseen_lectures).any(axis=1).astype(np.uint8)
    )
    masked_text = text.copy()
    masked_text[unseen_lectures] = text[unseen_lectures - 1]
    torch.manual_seed(0)
    network = GraphNetwork(
        training_graph, training_graph.edges[training_graph.splits == 0], masked_text, 0.01, "cpu"
    )
    train_moocrep(
        training_graph, masked_text, MoocrepConfig(epochs=40, margin=0.3), network=network
    )
    with torch.no_grad():
        vectors = normalize_rows(
            network.encoder(*build_gnn_inputs(graph, graph.edges, text)).numpy()
        )
    lectures, _, concepts = graph.edges[(graph.edges[:, 1] == 0) & (training_graph.splits == 1)].T
    cosines = vectors @ vectors[:40].T
    assert cosines[lectures, concepts].mean() > cosines[unseen_lectures].mean() + 0.1
