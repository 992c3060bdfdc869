"""Inputs of the kinds that fuzzing looks for. Each gives a graph or an InputError, and quickly."""

import gzip
import io
import json
import time

import openpyxl
import pytest

from kg.errors import InputError
from kg.readers import bundles
from pipelines.build import build
from tests.kg.readers.exports import OLX, format_srt, read_catalogue, write_bundle
from tests.kg.wikipedia.wiki_server import export_xml

LONG_LENGTH = 100_000
LECTURES = {"lectures.csv": "id,course,title\na,c,Sets\n"}


def create_workbook(**cells):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for reference, value in {"A1": "name", "A2": "set", **cells}.items():
        book.active[reference] = value
    book.save(stream)
    return stream.getvalue()


def create_alias_source(cell):
    return {"concepts.jsonl": json.dumps({"name": "set", "aliases": cell})}


def create_xapi_source(url):
    record = {"actor": {"mbox": "m:a"}, "verb": {"id": "played"}, "object": {"id": url}}
    return LECTURES | {"log.json": json.dumps(record | {"timestamp": "2024-03-01"})}


def create_edx_source(page):
    record = {"event_type": "play_video", "username": "u", "time": "2024-03-01", "page": page}
    return LECTURES | {"a.log": json.dumps(record | {"event": {"id": "a"}})}


def create_moodle_source(time):
    header = "Time,User full name,Event context,Event name\n"
    return LECTURES | {"a.csv": f"{header}{time},Ann,Page: Sets,Course module viewed\n"}


def create_mooccube_source(**course):
    return {"entities/course.json": json.dumps({"id": "C", "video_order": ["V_1"]} | course)}


def create_notebook_source(**cell):
    return {"a.ipynb": json.dumps({"cells": [{"cell_type": "heading", "source": "A"} | cell]})}


def create_dump_source(wikitext):
    return {"a.xml": export_xml({"Set": wikitext})}


READABLE = {
    "empty lines in a cue": {"a.srt": format_srt("a" + "\n" * LONG_LENGTH + "b")},
    "a reference of many digits": {"a.txt": f"0:01 a &#{'9' * 5000};"},
    "such a reference in a link": create_dump_source(f"A set [[a&#{'9' * 5000};]]."),
    "a tag of equals signs": create_dump_source("A set <a " + "=" * LONG_LENGTH),
    "brackets that close before they open": create_dump_source(
        "A set " + "]" * LONG_LENGTH + '<a b="' * 9000
    ),
    "a deep list": create_alias_source('["a",' + "[" * 5000),
    "a list of open quotes": create_alias_source('["a' + '\\"' * LONG_LENGTH),
    "half a character in a list": create_alias_source('["\\ud800\\u0000"]'),
    "a new field in each record": {
        "concepts.jsonl": "".join(f'{{"name": "c{n}", "f{n}": 1}}\n' for n in range(5000))
    },
    "a heading's level": create_notebook_source(level=10**12),
    "half a character in a title": create_mooccube_source(
        name="\ud800", display_name=["a\0\ud800"]
    ),
    "a number as a title": create_mooccube_source(name=2019, display_name=[1]),
    "half a character in a policy": OLX
    | {"policies/run/policy.json": '{"video/v1": {"sub": "\\ud800", "display_name": "\\ud800"}}'},
    "NUL in front matter": {"a.md": "---\ntitle: a\0b\n---\nWords"},
    "a long parameter": create_xapi_source("x/a?" + "user" * LONG_LENGTH + "/a"),
    "a repeated path": create_xapi_source("/mod/a/view.php?" * (LONG_LENGTH // 5) + "/a"),
    "a repeated course": create_edx_source("/courses/a" * (LONG_LENGTH // 5)),
    "a repeated key": create_edx_source("block-v1:" * (LONG_LENGTH // 5)),
}
REJECTED = {
    "a far cell": ({"concepts.xlsx": create_workbook(XFD5000=1)}, "row 5,000 and column 16,384"),
    "a long time": (
        LECTURES | {"views.csv": f"learner,lecture,time\nu,a,x{'1' * LONG_LENGTH}\n"},
        "row 2: the time 'x111",
    ),
    "a long year": (create_moodle_source(f"1/1/{'9' * 5000} 10:00"), "row 2: the time is no date"),
    "NaN as an id": (create_mooccube_source(id=float("nan")), "row 1: is not a MOOCCube record"),
    "a list as a title": (
        create_mooccube_source(display_name=[["a"]]),
        "row 1: is not a MOOCCube record",
    ),
    "a long tag": (OLX | {"chapter/w1.xml": f"<a></{'b' * LONG_LENGTH}>"}, "not well-formed"),
}


@pytest.fixture(autouse=True, scope="module")
def warm_imports(tmp_path_factory):
    build(write_bundle(tmp_path_factory.mktemp("warm"), OLX), mine=0)


@pytest.fixture
def cpu_time_limit():
    """Quadratic time on these inputs is minutes."""
    started = time.process_time()
    yield
    assert time.process_time() - started < 5


@pytest.mark.parametrize("case", READABLE)
def test_build_reads_pathological_input(tmp_path, cpu_time_limit, case):
    graph = build(write_bundle(tmp_path / "source", READABLE[case]), tmp_path / "graph.h5", mine=0)
    assert graph.ids
    assert "\0" not in "".join(graph.names)


@pytest.mark.parametrize("case", REJECTED)
def test_build_rejects_pathological_input_with_a_short_message(tmp_path, cpu_time_limit, case):
    files, message = REJECTED[case]
    with pytest.raises(InputError, match=message) as error_info:
        build(write_bundle(tmp_path / "source", files), mine=0)
    assert len(str(error_info.value)) < 500


def test_limit_read_volume_rejects_repeated_references(tmp_path, monkeypatch):
    monkeypatch.setattr(bundles, "READ_LIMIT_MIN_BYTES", 0)
    assert read_catalogue(write_bundle(tmp_path / "a", OLX)).lectures.ids
    unit = "<vertical>" + '<html url_name="h1"/>' * 50 + "</vertical>"
    files = OLX | {"html/body.html": "word " * 10_000, "vertical/u1.xml": unit}
    with pytest.raises(InputError, match="more than 20 times its size"):
        read_catalogue(write_bundle(tmp_path / "b", files))


def test_open_archive_rejects_a_long_path(tmp_path):
    with pytest.raises(InputError, match="path of more than 2,000 characters"):
        read_catalogue(write_bundle(tmp_path / "a.tar", {"a_" * LONG_LENGTH + ".txt": "words"}))


def test_read_bytes_enforces_the_compression_ratio(tmp_path, monkeypatch):
    monkeypatch.setattr("kg.io.files.RATIO_CHECK_MIN_BYTES", 2**20)
    with pytest.raises(InputError, match="holds more than 1 MiB"):
        read_catalogue(write_bundle(tmp_path / "a", {"a.md": gzip.compress(b"a" * 2**21)}))
