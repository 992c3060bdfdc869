import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.readers.documents.captions import join_cues
from pipelines.build import build
from tests.kg.readers.exports import (
    format_srt,
    get_outline,
    join_notes,
    read_catalogue,
    write_bundle,
)

WORDS = "Gradient descent takes a step. It’s small if x < 42"
VTT = """WEBVTT
Kind: captions

STYLE
::cue { color: red }

opening
00:01.000 --> 00:02.000 align:start
<v Ann>Gradient<00:00:01.200><c> descent</c><00:00:01.400><c> takes</c>

NOTE not spoken

empty
00:02.000 --> 00:02.010

00:02.010 --> 00:3.0
Gradient descent takes
a step.

00:03.000 --> 00:04.000
a step.
It’s small if x &lt;
42
"""


def create_pdf(text):
    return f"""%PDF-1.4
1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj
2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj
3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 500 99]/Contents 4 0 R/Resources<</Font<</F
<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>>>>>endobj
4 0 obj<<>>stream
BT /F 9 Tf 9 50 Td ({text}) Tj ET
endstream endobj
trailer<</Root 1 0 R>>""".encode("cp1252")


CAPTIONS = format_srt(
    "[Music]", "- <i>Gradient descent</i>\ntakes a step.", "{\\an8}It’s small if x < 42"
)
CELLS = [
    {"cell_type": "markdown", "source": [WORDS[:9], WORDS[9:]]},
    {"cell_type": "code", "source": "import x"},
    {"cell_type": "markdown", "source": "Yes", "metadata": {"tags": ["solution"]}},
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.srt", CAPTIONS),
        ("a.SRT", CAPTIONS.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.srt", CAPTIONS.replace("\n", "\r").encode("cp1252")),
        ("a.srt", CAPTIONS.encode("utf-16")),
        ("a.srt", CAPTIONS.replace(",000", "").replace(",900", "")),
        ("a.txt", CAPTIONS),
        ("a.vtt", CAPTIONS),
        ("a.vtt", VTT),
        (
            "a.sbv",
            f"0:00:01.000,0:00:02.000\n{WORDS[:16]}\n\n0:00:02.000,0:00:03.000\n{WORDS[16:]}",
        ),
        ("a.txt", f"0:01\n{WORDS[:16]}\n[00:00:05] {WORDS[16:]}\n"),
        ("a.txt", WORDS.replace(" takes", "\ntakes")),
        ("a.md", f"---\nlayout: page\n---\n{WORDS.replace('step', '[step](http://x)')}<!-- no -->"),
        ("a.md", f"---  \nlayout: page\n---  \n{WORDS}"),
        ("a.html", f"<nav>Home</nav><p>{WORDS}</p><details><summary>Answer</summary>Yes</details>"),
        ("a.ipynb", json.dumps({"cells": CELLS})),
        ("a.pdf", create_pdf(WORDS)),
    ],
    ids=lambda value: value if value[:2] == "a." else "",
)
def test_read_document_extracts_the_same_text_from_each_format(tmp_path, name, content):
    assert read_catalogue(
        write_bundle(tmp_path / "talks", {name: content}) / name
    ).lectures.texts == [WORDS]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Производная функции показывает скорость её изменения"),
        ("koi8-r", "Производная функции показывает скорость её изменения"),
        ("cp932", "線形代数の基礎を学びます。行列とベクトルについて説明します"),
        ("cp1250", "Różniczkowanie złożonych funkcji wymaga dużej wprawy. " * 5 + "Część"),
        (
            "cp1252",
            "The proof that we give here is due to Gödel, and it is rather long. " * 30 + "É",
        ),
        ("gb18030", "函数的极限与连续"),
    ],
)
def test_read_document_decodes_legacy_encodings(tmp_path, encoding, text):
    assert read_catalogue(
        write_bundle(tmp_path / "a", {"a.srt": format_srt(text).encode(encoding)})
    ).lectures.texts == [text]


