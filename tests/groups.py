"""A general graph that any link model can learn."""

import numpy as np

from pipelines.build import build

WORDS = ["vector", "limit", "slope", "matrix", "variance", "integral", "equation", "probability"]


def write_groups(directory):
    """Write a graph of 240 nodes in 8 groups, with an intra-group and a next-group relation."""
    rng = np.random.default_rng(0)
    heads, relations, positions = rng.integers([240, 2, 30], size=(6000, 3)).T
    relations[heads % 8 == 7] = 0
    tails = (heads + relations) % 8 + 8 * positions
    (directory / "train.tsv").write_text(
        "".join(map("n{}\tr{}\tn{}\n".format, heads, relations, tails))
    )
    texts = "".join(f"n{node},{WORDS[node % 8]}\n" for node in range(240))
    (directory / "entities.csv").write_text("id,text\n" + texts)
    build(directory, directory / "graph.h5")
    return directory / "graph.h5"
