import csv
import json
import re
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg import sample
from kg.errors import InputError
from kg.exports import catalogue
from kg.graph import TAGGED
from kg.io.spreadsheet import decode_cell, encode_cells
from pipelines.build import build
from pipelines.export import export

LECTURES = "id,course,title,text\na,c,Sets,A set has a limit.\nb,c,Limits,No set.\n"


def get_contents(graph):
    curriculum = vars(graph.curriculum) | vars(graph.curriculum.views) | {"views": None}
    fields = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in curriculum.items()}
    return graph.ids, graph.names, graph.texts, graph.fingerprint, graph.weights.tolist(), fields


def export_and_rebuild(graph, directory):
    export(graph, directory, to="catalogue")
    return build(directory)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))


def get_tags(graph):
    return {(graph.ids[h], graph.ids[t]) for h, r, t in graph.edges if r == TAGGED}


def test_export_round_trips_the_sample(tmp_path):
    graph = build(sample.FOLDER)
    assert get_contents(export_and_rebuild(graph, tmp_path)) == get_contents(graph)
    assert read_rows(tmp_path / "concepts.csv")[0][:4] == ["id", "name", "description", "aliases"]


@pytest.mark.parametrize("max_rows", [catalogue.MAX_ROWS, 2])
def test_export_round_trips_cells_that_need_escaping(write_source, tmp_path, monkeypatch, max_rows):
    monkeypatch.setattr(catalogue, "MAX_ROWS", max_rows)
    ids = ["=1+1", "'=1+1", "007", "7", "1.10", "-x", "@a", "MAR1", "true", 'q"x,y', "%41"]
    long_text = "A set 😀 = 100%25 of it,\n" * 5000
    lists = {"aliases": ["a, b"], "links": ["x|y", "=z"], "backlinks": list(map(str, range(9000)))}

    def format_jsonl(records):
        return "".join(json.dumps(record) + "\n" for record in records)

    graph = build(
        write_source(
            lectures_jsonl=format_jsonl(
                {"id": i, "course": "+c", "title": i, "module": i} for i in ids
            ),
            concepts_jsonl=format_jsonl(
                {"name": i, "description": long_text[:40000]} | lists for i in ids[:3]
            ),
            tags_jsonl=format_jsonl(
                [{"concept": "007", "lecture": "=1+1"}, {"concept": "'=1+1", "course": "+c"}]
            ),
            prerequisites_csv="prerequisite,concept,label\n=1+1,'=1+1,0\n",
            views_jsonl=format_jsonl({"learner": "Ann", "lecture": i} for i in ids),
        )
    )
    texts, names = list(graph.texts), list(graph.names)
    texts[3:7] = [long_text, " a\xa0b\r\n", "e\u0301 %20", "x" * 70000]
    names[4] = ""
    curriculum = replace(
        graph.curriculum,
        module_titles=["Week", "week.", *graph.curriculum.module_titles[2:]],
        lecture_keys=[[f"=key|{i}", *map(str, range(100, 150))] for i in ids],
    )
    graph = replace(graph, texts=texts, names=names, curriculum=curriculum)
    assert get_contents(export_and_rebuild(graph, tmp_path / "out")) == get_contents(graph)
    cells = [c for path in (tmp_path / "out").glob("*.csv") for row in read_rows(path) for c in row]
    assert not [cell for cell in cells if re.match(r"[=+\-@]|007|1\.10|MAR1", cell)]
    assert max(len(cell.encode("utf-16-le")) // 2 for cell in cells) < 32767
    assert "Ann" not in cells


@given(
    st.text(st.sampled_from("'=%20e\u0301\xa0 \r\n\t\ufeffa中"), max_size=6),
    st.sampled_from([1, 6000]),
)
def test_encode_cells_round_trips_any_text(text, repeat_count):
    cells = encode_cells(text * repeat_count)
    assert "".join(map(decode_cell, cells)) == text * repeat_count
    assert all(cell == cell.strip() for cell in cells)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_build_reads_an_export_saved_by_a_spreadsheet(write_source, tmp_path, suffix):
    lectures = f"id,course,title,text\n007,c,=Séries à part,{'A set. ' * 9000}\n"
    graph, output_directory = (
        build(write_source(lectures_csv=lectures, concepts_csv="name\nset\n")),
        tmp_path / "o",
    )
    graph = replace(graph, curriculum=replace(graph.curriculum, lecture_keys=[list("abcdefghijk")]))
    export(graph, output_directory, to="catalogue")
    rows = read_rows(output_directory / "lectures.csv")
    (output_directory / "lectures.csv").unlink()
    if suffix == "csv":
        with (output_directory / "lectures.csv").open("w", encoding="cp1252", newline="") as stream:
            csv.writer(stream, delimiter=";").writerows(rows)
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(output_directory / "lectures.xlsx")
    assert get_contents(build(output_directory)) == get_contents(graph)


def test_build_retags_after_the_exported_concepts_change(write_source, tmp_path):
    output_directory = tmp_path / "out"
    export(
        build(write_source(lectures_csv=LECTURES, concepts_csv="name\nset\n")),
        output_directory,
        to="catalogue",
    )
    assert not (output_directory / "tags.csv").exists()
    with (output_directory / "concepts.csv").open("a") as stream:
        stream.write(",limit,,\n")
    assert get_tags(build(output_directory)) == {(a, b) for a in "ab" for b in ("set", "limit")}


def test_export_keeps_explicit_tags_beside_text_tags(tmp_path):
    for name, files in {
        "one": {"lectures": LECTURES, "concepts": "name\nset\n"},
        "two": {
            "lectures": "id,course,title\nz,d,Set limit\n",
            "tags": "concept,lecture\nring,z\n",
        },
    }.items():
        (tmp_path / name).mkdir()
        for table, text in files.items():
            (tmp_path / name / f"{table}.csv").write_text(text)
    graph, output_directory = build([tmp_path / "one", tmp_path / "two"]), tmp_path / "out"
    assert get_contents(export_and_rebuild(graph, output_directory)) == get_contents(graph)
    with (output_directory / "concepts.csv").open("a") as stream:
        stream.write(",limit,,\n")
    assert get_tags(build(output_directory)) == get_tags(graph) | {("a", "limit"), ("b", "limit")}


def test_export_never_overwrites_edited_files(kg, write_source, sample_files, tmp_path):
    output_directory = tmp_path / "out"
    kg("export", sample_files[0], "--to", "catalogue", "-o", output_directory)
    small = build(write_source(concepts_csv="name\nset\n"))
    assert get_contents(export_and_rebuild(small, output_directory)) == get_contents(
        small
    )  # the sample's other tables are gone
    for name in ("concepts.csv", "Lectures.tsv"):
        (output_directory / name).write_text("mine")
        before = {path: path.read_bytes() for path in output_directory.iterdir()}
        with pytest.raises(InputError, match=f"{name}: was (edited|not written)"):
            export(sample_files[0], output_directory, to="catalogue")
        assert {path: path.read_bytes() for path in output_directory.iterdir()} == before
        (output_directory / name).unlink()
    assert "takes a graph" in kg(
        "export", sample_files[1], "--to", "catalogue", "-o", output_directory, status=2
    )
