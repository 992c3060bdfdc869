"""A seeded catalogue of MOOCCube's shape, for timing. Its text is word salad on topics.

At scale 1 it has 700 courses, 40,000 lectures of 1,400 words, 100,000 concepts and 5 million views.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from wordfreq import top_n_list

_TOPIC = 400  # concepts that a course mostly draws on
_NAMED_SHARE = 0.03  # of a text's words


def generate_catalogue(
    directory: Path, scale: float = 1.0, words: int = 1400, seed: int = 0
) -> Path:
    """Write the tables into `directory`."""
    rng = np.random.default_rng(seed)
    courses, lectures, concepts, views = (
        max(2, round(count * scale)) for count in (700, 40_000, 100_000, 5_000_000)
    )
    vocabulary = pl.Series([word for word in top_n_list("en", 12_000) if word.isalpha()])
    rare = vocabulary[2000:]
    codes = rng.choice(len(rare) ** 2, concepts, replace=False)
    names = rare[codes // len(rare)] + " " + rare[codes % len(rare)]
    tokens = pl.concat([vocabulary, names])

    def sample_zipf(count: int, size: int | tuple[int, int]) -> np.ndarray:
        """Numbers below `count`, by Zipf's law."""
        return (count ** rng.random(size)).astype(np.int64) - 1

    def texts(topics: np.ndarray, length: int, named_share: float) -> pl.Series:
        parts = []
        for block in np.array_split(topics, 1 + len(topics) * length // 2_000_000):
            shape = len(block), length
            on_topic = (block[:, None] + sample_zipf(_TOPIC, shape)) % concepts
            named = np.where(rng.random(shape) < 0.85, on_topic, sample_zipf(concepts, shape))
            plain = sample_zipf(len(vocabulary), shape)
            chosen = np.where(rng.random(shape) < named_share, len(vocabulary) + named, plain)
            parts.append(tokens[chosen.ravel()].reshape(shape).arr.join(" ") + ".")
        return pl.concat(parts)

    sizes = rng.lognormal(0, 0.7, courses)
    course = np.sort(rng.choice(courses, lectures, p=sizes / sizes.sum()))
    topics = np.arange(lectures) * concepts // lectures
    lecture_ids = "v" + pl.int_range(lectures, eager=True).cast(pl.String)

    # A learner starts at a lecture, mostly goes on to the next, and sometimes jumps.
    activity = rng.lognormal(0, 1, max(3, views // 100))
    learners = np.sort(rng.choice(len(activity), views, p=activity / activity.sum()))
    jumps = np.flatnonzero((rng.random(views) < 0.1) | (np.diff(learners, prepend=-1) != 0))
    landings = rng.permutation(lectures)[sample_zipf(lectures, len(jumps))]
    walked = np.cumsum(rng.choice([1, 2, -1, 3], views, p=[0.72, 0.1, 0.12, 0.06]))
    watched = walked + np.repeat(landings - walked[jumps], np.diff(jumps, append=views))

    tables = {
        "concepts": {"name": names, "description": texts(np.arange(concepts), 24, 0.12)},
        "lectures": {
            "id": lecture_ids,
            "course": course,
            "module": np.arange(lectures) // 6,
            "title": names[topics],
            "text": texts(topics, words, _NAMED_SHARE),
        },
        "views": {"learner": learners, "lecture": lecture_ids[watched % lectures]},
    }
    directory.mkdir(parents=True, exist_ok=True)
    for name, columns in tables.items():
        pl.DataFrame(columns).write_csv(directory / f"{name}.csv")
    return directory


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--words", type=int, default=1400, help="of each lecture")
    parser.add_argument("--seed", type=int, default=0)
    generate_catalogue(**vars(parser.parse_args()))
