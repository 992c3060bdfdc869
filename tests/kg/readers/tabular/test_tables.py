"""Catalogue tables in every supported format, and invalid ones."""

import gzip
import io
import json

import openpyxl
import polars as pl
import pytest

from kg.errors import InputError
from kg.io import files
from kg.readers.tabular import grids
from kg.readers.tabular.sheets import read_sheet
from kg.readers.tabular.tables import SCHEMAS
from pipelines.build import build

LECTURES = "id,course,title\na,c,First\nb,c,Second\nc,c,Third\n"
ROWS = [
    ["id", "course", "title", "text"],
    ["007", "nan", "Café", "a, b; c"],
    ["NA", "nan", "Été", "x"],
]


def format_delimited(delimiter, rows=ROWS):
    return "".join(
        delimiter.join(f'"{c}"' if delimiter in c else c for c in row) + "\r\n" for row in rows
    )


def create_workbook(rows, *merged):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes on another worksheet"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(stream)
    return stream.getvalue()


def create_parquet(columns):
    stream = io.BytesIO()
    pl.DataFrame(columns).write_parquet(stream)
    return stream.getvalue()


RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
FORMATS = {
    "plain": {"lectures_csv": format_delimited(",")},
    "semicolons": {"lectures_csv": format_delimited(";").encode("cp1252")},
    "separator hint": {"lectures_csv": "sep=;\n" + format_delimited(";")},
    "tabs": {"lectures_tsv": format_delimited("\t")},
    "unicode text": {"Lectures_TXT": format_delimited("\t").encode("utf-16")},
    "bom": {"lectures_csv": format_delimited(",").encode("utf-8-sig")},
    "old mac": {"lectures_csv": format_delimited(",").replace("\r\n", "\r")},
    "gzip": {"lectures_csv_gz": gzip.compress(format_delimited(",").encode())},
    "gzip, not so named": {"lectures_csv": gzip.compress(format_delimited(",").encode())},
    "unpacked by a browser": {"lectures_csv_gz": format_delimited(",")},
    "fenced": {"lectures_csv": f"```csv\n{format_delimited(',')}```\n"},
    "title and gaps": {
        "lectures_csv": "Our lectures, 2026\n\n" + format_delimited(",") + ",,,\n\n"
    },
    "capitals": {
        "lectures_csv": format_delimited(",", [["ID", " Course ", "TITLE", "Text"], *ROWS[1:]])
    },
    "other names": {
        "lectures_csv": format_delimited(
            ",", [["video_id", "Course ID", "name", "transcript"], *ROWS[1:]]
        )
    },
    "header twice": {"lectures_csv": format_delimited(",", [*ROWS[:2], ROWS[0], ROWS[2]])},
    "json lines": {"lectures_jsonl": "\n\n".join(map(json.dumps, RECORDS))},
    "parquet": {"lectures_parquet": create_parquet(RECORDS)},
    "workbook": {"lectures_xlsx": create_workbook([["Our lectures"], [], *ROWS])},
}


@pytest.mark.parametrize("format_name", FORMATS)
def test_build_reads_the_same_lectures_from_every_format(write_source, format_name):
    graph = build(write_source(**FORMATS[format_name]))
    assert graph.ids == ["007", "NA", "nan"]
    assert graph.names == ["Café", "Été", "nan"]
    assert graph.texts == ["a, b; c", "x", ""]


@pytest.mark.parametrize("padding", [0, 20_000])
@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp1252") for name in ("año", "Größe", "Ångström", "Gödel’s theorem", "µm")),
        *((name, "gb18030") for name in ("导数", "概率", "线性代数", "矩阵 matrix")),
        *((name, code) for name in ("é", "力") for code in ("utf-8", "utf-16", "utf-8-sig")),
    ],
)
def test_build_detects_the_encoding_from_one_word(write_source, name, encoding, padding):
    text = "name\n" + "".join(f"plain {i}\n" for i in range(padding)) + f"{name}\n"
    assert name in build(write_source(concepts_csv=text.encode(encoding))).ids


@pytest.mark.parametrize(
    ("source", "ids"),
    [
        (
            {"concepts_jsonl": '{"name": 1.10}\n{"name": 12345678901234567890}'},
            ["1.10", "12345678901234567890"],
        ),
        ({"concepts_csv": "Concept\nname,kind\na,x\nterm,definition\n"}, ["a", "term"]),
        ({"concepts_xlsx": create_workbook([["name"], [7], [8.5]])}, ["7", "8.5"]),
        ({"concepts_parquet": create_parquet({"name": [7.0, 8.5]})}, ["7", "8.5"]),
        ({"concepts_csv": "name\nmean, arithmetic\nmode\n"}, ["mean, arithmetic", "mode"]),
        ({"concepts_csv": 'name\n"mean, arithmetic"\nmode\n'}, ["mean, arithmetic", "mode"]),
        ({"concepts_tsv": 'name\ttext\n"big\tx\nO"\t"y"\n"a ""b"""\tz\n'}, ['"big', 'O"', 'a "b"']),
        ({"concepts_tsv": 'name\ttext\na\t"two\nlines"\n'}, ["a"]),
    ],
)
def test_build_preserves_ids_verbatim(write_source, source, ids):
    assert build(write_source(**source)).ids == ids


