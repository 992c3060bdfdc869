import subprocess
import sys
from importlib import import_module

import pytest

import mooc_kg


@pytest.mark.parametrize("name", dir(mooc_kg))
def test_mooc_kg_exports_the_object_of_the_defining_module(name):
    if name == "GraphEncoder":
        pytest.importorskip("torch_geometric")
    exported = getattr(mooc_kg, name)
    assert exported is getattr(import_module(getattr(exported, "__module__", "kg")), name)


def test_mooc_kg_lists_the_documented_names():
    expected = """
        build pretrain load Embeddings export evaluate_links evaluate_prerequisites
        evaluate_recommend load_graph load_table recorded_options read_pyg Recommender Graph
        EmbeddingTable AfsMfs cross_validation expanded Lecture ranked_concepts joined sample
    """
    assert set(expected.split()) <= set(mooc_kg.__all__)
    assert set(dir(mooc_kg)) - set(mooc_kg.__all__) == {"GraphEncoder"}


def test_mooc_kg_rejects_an_unknown_name():
    with pytest.raises(AttributeError, match="has no attribute 'absent'"):
        mooc_kg.absent  # noqa: B018


def test_mooc_kg_imports_no_library_until_a_name_is_used():
    script = "import sys, mooc_kg; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "polars", "h5py", "torch", "pipelines", "encoders"} & set(modules)