@given(st.lists(st.integers(1, 5), min_size=1, max_size=12), st.integers(1, 3))
def test_join_cues_removes_roll_up_repetition(lengths, lines_per_cue):
    lines = [" ".join(f"w{line}x{word}" for word in range(n)) for line, n in enumerate(lengths)]
    cues = ["\n".join(lines[max(0, end - lines_per_cue) : end]) for end in range(1, len(lines) + 1)]
    assert join_cues(cues).text == " ".join(lines)


def test_read_document_directory_orders_modules_and_merges_versions(tmp_path):
    files = {
        "Week 10/1_end.md": "# The end\nA **limit** is near.",
        "Week 2/10_later.en.srt": format_srt("Later."),
        "Week 2/10_later.es.srt": format_srt("Luego."),
        "Week 2/10_later.mp4": b"\0",
        "Week 2/2_first.srt": format_srt("First words."),
        "Week 2/2_first.txt": "First words.",
        "Week 2/2_first.pdf": create_pdf("The slides say more."),
        "Week 2/extra/intro-ml.txt": "Machines learn from the data that we give them.",
        "Week 2/extra/intro-cs.txt": "Computers follow the programs that we write.",
        "Week 2/quiz1_solutions.md": "SECRET",
        "Week 2/silent.mp4": b"\0",
        "Week 2/broken.pdf": "no PDF",
        "Week 2/data/train.csv": "x,y,z\n1,2,3\n",
        "README.md": "How to clone",
        "concepts.csv": "name\nlimit\n",
        "training.txt": "Training a model takes a long time.\nIt needs data, too.",
    }
    catalogue = read_catalogue(write_bundle(tmp_path / "talks", files))
    assert [(module, title) for module, title, _ in get_outline(catalogue)] == [
        (None, "training"),
        ("Week 2", "first"),
        ("Week 2", "later"),
        ("Week 2", "intro cs"),
        ("Week 2", "intro ml"),
        ("Week 10", "The end"),
    ]
    assert catalogue.lectures.texts[1:3] == ["First words.\nThe slides say more.", "Later."]
    assert catalogue.marked_terms[-1] == ["The end", "limit"]
    assert catalogue.concepts.names == ["limit"]
    for expected_note in (
        "1 video with no transcript: 'Week 2/silent.mp4'",
        "1 file of answers",
        "damaged or has a password: 'Week 2/broken.pdf'",
        "another language: 'Week 2/10_later.es.srt'",
        "another form: 'Week 2/2_first.txt'",
        "README.md",
        "train.csv",
    ):
        assert expected_note in join_notes(catalogue)


def test_read_document_directory_makes_no_module_of_a_language_or_format(tmp_path):
    files = {
        "zh-CN/1.srt": format_srt("一"),
        "en/srt/1.srt": format_srt("One"),
        "en/vtt/2.vtt": format_srt("Two"),
    }
    assert get_outline(read_catalogue(write_bundle(tmp_path / "a", files))) == [
        (None, "1", "One"),
        (None, "2", "Two"),
    ]


def test_read_document_directory_names_a_lecture_after_its_directory(tmp_path):
    files = {
        "1-sets/en.vtt": format_srt("One"),
        "1-sets/fr.vtt": format_srt("Un"),
        "2-maps/index.md": "Two",
    }
    lectures = read_catalogue(write_bundle(tmp_path / "a", files)).lectures
    assert (lectures.names, lectures.texts) == (["sets", "maps"], ["One", "Two"])


def test_build_prefers_triples_to_documents(tmp_path):
    directory = write_bundle(
        tmp_path / "a", {"train.txt": "a\tr\tb\n", "notes.md": "Hi", "kin.txt": "a r c\n"}
    )
    assert build(directory).ids == ["a", "b"]
    assert "1 document beside the tables" in "".join(build(directory).notes)
    assert build([directory / "train.txt", directory / "kin.txt"]).ids == ["a", "b", "c"]