@pytest.mark.parametrize("cell", ["A b|c", "A b; c", "A b, c", '[""A b"", ""c""]', "['A b', 'c']"])
def test_build_parses_alias_lists(write_source, cell):
    graph = build(write_source(concepts_csv=f'name,aliases\nx,"{cell}"\n'))
    assert graph.curriculum.concept_lists["aliases"] == [["A b", "c"]]


@pytest.mark.parametrize(
    ("rows", "order"),
    [
        ("a,m,10 b,m,2 c,n,1", "cba"),
        ("a,m,2 b,n,2 c,n,1 d,m,1", "dacb"),  # numbering restarts in each module
        ("a,m,1E+01 b,m,２ c,m,1", "cba"),
        ("a,m,2.0 b,m,1.5 c,m,1.0", "cba"),
        ("a,m,1.10.1 b,m,1.2.1 c,m,1.1.3", "cba"),
    ],
)
def test_build_orders_lectures_by_position(write_source, rows, order):
    text = "id,module,position,course,title\n" + "".join(f"{row},z,t\n" for row in rows.split())
    assert "".join(build(write_source(lectures_csv=text)).ids) == order + "z"


@pytest.mark.parametrize(
    "times",
    [
        ("2024-03-02 10:00:00", "2024-02-13 09:00:01", "2024-02-13 09:00:00"),
        ("02/03/2024 10:00", "13/02/2024 09:01", "13/02/2024 09:00"),
        ("3/2/24 1:00 AM", "2/13/24 1:00 PM", "2/13/24 11:00 AM"),
        ("01.03.2024", "03.02.2024", "02.02.2024"),
        ("2 March 2024", "Feb 14, 2024", "13-Feb-2024"),
        ("2024-01-01T09:00:00Z", "2024-01-01T10:00:00.5+02:00", "2024-01-01T10:00:00.25+02:00"),
        ("2024年3月2日", "2024年2月14日", "2024年2月13日"),
        ("1700000000", "999999999", "5"),
    ],
)
def test_build_sorts_views_by_time(write_source, times):
    views = "learner;lecture;time\n" + "".join(
        f"u;{x};{t}\n" for x, t in zip("abc", times, strict=True)
    )
    graph = build(write_source(lectures_csv=LECTURES, views_csv=views))
    assert graph.curriculum.views.lectures.tolist() == [2, 1, 0]


def test_build_unifies_course_spellings(write_source):
    rows = "a,Café,Unit 1,t\nb,CAFÉ,unit 1,t\nc,Cafe\u0301,Unit\xa01,t\nd,Café.,Unit 1,t\n"
    graph = build(write_source(lectures_csv="id,course,module,title\n" + rows))
    assert (graph.ids[4:], graph.curriculum.module_titles) == (["Café"], ["Unit 1"])


def test_build_repeats_merged_cells_in_each_row(write_source):
    rows = [["id", "course", "title", "module"], ["a", "c", "t", "m"], ["b", "c", "t"]]
    graph = build(write_source(lectures_xlsx=create_workbook(rows, "D2:D3")))
    assert graph.curriculum.lecture_module.tolist() == [0, 0]


