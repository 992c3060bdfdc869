"""The query context and the disk caches save time, and never change a result."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from encoders.prerequisites.inference import PrerequisiteInference
from pipelines.context import QueryContext
from pipelines.paths import find_path
from pipelines.prerequisites.queries import PrerequisiteQueries
from pipelines.recommend import Recommender


def find_unlabelled_path(files):
    context = QueryContext(*files)
    return find_path(context, context.get_prerequisites([]), "gradient descent")


QUERIES = {
    "path": find_unlabelled_path,
    "recommend": lambda files: Recommender(*files).after(["algebra-1"]),
}


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("KG_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_queries_are_unchanged_by_a_shared_or_corrupt_cache(sample_files, cache_directory, query):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(query, [sample_files] * 2)
    assert first == second == query(sample_files)
    path = max(cache_directory.glob("*.sqlite"))  # the query's own sorts after the ontology's
    with closing(sqlite3.connect(path)) as database, database:
        oldest = "rowid = (SELECT min(rowid) FROM vectors)"
        database.execute(f"UPDATE vectors SET vector = zeroblob(length(vector)) WHERE {oldest}")
    assert query(sample_files) == first
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert query(sample_files) == first


def test_prerequisite_graph_restores_the_dag_and_cycles(sample_files, cache_directory, monkeypatch):
    cache_directory.mkdir()
    labels = cache_directory / "labels.csv"
    labels.write_text("prerequisite,concept\nlimit,basis\nbasis,limit\nvector,matrix\n")

    def run_queries():
        context = QueryContext(*sample_files)
        prerequisites = context.get_prerequisites(labels)
        return {
            "path": find_path(context, prerequisites, "gradient"),
            "rows": PrerequisiteQueries(prerequisites).get_direct_pairs().rows(),
            "out_edges": list(prerequisites.dag.edges.data()),
            "in_edges": list(prerequisites.dag.in_edges),
            "warnings": prerequisites.warnings,
        }

    expected = run_queries()
    monkeypatch.delattr(PrerequisiteInference, "infer_dag")
    assert "form the cycle" in expected["warnings"][0]
    assert run_queries() == expected


def test_get_prerequisites_caches_each_max_direct_separately(sample_files, cache_directory):
    context = QueryContext(*sample_files)
    dags = [context.get_prerequisites([], max_direct=count).dag for count in (1, 3)]
    assert [max(degree for _, degree in dag.in_degree) for dag in dags] == [1, 3]


def test_query_context_shares_its_indexes(sample_files):
    context = QueryContext(*sample_files)
    assert context.get_prerequisites() is context.get_prerequisites()
    assert context.get_prerequisites([]) is not context.get_prerequisites()
    assert context.get_node_finder("course") is context.get_node_finder("course")
    assert context.pair_features.mention_index is context.mention_index
