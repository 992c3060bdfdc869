"""Which held-out splits were read from files, and which were sampled."""

from dataclasses import replace

import h5py
import pytest

from kg.graph import Split
from kg.graph_file import load_graph, save_graph
from kg.readers.triples import read_triples


def build_graph(directory, *table_names):
    paths = {name: [directory / f"{name}.tsv"] for name in ("train", *table_names)}
    for name, (path,) in paths.items():
        path.write_text("".join(f"n{i}\t{name}\tn{j}\n" for i in range(6) for j in range(6)))
    return read_triples(paths)


@pytest.mark.parametrize(
    ("table_names", "expected"),
    [
        ((), (Split.VALID, Split.TEST)),
        (("valid",), (Split.TEST,)),
        (("test",), (Split.VALID,)),
        (("valid", "test"), ()),
    ],
)
def test_save_graph_stores_drawn_splits_outside_the_fingerprint(tmp_path, table_names, expected):
    save_graph(build_graph(tmp_path, *table_names), tmp_path / "graph.h5")
    graph = load_graph(tmp_path / "graph.h5")
    assert graph.drawn_splits == expected
    assert graph.has_given_splits == bool(table_names)
    assert replace(graph, drawn_splits=()).fingerprint == graph.fingerprint


def test_load_graph_treats_splits_as_given_without_the_attribute(tmp_path):
    save_graph(build_graph(tmp_path), tmp_path / "graph.h5")
    with h5py.File(tmp_path / "graph.h5", "r+") as file:
        del file.attrs["drawn_splits"]
    assert load_graph(tmp_path / "graph.h5").has_given_splits
