"""Passage search, and the positions of concepts in lectures."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mooc_kg
from encoders.retrieval.bm25 import Bm25Index, KeywordQuery
from encoders.retrieval.search_index import load_search_index
from encoders.retrieval.terms import TermAnalyzer
from kg.anchors import Anchor, encode_anchors, encode_cues
from kg.errors import InputError
from kg.io.directory_cache import load_cached_directory
from kg.table import EmbeddingTable
from pipelines.build import build
from pipelines.cli.formatting import format_passages, format_path
from pipelines.concept_location import locate_concept, locate_quote
from pipelines.context import QueryContext
from pipelines.paths import find_path
from pipelines.search import search_passages

FILLER = "We now go over some other things on the board today. " * 100
LATE_TEXT = f"A kernel comes later. {FILLER}The kernel trick avoids zebras. Kernels, kernels."
LATE_OFFSET = LATE_TEXT.index("The kernel trick")
LECTURES = [
    ("ml", "late", "Part one", LATE_TEXT),
    ("ml", "named", "Part two", "Next week: the wide margin method. Now, trees and forests."),
    ("ml", "taught", "Part three", "The wide margin method separates classes. " * 4 + FILLER),
    ("ml", "empty", "Quaternions", ""),
    ("ml", "pca", "Part four", "Principal component analysis rotates the data."),
    ("ml", "cpp", "Part five", "We compile C++ with Newton’s method."),
    ("ml", "c", "Part six", "We compile C."),
    ("zh", "gradient", "第一讲", "沿着负方向更新参数，这叫做梯度下降。"),
    ("zh", "scrambled", "第二讲", "下楼梯时温度降低。zebras"),
]


def create_context(graph):
    """Pair `graph` with a table that has no text model."""
    vectors = np.random.default_rng(0).random((len(graph.ids), 4), np.float32)
    table = EmbeddingTable(graph.types, graph.ids, vectors, "random", {}, graph.fingerprint)
    return QueryContext(graph, table)


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    rows = "".join(f'{",".join(row[:3])},"{row[3]}"\n' for row in LECTURES)
    (source / "lectures.csv").write_text(f"course,id,title,text\n{rows}", "utf-8")
    (source / "concepts.csv").write_text("name,aliases\nwide margin method,WMM\nkernel,\n")
    graph = build(source)
    is_timed = [graph.ids[node] == "late" for node in graph.lecture_nodes]
    cues = encode_cues([(0, 2.0), (3000, 300.0), (LATE_OFFSET, 725.0), (len(LATE_TEXT), 730.0)])
    curriculum = replace(
        graph.curriculum,
        lecture_urls=["https://example.org/v.mp4" * timed for timed in is_timed],
        lecture_anchors=[encode_anchors([Anchor(0, cues=cues)]) * timed for timed in is_timed],
    )
    return create_context(replace(graph, curriculum=curriculum))


def search_ids(context, *arguments, **options):
    return [match.id for match in search_passages(context, *arguments, **options)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("What is the wide margin method?", ["taught", "named", "cpp"]),
        ("WMM", ["taught", "named"]),  # an alias in the graph
        ("what is PCA", ["pca"]),  # a synonym in the ontology
        ("quaternion", ["empty"]),
        ("forrests", ["named"]),
        ("newton's", ["cpp"]),
        ("c++", ["cpp"]),
        ("什么是梯度下降？", ["gradient", "scrambled"]),
        ("xylophone", []),
        ("?!", []),
    ],
)
def test_search_ranks_the_expected_lectures(context, query, expected):
    assert search_ids(context, query) == expected


def test_search_returns_the_passage_at_the_end_of_a_long_lecture_with_its_link(context):
    [match] = search_passages(context, "avoiding a zebra", courses=["ml"])
    assert match.text == LATE_TEXT[LATE_OFFSET:]
    assert (match.id, match.start, match.end, match.page) == ("late", 725.0, 730.0, None)
    assert match.url == "https://example.org/v.mp4#t=725"
    output = format_passages([match], ["avoids zebras."])
    assert "12:05  https://example.org/v.mp4#t=725\n       … avoids zebras. …" in output


def test_course_filter_applies_before_the_limit(context):
    assert search_ids(context, "kernel trick zebras", 1) == ["late"]
    assert search_ids(context, "kernel trick zebras", 1, ["zh"]) == ["scrambled"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((" ",), "is empty"),
        (("a" * 2001,), "at most 2,000 characters"),
        (("\udcff",), "not valid Unicode"),
        (("kernel", 0), "k must be >= 1"),
        (("kernel", 1, ["absent"]), "no course 'absent'"),
    ],
)
def test_search_rejects_invalid_arguments(context, arguments, message):
    with pytest.raises(InputError, match=message):
        search_passages(context, *arguments)


@given(st.lists(st.text(max_size=5) | st.sampled_from(["kernel", "梯度", "the", '"', "AND"])))
def test_any_query_gives_distinct_lectures_in_descending_order(context, words):
    matches = search_passages(context, " ".join(["compile", *words]), 4)
    scores = [match.score for match in matches]
    assert 2 <= len({match.id for match in matches}) == len(matches) <= 4
    assert scores == sorted(scores, reverse=True) and scores[0] <= 1


def test_bm25_scores_match_the_formula():
    from tantivy import Document

    index = Bm25Index(None, TermAnalyzer("en"))
    with index.open_writer() as writer:
        for row, text in enumerate(["cats cat dog", "dog"]):
            writer.add_document(Document(row=row, lecture=row, course=0, text=text))
    expected = math.log(1 + 1.5 / 1.5) * 2 * 2.2 / (2 + 1.2 * (0.25 + 0.75 * 3 / 2))
    scores = index.score_rows(KeywordQuery([(("cat",), [])], [], []), 2, [0, 1])
    assert scores == {0: pytest.approx(expected)}


def test_a_changed_alias_does_not_reuse_the_cached_index(context):
    graph = context.graph
    assert search_ids(context, "qqq") == []
    aliases = [["qqq"] * (graph.names[node] == "kernel") for node in graph.concept_nodes]
    curriculum = replace(
        graph.curriculum,
        concept_lists=graph.curriculum.concept_lists | {"aliases": aliases},
    )
    assert search_ids(create_context(replace(graph, curriculum=curriculum)), "qqq") == ["late"]


def test_an_unwritable_cache_gives_an_index_in_memory(context, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KG_CACHE_DIR", str(tmp_path / "file"))
    index = load_search_index(context.graph)
    assert (
        len(index.lecture_keywords.retrieve_rows(KeywordQuery([(("zebra",), [])], [], []), 9)) == 2
    )


def test_directory_cache_rewrites_only_corrupt_and_evicted_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("KG_CACHE_DIR", str(tmp_path))
    writes = []

    def load_entry(key):
        def write(directory):
            writes.append(key)
            (directory / "data").write_text(key)

        return load_cached_directory("kind", key, write, lambda path: (path / "data").read_text())

    assert [load_entry("a"), load_entry("a"), writes] == ["a", "a", ["a"]]
    (tmp_path / "kind" / "a" / "data").write_text("b")
    assert [load_entry("a"), writes] == ["a", ["a", "a"]]
    assert "".join(map(load_entry, "0123456789")) == "0123456789"
    assert sum(path.is_dir() for path in (tmp_path / "kind").iterdir()) == 8


def test_command_api_and_threads_agree_with_a_text_model(kg, sample_files):
    rows = json.loads(kg("search", *sample_files, "the", "chain", "rule", "-k", 3, "--json"))
    assert " ".join(rows[0]) == "id type name score text start end page url"
    assert len(rows) == 3 and "chain rule" in rows[0]["name"].lower()
    frame = mooc_kg.load(*sample_files).search_passages(["the chain rule"], 3)
    assert frame.drop("query", "rank").to_dicts() == rows
    shared = QueryContext(*sample_files)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: search_passages(shared, "the chain rule", 3), range(4)))
    assert [list(map(asdict, matches)) for matches in results] == [rows] * 4
    assert len(search_passages(shared, "xylophone", 2)) == 2  # proposed by their embeddings


def test_a_concept_is_located_where_it_is_taught_and_not_where_it_is_first_named(context):
    graph = context.graph
    lecture = graph.ids.index("late")
    assert locate_concept(graph, lecture, ["Kernel (statistics)"]).start == 725.0
    assert locate_quote(graph, lecture, "…kernel  trick avoids…").start == 725.0
    unnamed = locate_concept(graph, lecture, ["bra", "kern"])
    assert (unnamed.start, unnamed.url) == (None, "https://example.org/v.mp4")


def test_a_path_step_links_to_the_moment(context):
    steps = find_path(context, context.get_prerequisites(), "kernel")
    assert (steps[-1].lecture, steps[-1].start) == ("late", 725.0)
    assert format_path(steps).endswith("  12:05  https://example.org/v.mp4#t=725")