def test_build_reports_skipped_input(write_source, tmp_path):
    source = write_source(
        lectures_csv=LECTURES,
        concepts_csv="name\nx\ny\n",
        prerequisites_csv="prerequisite,concept,label\nX,y,TRUE\ny,x,no\nx,gone,1\nx,x,1\n",
        views_csv="learner,lecture\nann@example.org,a\nann@example.org,a\nv,old\nann@example.org,b\n",
        lectrues_csv=LECTURES,
    )
    graph = build(source, tmp_path / "graph.h5")
    assert graph.curriculum.prerequisites.tolist() == [[0, 1, 1], [1, 0, 0]]
    assert graph.curriculum.views.lectures.tolist() == [0, 1]
    for expected in (
        "lectrues.csv: not read",
        "1 row naming 1 concept",
        "'gone'",
        "itself",
        "lacks (row 4)",
    ):
        assert expected in "\n".join(graph.notes)
    assert b"ann@example.org" not in (tmp_path / "graph.h5").read_bytes()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"lectures_csv": "id,title\na,b\n"}, "lectures.csv, row 1: no 'course' column"),
        (
            {"lectures_csv": LECTURES + "\na,c,Again\n"},
            "row 6: the id 'a' is already used in row 2",
        ),
        ({"lectures_csv": LECTURES + "d,,Fourth\n"}, "row 5: the 'course' cell is empty"),
        ({"lectures_csv": LECTURES + "d,c,One, two\n"}, "row 5: has more than the 3 cells"),
        ({"lectures_csv": LECTURES + 'd,c,"Cut'}, "row 5: a quoted cell does not close"),
        ({"lectures_csv": "id,course,title,text\na,c,t,x\nb,c,Cu"}, "row 3: stops after 3 of 4"),
        ({"lectures_csv": "id,course,title,Title\na,c,t,x\n"}, "two columns are named 'title'"),
        ({"lectures_csv": ""}, "lectures.csv, row 1: the table is empty"),
        ({"lectures_csv": "id,course,title\n"}, "the table is empty"),
        ({"lectures_jsonl": "\n"}, "the table is empty"),
        ({"lectures_csv": b"\x89PNG\0\0\0\rIHDR\0\0"}, "lectures.csv, row"),
        ({"lectures_jsonl": json.dumps(RECORDS[0]) + '\n{"id": "b", "cou'}, "row 2: not one whole"),
        ({"lectures_csv_gz": gzip.compress(LECTURES.encode())[:-9]}, "packed data is cut off"),
        ({"lectures_parquet": create_parquet(RECORDS)[:-20]}, "Parquet data is cut off"),
        ({"lectures_xlsx": create_workbook(ROWS)[:-200]}, "xlsx: is cut off or damaged"),
        (
            {"lectures_csv": LECTURES, "lectures_tsv": "id\tcourse\ttitle\na\tc\tOther\n"},
            "lectures.tsv, row 2: the id 'a' is already used in row 2 of ",
        ),
        (
            {"lectures_csv": LECTURES, "tags_csv": "lecture,concept\na,x\nq,x\n"},
            "tags.csv, row 3: there is no lecture 'q'",
        ),
        ({"lectures_csv": LECTURES, "tags_csv": "concept\nx\n"}, "no lecture and no course"),
        ({"tags_csv": "lecture,concept\na,x\n"}, "no lectures or concepts table"),
        ({"notes_odt": "hello"}, "holds no table"),
        (
            {"lectures_csv": "id,course,title,position\na,c,t,1.10\nb,c,t,1.2\n"},
            "can be read in two ways",
        ),
        (
            {"lectures_csv": "id,course,title,position\na,c,t,first\n"},
            "row 2: the position 'first'",
        ),
        (
            {
                "lectures_csv": LECTURES,
                "views_csv": "learner,lecture,time\nu,a,1/2/2024\nu,b,2/1/2024\n",
            },
            "day first or month first",
        ),
        (
            {
                "lectures_csv": LECTURES,
                "views_csv": "learner,lecture,time\nu,a,2024-01-02\nu,b,soon\n",
            },
            "row 3: the time 'soon'",
        ),
        (
            {
                "concepts_csv": "name\nx\ny\n",
                "prerequisites_csv": "prerequisite,concept,label\nx,y,2\n",
            },
            "row 2: the label '2'",
        ),
        (
            {
                "concepts_csv": "name\nx\ny\n",
                "prerequisites_csv": "prerequisite,concept,label\nx,y,1\nx,y,0\n",
            },
            "row 3: an earlier row",
        ),
    ],
)
def test_build_command_exits_2_and_keeps_the_output_on_invalid_input(
    write_source, kg, tmp_path, source, message
):
    output = tmp_path / "graph.h5"
    output.write_bytes(b"earlier")
    error = kg("build", write_source(**source), "-o", output, "--force", status=2)
    assert message in error
    assert error.count("\n") == 1
    assert output.read_bytes() == b"earlier"


def test_build_rejects_a_file_over_the_decompression_limit(write_source, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(InputError, match="holds more than"):
        build(write_source(concepts_csv_gz=gzip.compress(b"name\n" * 10_000)))


@pytest.mark.parametrize("format_name", ["semicolons", "json lines", "parquet", "workbook"])
def test_build_detects_tables_by_name_or_columns(write_source, format_name):
    [(name, content)] = FORMATS[format_name].items()
    files = {name.replace("lectures", "export"): content, "my-concepts_csv": "name\nsecond\n"}
    assert build(list(write_source(**files).iterdir())).ids == ["second", "007", "NA", "nan"]


def format_many_lectures(delimiter, title="T"):
    rows = [f"l{index}{delimiter}c{delimiter}{title}\n" for index in range(120)]
    return f"Our lectures\n\n{delimiter.join(ROWS[0][:3])}\n" + "".join(rows)


@pytest.mark.parametrize("chunk_length", [1, 40, 700])
@pytest.mark.parametrize(
    ("delimiter", "cell", "title"),
    [(",", "T", "T"), (",", '"a,\nb"', "a,\nb"), ("\t", '5" disk', '5" disk')],
)
def test_read_sheet_keeps_row_numbers_across_chunks(
    write_source, monkeypatch, chunk_length, delimiter, cell, title
):
    monkeypatch.setattr(grids, "_CHUNK_LENGTH", chunk_length)
    text = format_many_lectures(delimiter, cell)
    path = write_source(lectures_csv=text) / "lectures.csv"
    assert read_sheet(path, SCHEMAS["lectures"]).frame.rows() == [
        (index + 4, f"l{index}", "c", title) for index in range(120)
    ]
    for ending, problem in (("a,b,c,d\n", "more than the 3 cells"), ("a,b", "cut off")):
        path.write_text(format_many_lectures(delimiter) + ending.replace(",", delimiter))
        with pytest.raises(InputError, match=f"row 124: .*{problem}"):
            read_sheet(path, SCHEMAS["lectures"])
