"""Splitting of lectures into passages, their positions, and links."""

import random
from dataclasses import replace
from itertools import pairwise

import pytest

from kg import sample
from kg.anchors import Anchor, encode_anchors, encode_cues
from kg.passages import Position, build_passage_index, find_passage, locate_offset, split_lecture
from kg.urls import build_link, sanitize_url
from pipelines.build import build

VIDEO = "https://example.org/v.mp4"


@pytest.fixture(scope="module")
def graph():
    return build(sample.FOLDER, builtin_ontology=False)


def replace_first_lecture(graph, text, anchors=(), url=""):
    node, padding = graph.lecture_nodes[0], [""] * (len(graph.lecture_nodes) - 1)
    curriculum = replace(
        graph.curriculum,
        lecture_urls=[url, *padding],
        lecture_anchors=[encode_anchors(anchors), *padding],
    )
    texts = [*graph.texts[:node], text, *graph.texts[node + 1 :]]
    return replace(graph, texts=texts, curriculum=curriculum), node


def split_text(graph, text, anchors=()):
    spans = split_lecture(*replace_first_lecture(graph, text, anchors))
    return [text[start:stop] for start, stop in spans]


def test_graph_without_anchors_gives_passages_without_positions(graph):
    index = build_passage_index(graph)
    passages = [index.get_passage(graph, row) for row in range(len(index))]
    assert [passage.text for passage in passages] == list(index.iterate_texts(graph))
    assert {passage.position for passage in passages} == {Position()}
    assert {passage.lecture_node for passage in passages} == set(graph.lecture_nodes)


@pytest.mark.parametrize(
    ("unit", "min_length", "max_length"),
    [("A sentence has six whole words. ", 800, 1200), ("极限是微积分的基础。", 250, 420)],
)
def test_split_lecture_cuts_at_sentence_ends(graph, unit, min_length, max_length):
    passages = split_text(graph, unit * 300)
    assert all(passage.endswith(unit.strip()) for passage in passages)
    assert all(min_length <= len(passage) <= max_length for passage in passages)


def test_split_lecture_cuts_unpunctuated_speech_at_cues(graph):
    cue = "first we take the slope of this line "
    cues = encode_cues((index * len(cue), 2.0 * index) for index in range(100))
    passages = split_text(graph, cue * 100, [Anchor(cues=cues)])
    assert len(passages) == 4
    assert all(passage.startswith("first") for passage in passages)


def test_split_lecture_cuts_at_long_pauses(graph):
    cues = encode_cues([(0, 1), (4, 3), (7, 5), (8, 600), (13, 602)])
    assert split_text(graph, "one two three", [Anchor(cues=cues)]) == ["one two", "three"]


def test_heading_without_text_joins_its_neighbor(graph):
    text = "Unit\nLimits\nThey exist.\nSums\nThey grow.\nExercises"
    anchors = [
        Anchor(text.index(name), heading=name) for name in ("Unit", "Limits", "Sums", "Exercises")
    ]
    assert split_text(graph, text, anchors) == [
        "Unit\nLimits\nThey exist.",
        "Sums\nThey grow.\nExercises",
    ]
    assert locate_offset(*replace_first_lecture(graph, text, anchors), 0).heading == "Limits"


@pytest.mark.parametrize("seed", range(20))
def test_passages_partition_any_text(graph, seed):
    rng = random.Random(seed)
    tokens = rng.sample(["word ", "End. ", "\n", "字", "。", "x" * 90, "  "], rng.randint(1, 4))
    text = "".join(rng.choices(tokens, k=rng.randint(0, 2000)))
    anchors = []
    for offset in sorted(rng.sample(range(len(text)), min(len(text), 3))):
        points = [(index, rng.uniform(0, 900)) for index in range(0, len(text) - offset, 70)]
        anchors.append(
            rng.choice([Anchor(offset, page=2), Anchor(offset, cues=encode_cues(points))])
        )
    changed, node = replace_first_lecture(graph, text, anchors)
    spans = split_lecture(changed, node)
    assert all(left[1] <= right[0] for left, right in pairwise(spans))
    assert all(0 < stop - start <= 1500 for start, stop in spans)
    assert "".join("".join(text[a:b] for a, b in spans).split()) == "".join(text.split())
    for start, stop in spans[:5]:
        assert find_passage(changed, node, stop - 1).start_offset == start


