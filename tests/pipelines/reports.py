"""Small catalogues with known curriculum faults, and helpers for report tests."""

import csv
import json
import re
from dataclasses import replace

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from kg.anchors import Anchor, encode_anchors, encode_cues
from kg.graph import LECTURE
from kg.table import EmbeddingTable, save_table
from pipelines.build import build
from pipelines.inputs import resolve_graph

COMBUSTION_TEXT = (
    "Combustion gives off heat and light. We burn a candle under a jar, watch the flame go out, "
    "and weigh the soot and water that combustion leaves behind."
)
SAFETY_TEXT = (
    "Wear goggles and gloves at the bench, tie back long hair, label every flask, and learn where "
    "the eyewash and the fire blanket hang before you start."
)
# Biology uses enzymes two lectures too early, and never teaches the molecule. Two lectures recur.
SCIENCE = {
    "concepts": [
        ("name", "description"),
        ("enzyme", "A protein that speeds a reaction."),
        ("glycolysis", "The splitting of sugar, one enzyme after another."),
        ("osmosis", "The passage of each water molecule through a membrane."),
        ("molecule", "Atoms that are bound together."),
        ("combustion", "Burning."),
    ],
    "lectures": [
        ("id", "course", "title", "text"),
        ("b1", "bio", "Glycolysis", "In glycolysis an enzyme splits sugar. Glycolysis is quick."),
        ("b2", "bio", "Osmosis", "By osmosis, a molecule of water crosses. Osmosis swells cells."),
        ("b3", "bio", "Enzymes", "An enzyme is a protein. Each enzyme speeds one reaction."),
        ("b4", "bio", "Fire", COMBUSTION_TEXT),
        ("b5", "bio", "Safety", SAFETY_TEXT),
        ("c1", "chem", "Molecules", "A molecule holds atoms. Every molecule has a shape."),
        ("c2", "chem", "Flames", COMBUSTION_TEXT),
        ("c3", "chem", "In the laboratory", SAFETY_TEXT),
    ],
    "prerequisites": [
        ("prerequisite", "concept"),
        ("enzyme", "glycolysis"),
        ("molecule", "osmosis"),
    ],
}


def write_graph_and_table(directory, tables):
    """Write the graph of `tables` and an embedding table of character n-gram TF-IDF vectors."""
    source = directory / "source"
    source.mkdir(parents=True)
    for name, rows in tables.items():
        with (source / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    graph = build(source, directory / "graph.h5")
    tfidf = TfidfVectorizer(analyzer="char", ngram_range=(2, 4)).fit_transform(
        graph.get_documents()
    )
    vectors = tfidf.toarray() @ np.linalg.svd(tfidf.toarray(), full_matrices=False)[2].T
    vectors = np.pad(vectors, ((0, 0), (0, 8))).astype(np.float32)
    table = EmbeddingTable(graph.types, graph.ids, vectors, "text", {}, graph.fingerprint)
    save_table(table, directory / "table.h5")
    return directory / "graph.h5", directory / "table.h5"


def load_graph_with_moments(path):
    """Load a graph in which every lecture is a video whose text starts at 1:05."""
    graph = resolve_graph(path)
    ids = graph.ids[graph.get_node_slice(LECTURE)]
    anchors = encode_anchors([Anchor(cues=encode_cues([(0, 65.0), (5000, 66.0)]))])
    urls = [f"https://video.example/{id_}" for id_ in ids]
    curriculum = replace(graph.curriculum, lecture_urls=urls, lecture_anchors=[anchors] * len(ids))
    return replace(graph, curriculum=curriculum)


def read_page_data(page):
    """Return the JSON payload of the report at `page`."""
    match = re.search(r'<script id="data"[^>]*>(.*?)</script>', page.read_text("utf-8"))
    return json.loads(match[1])
