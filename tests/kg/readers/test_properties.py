"""What must not change a graph: the order of rows, a file's format, and the process."""

import csv
import gzip
import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from itertools import permutations

import numpy as np
import openpyxl
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from kg import sample
from kg.pair_splits import cross_validation
from kg.views import split_learners
from pipelines.build import build
from tests.kg.readers.exports import OLX, write_bundle
from tests.kg.wikipedia.wiki_server import PAGES, export_xml

IDS = ["007", "7", "1.10", "1.1", "nan", "NA", "null", "a b", "é", "集合", "x,y", "p;q", 'o"k']
WORDS = ["set", "limit", "Größe", "函数", "dot product", "matrix"]
texts = st.lists(st.sampled_from([*WORDS, *IDS, "a\tb", "a\nb", "a|b"]), min_size=1).map(" ".join)


def format_delimited(rows, separator=","):
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows(rows)
    return stream.getvalue()


def create_records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def create_workbook(rows):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(stream)
    return stream.getvalue()


def create_parquet(rows):
    pl.DataFrame(create_records(rows)).write_parquet(stream := io.BytesIO())
    return stream.getvalue()


WRITERS = {
    ".csv": format_delimited,
    ".CSV": lambda rows: format_delimited(rows, ";").encode("utf-8-sig"),
    ".tsv": lambda rows: format_delimited(rows, "\t").encode("utf-16"),
    ".csv.gz": lambda rows: gzip.compress(format_delimited(rows).encode()),
    ".jsonl": lambda rows: "\n".join(map(json.dumps, create_records(rows))),
    ".parquet": create_parquet,
    ".xlsx": create_workbook,
}


def sample_unique(values, min_size=1):
    return st.lists(st.sampled_from(values), min_size=min_size, max_size=25, unique=True)


@st.composite
def generate_catalogue(draw):
    lectures, concepts, courses = (
        draw(sample_unique(IDS, 2)),
        draw(sample_unique(WORDS, 2)),
        IDS[:3],
    )
    course, lecture = st.sampled_from(courses), st.sampled_from(lectures)
    tables = {
        "lectures": [("id", "course", "module", "position", "title", "text")]
        + [
            (id_, draw(course), f"part {index // 3}", index, "Title", draw(texts))
            for index, id_ in enumerate(lectures)
        ],
        "concepts": [("name", "description")] + [(name, draw(texts)) for name in concepts],
        "courses": [("id", "title")] + [(id_, draw(texts)) for id_ in courses],
        "prerequisites": [("prerequisite", "concept", "label")]
        + [
            (*pair, draw(st.integers(0, 1)))
            for pair in draw(sample_unique([*permutations(concepts, 2)]))
        ],
        "views": [("learner", "lecture", "time")]
        + [(draw(course), draw(lecture), f"2024-03-{day:02} 10:00") for day in range(1, 9)],
    }
    if draw(st.booleans()):
        pairs = [(lecture, concept) for lecture in lectures for concept in concepts]
        tables["tags"] = [("lecture", "concept"), *draw(sample_unique(pairs))]
    return tables


@st.composite
def generate_general_graph(draw):
    triples = draw(sample_unique([(h, r, t) for h in IDS for r in ("1", "is in") for t in IDS], 10))
    types = st.sampled_from(["person", "place"])
    return {
        "train": [("head", "relation", "tail"), *triples],
        "entities": [("id", "type", "text")] + [(id_, draw(types), draw(texts)) for id_ in IDS],
    }


def serialize_graph(graph):
    return json.dumps(
        asdict(graph) | {"notes": None}, default=lambda array: np.array(array).tolist()
    )


@settings(max_examples=20)
@given(generate_catalogue() | generate_general_graph(), st.randoms(use_true_random=True))
def test_build_ignores_row_order_and_file_format(tmp_path_factory, tables, rng):
    csv_files, shuffled_files = {}, {}
    for name, (header, *rows) in tables.items():
        csv_files[f"{name}.csv"] = format_delimited([header, *rows])
        columns = rng.sample(range(len(header)), len(header))
        shuffled = [
            [row[index] for index in columns] for row in (header, *rng.sample(rows, len(rows)))
        ]
        suffix = rng.choice(list(WRITERS))
        shuffled_files[name + suffix] = WRITERS[suffix](shuffled)
    first, second = (
        build(write_bundle(tmp_path_factory.mktemp("a"), files))
        for files in (csv_files, shuffled_files)
    )
    assert serialize_graph(first) == serialize_graph(second)
    given_ids = {row[0] for name in ("lectures", "entities") for row in tables.get(name, ())[1:]}
    assert given_ids <= set(second.ids)


def print_graphs_and_splits(*sources):
    for source in sources:
        print(serialize_graph(build(source, seed=3)))
    curriculum = build(sample.FOLDER).curriculum
    for split in ("pairs", "concepts", "disjoint"):
        print([fold.test.tolist() for fold in cross_validation(curriculum.prerequisites, split, 3)])
    print([part.lectures.tolist() for part in split_learners(curriculum.views, 3)])


def test_build_is_deterministic_across_processes(tmp_path, pytestconfig):
    triples = "".join(f"n{a}\tr{a % 3}\tn{a * b % 31}\n" for a in range(31) for b in range(9))
    statements = [
        {
            "actor": {"mbox": f"mailto:{number % 5}@example.org"},
            "verb": {"id": "played"},
            "object": {"id": f"https://lms.example/video{number % 7}"},
            "timestamp": "2024-03-01T10:00:00Z",  # so only the rules for ties give an order
        }
        for number in range(30)
    ]
    sources = [
        sample.FOLDER,
        shutil.copy(sample.FOLDER / "lectures.csv", tmp_path),  # its concepts are mined
        write_bundle(tmp_path / "triples", {"train.tsv": triples}),
        write_bundle(tmp_path / "export", OLX),
        write_bundle(tmp_path / "log", {"log.json": json.dumps(statements)}),
        write_bundle(tmp_path / "wiki", {"dump.xml": export_xml(PAGES)}),
    ]
    script = (
        "import sys, tests.kg.readers.test_properties as t; "
        "t.print_graphs_and_splits(*sys.argv[1:])"
    )
    names = ("PYTHONHASHSEED", "OMP_NUM_THREADS", "POLARS_MAX_THREADS")
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script, *sources],
            env=os.environ | dict.fromkeys(names, number),
            cwd=pytestconfig.rootpath,
        ).splitlines()
        for number in ("1", "4")
    )
    assert len(first) == len(sources) + 4
    assert first == second


def test_build_draws_other_splits_with_another_seed():
    first, second = (build(sample.FOLDER, seed=seed) for seed in (0, 1))
    assert (first.splits != second.splits).any()


def test_hypothesis_profile_is_derandomized():
    assert settings().derandomize
