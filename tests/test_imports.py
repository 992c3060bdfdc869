"""Imports point one way, between the top-level packages and within each of them."""

import ast
from collections import defaultdict
from pathlib import Path

import networkx as nx
import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ("kg", "encoders", "pipelines", "mooc_kg")  # each may import those before it


def iterate_imports(path):
    """Yield the dotted name of every import, also in functions; in `kg`, also for type checks."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    if not path.is_relative_to(ROOT / "kg"):
        tree.body = [node for node in tree.body if not isinstance(node, ast.If)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path}: relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def sibling_imports():
    """For each package, the import graph of its direct children: modules and subpackages."""
    graphs = defaultdict(nx.DiGraph)
    for path in (path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")):
        importer = path.relative_to(ROOT).with_suffix("").parts
        for name in iterate_imports(path):
            for depth, (source, target) in enumerate(zip(importer, name.split("."), strict=False)):
                if source != target:
                    package = importer[:depth]
                    location = ROOT.joinpath(*package, target)
                    is_child = location.is_dir() or location.with_suffix(".py").exists()
                    is_attribute = depth and not is_child  # a name that __init__.py defines
                    graphs[".".join(package)].add_edge(
                        source, "__init__" if is_attribute else target
                    )
                    break
    return graphs


def test_layers_import_only_lower_layers(sibling_imports):
    edges = [edge for edge in sibling_imports[""].edges if edge[1] in LAYERS]
    assert ("pipelines", "kg") in edges
    assert [edge for edge in edges if LAYERS.index(edge[0]) < LAYERS.index(edge[1])] == []


def test_packages_have_no_import_cycles(sibling_imports):
    assert sibling_imports["kg.readers"].has_edge("triples", "tabular")
    for package, graph in sibling_imports.items():
        assert list(nx.simple_cycles(graph)) == [], package


@pytest.mark.parametrize(
    ("importer", "imported"),
    [("readers", "exports"), ("exports", "readers"), ("readers", "mining")],
)
def test_build_stages_are_independent(sibling_imports, importer, imported):
    assert not sibling_imports["kg"].has_edge(importer, imported)
