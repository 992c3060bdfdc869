import numpy as np
import pytest
import torch

from encoders.moocrep.config import MoocrepConfig
from encoders.moocrep.course_encoder import CourseEncoder, split_into_segments
from encoders.moocrep.training import train_moocrep
from kg import sample
from kg.utils.arrays import normalize_rows
from pipelines.build import build


@pytest.fixture(scope="module")
def graph():
    return build(sample.FOLDER)


def sample_initial_vectors(graph):
    return np.random.default_rng(0).normal(size=(len(graph.ids), 16)).astype(np.float32)


@pytest.mark.parametrize(
    ("module_size", "sizes"),
    [(100, [510, 510, 80]), (10, [510, 510, 80]), (5, [325, 325, 325, 125])],
)
def test_split_into_segments_covers_every_lecture_of_a_long_course(
    write_source, module_size, sizes
):
    rows = "".join(f"l{i},c,m{i // module_size},t\n" for i in range(1100))
    courses = split_into_segments(
        build(write_source(lectures_csv="id,course,module,title\n" + rows)).curriculum, 1
    )
    assert [len(segment.lectures) for segment in courses[0]] == sizes
    lectures = torch.randn(1100, 8, requires_grad=True)
    CourseEncoder(8)(lectures, courses, torch.randn(1, 8))[0, 0].backward()
    assert lectures.grad.any(1).all()


def test_course_encoder_depends_on_lecture_order_but_not_on_the_batch(graph):
    torch.manual_seed(0)
    encoder, courses = CourseEncoder(8), split_into_segments(graph.curriculum, 4)
    torch.nn.init.normal_(encoder.output_projection.weight, std=10)
    lectures, text = torch.randn(37, 8), torch.randn(4, 8)
    batched = encoder(lectures, courses, text)
    torch.testing.assert_close(encoder(lectures[9:18], courses[1:2], text[1:2])[0], batched[1])
    assert not torch.allclose(
        encoder(lectures[9:18].flip(0), courses[1:2], text[1:2])[0], batched[1], atol=1e-4
    )


def test_train_moocrep_with_zero_epochs_returns_initial_vectors_and_course_means(graph):
    initial = normalize_rows(sample_initial_vectors(graph))
    vectors = train_moocrep(graph, initial, MoocrepConfig(epochs=0))
    np.testing.assert_allclose(vectors[:77], initial[:77], atol=1e-6)
    np.testing.assert_allclose(
        vectors[77], normalize_rows(initial[40:49].sum(0) + initial[77]), atol=1e-6
    )


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])  # any other name takes the torch path
def test_train_moocrep_raises_endpoint_similarity_for_every_relation(graph, device):
    config = MoocrepConfig(learning_rate=0.05, margin=0.3)
    vectors = train_moocrep(graph, sample_initial_vectors(graph), config, device=device)
    cosines = vectors @ vectors.T
    for relation in range(4):
        heads, _, tails = graph.edges[graph.edges[:, 1] == relation].T
        assert cosines[heads, tails].mean() > cosines[np.ix_(heads, tails)].mean() + 0.03


def test_train_moocrep_makes_complexity_linearly_predictable(graph):
    def compute_residual(weight):
        config = MoocrepConfig(learning_rate=0.05, complexity_weight=weight)
        concepts = train_moocrep(graph, sample_initial_vectors(graph), config)[:40]
        return np.linalg.lstsq(np.insert(concepts, 0, 1, axis=1), graph.complexity)[1][0]

    assert compute_residual(100) < compute_residual(0) / 4
