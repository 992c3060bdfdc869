"""Headerless edge files that resemble headers, weights or word lists."""

from itertools import product

import pytest

from kg.readers.triples.recognition import is_graph_text
from pipelines.build import build

FOOD_WEB = "fox hunts hare;hare eats clover;owl hunts vole;vole eats clover;fox hunts vole"


def build_triples(directory, rows):
    path = directory / "facts.tsv"
    path.write_text(rows.replace(" ", "\t").replace(";", "\n") + "\n")
    graph = build(path)
    return {f"{graph.ids[h]} {graph.relations[r]} {graph.ids[t]}" for h, r, t in graph.edges}


@pytest.mark.parametrize(
    "rows",
    [
        "cause precedes effect;fire causes smoke;smoke causes cough",
        "home link about;about mentions team;team mentions jobs",
        f"author writes book;{FOOD_WEB}",
        f"parent loves child;{FOOD_WEB}",
        f"France capital Paris;{FOOD_WEB}",
        "tea price 2.5;milk price 1.2;tea weight 0.1",
        "ann age 30;ann height 170;bob age 30;bob shoe 30",
    ],
)
def test_build_keeps_every_headerless_triple(tmp_path, rows):
    assert build_triples(tmp_path, rows) == set(rows.split(";"))


@pytest.mark.parametrize(
    "header", ["predator action prey", "parent relations child", "Predator relation Prey"]
)
def test_build_omits_header_with_common_nouns(tmp_path, header):
    assert build_triples(tmp_path, f"{header};{FOOD_WEB}") == set(FOOD_WEB.split(";"))


@pytest.mark.parametrize("separator", ["\t", " "])
def test_is_graph_text_distinguishes_long_word_list_from_edges(tmp_path, separator):
    words = ["".join(letters) for letters in product("bdfgk", "aeiou", "lmnrs")]
    translations = "".join(f"{word}en{separator}{word}ing\n" for word in words)
    edges = "".join(f"{word}{separator}{words[index // 2]}\n" for index, word in enumerate(words))
    assert not is_graph_text(tmp_path / "words.txt", translations)
    assert is_graph_text(tmp_path / "words.txt", edges)