def test_locate_offset_gives_the_times_of_the_enclosing_cues(graph):
    anchors = [Anchor(cues=encode_cues([(0, 1.5), (4, 3725.25), (8, 3730), (13, 3733)]))]
    changed, node = replace_first_lecture(graph, "one two three", anchors, VIDEO)
    position = locate_offset(changed, node, 5, 7)
    assert position == Position(3725.2, 3730, url=f"{VIDEO}#t=3725")
    assert position.format_label() == "1:02:05"
    assert locate_offset(changed, node, 0, 13).end == 3733


def test_one_address_for_two_videos_gets_no_time(graph):
    anchors = [Anchor(0, cues="0:1.0"), Anchor(4, cues="0:9.0")]
    changed, node = replace_first_lecture(graph, "one\ntwo", anchors, VIDEO)
    assert locate_offset(changed, node, 4) == Position(9, 9, url=VIDEO)


@pytest.mark.parametrize(
    ("url", "position", "suffix"),
    [
        ("https://youtu.be/abc", {"seconds": 61.9}, "?t=61"),
        ("https://www.youtube.com/watch?v=a", {"seconds": 0}, "&t=0"),
        ("https://www.youtube.com/embed/a", {"seconds": 5}, "?start=5"),
        ("https://www.youtube.com/watch?v=a", {"page": 2, "fragment": "x"}, ""),
        ("https://notyoutube.com/watch?v=a", {"seconds": 5}, "#t=5"),
        ("https://example.org/a.PDF?v=1", {"page": 3}, "#page=3"),
        ("https://example.org/a.pptx", {"page": 3}, ""),
        ("https://example.org/a", {"fragment": 'é "'}, "#%C3%A9%20%22"),
        ("https://example.org/#/lecture/4", {"seconds": 5}, ""),
    ],
)
def test_build_link(url, position, suffix):
    assert build_link(url, **position) == url + suffix


def test_build_link_replaces_an_earlier_time():
    assert build_link("https://youtu.be/a?t=1s&list=b", 7) == "https://youtu.be/a?list=b&t=7"


@pytest.mark.parametrize(
    "url",
    [
        "javascript:alert(1)",
        "file:///home/me/a.mp4",
        "//example.org/a",
        "https://me:secret@example.org/",
        "https://example.org:port/",
        "https://exam\nple.org/",
        "http://localhost:8000/a",
        "http://127.0.0.1/a",
        "http://127.1/a",
        "http://[::1]/a",
        "https://example.org/a?X-Amz-Signature=1",
        "https://example.org/a?id=1&wstoken=1",
        "https://example.org/a?verifier=1",
        "https://example.org/a?api_key=1",
        "https://example.org/a;jsessionid=1",
        "https://example.org/a#access_token=1",
        "https://example.org/go?to=https%3A%2F%2Fexample.com%2F%3Fpwd%3D1",
        "https://example.org/tokenpluginfile.php/1/a.mp4",
        "https://vimeo.com/123/0a1b2c3d4e",
    ],
)
def test_sanitize_url_rejects(url):
    assert sanitize_url(url) == ""


def test_sanitize_url_keeps_public_addresses():
    url = "https://例子.cn/tokens/a?v=1&monkey=2&author=3&design=4"
    assert sanitize_url(url) == url
    assert sanitize_url(' HTTPS://example.org/a b"<.pdf ') == "https://example.org/a%20b%22%3C.pdf"


@pytest.mark.parametrize(
    "url", ["http://lms/a", "https://wiki.corp.internal/a", "http://10.0.0.4/a"]
)
def test_sanitize_url_keeps_an_intranet_address(url):
    assert sanitize_url(url) == url
