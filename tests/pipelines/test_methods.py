import numpy as np
import pytest

from encoders.baselines.word_models import tokenize_words
from kg.graph_file import load_graph
from kg.table import load_table
from kg.utils.arrays import normalize_rows
from pipelines.pretrain import pretrain


@pytest.fixture(scope="module")
def graph(sample_files):
    return load_graph(sample_files[0])


def compute_tag_margin(graph, vectors):
    """Return the z-score of the mean lecture-tag cosine among all lecture-concept cosines."""
    lectures, _, concepts = graph.edges[graph.edges[:, 1] == 0].T
    cosines = normalize_rows(vectors) @ normalize_rows(vectors[:40]).T
    return (cosines[lectures, concepts].mean() - cosines[40:77].mean()) / cosines[40:77].std()


@pytest.mark.parametrize("method", ["word2vec", "doc2vec"])
def test_word_model_embeds_lectures_near_their_concepts(graph, method):
    table = pretrain(graph, method=method, dim=32, epochs=200)
    assert compute_tag_margin(graph, table.vectors - table.vectors.mean(0)) > 0.15


def test_word2vec_method_reads_pretrained_vectors(kg, sample_files, tmp_path):
    arguments = ["pretrain", sample_files[0], "-o", tmp_path / "t.h5", "--method", "word2vec"]
    path = tmp_path / "words.txt"
    for header in ("", "3 3\n"):
        path.write_text(header + "vector 1 0 0\nlimit 0 1 0\nfunction 0 0 1\n")
        kg(*arguments, "--word-vectors", path, "--dim", 4)
        assert load_table(tmp_path / "t.h5").settings["word_vectors"] == "words.txt"
    path.write_text("zebra 1 0 0\n")
    assert "none of the catalogue's words" in kg(*arguments, "--word-vectors", path, status=2)


def test_tokenize_words_segments_chinese():
    assert tokenize_words("函数的导数, Chain rule") == ["函数", "的", "导数", "chain", "rule"]


def test_bert_method_equals_untrained_moocrep(graph, tiny_encoder):
    bert = pretrain(graph, method="bert", encoder=tiny_encoder)
    untrained = pretrain(graph, encoder=tiny_encoder, epochs=0, direction=False)
    np.testing.assert_allclose(bert.vectors[:77], untrained.vectors[:77], atol=1e-6)
    assert abs(compute_tag_margin(graph, pretrain(graph, method="random").vectors)) < 0.3


@pytest.mark.parametrize(
    "options",
    [
        {"method": "gnn"},
        {"end_to_end": True, "learning_rate": 0.003, "direction": False},
        {"preset": "paper", "learning_rate": 0.0005, "epochs": 8},
    ],
)
@pytest.mark.filterwarnings("error:.*checkpointing")
def test_moocrep_network_learns_the_edges(graph, tiny_encoder, options):
    pytest.importorskip("torch_geometric")
    before = pretrain(graph, encoder=tiny_encoder, **options | {"epochs": 0})
    after = pretrain(graph, encoder=tiny_encoder, **options)
    assert (
        compute_tag_margin(graph, after.vectors) > compute_tag_margin(graph, before.vectors) + 0.15
    )


def test_moocrep_ablation_changes_the_table(kg, sample_files, tiny_encoder, tmp_path):
    tables = []
    for flag in ("", "--no-explicit", "--no-implicit", "--no-graph-loss", "--no-complexity-loss"):
        options = ["--encoder", tiny_encoder, "--epochs", 1, *flag.split()]
        kg("pretrain", sample_files[0], "-o", tmp_path / "t.h5", *options)
        table = load_table(tmp_path / "t.h5")
        assert not flag or table.settings[flag[5:].replace("-", "_")] is False
        assert all(np.abs(table.vectors - other).max() > 1e-3 for other in tables)
        tables.append(table.vectors)
