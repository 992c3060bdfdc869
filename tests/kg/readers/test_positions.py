"""The positions, titles and addresses that readers keep."""

import json
from html import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.anchors import format_anchors_cell, parse_anchors_cell
from kg.errors import InputError
from kg.graph_file import load_graph
from kg.passages import Position, locate_offset
from pipelines.build import build
from tests.kg.readers.courses.test_contents import make_resource
from tests.kg.readers.document_text import PROPERTY_SETTINGS, read_content
from tests.kg.readers.documents.test_office import SLIDES, WORD, build_package
from tests.kg.readers.documents.test_pdf_text import create_pdf
from tests.kg.readers.exports import format_srt, join_notes, read_catalogue, write_bundle
from tests.kg.readers.platform_exports import (
    MoodleBackup,
    build_item,
    build_manifest,
    build_resource,
)

SRT = "1\n00:00:01,500 --> 00:00:03,000\nalpha\n\n2\n01:00:10,250 --> 01:00:12,000\nomega\n"
VTT = "WEBVTT\n\nNOTE a\n\n00:01.500 --> 00:03.000 line:0\nalpha\n\n01:00:10.250 --> 01:00:12.000\n"
CAPTIONS = {
    "a.srt": SRT,
    "b.vtt": VTT + "alpha\n<c>omega</c>\n",
    "c.sbv": "0:00:01.500,0:00:03.000\nalpha\n\n1:00:10.250,1:00:12.000\nomega\n",
    "d.sjson": json.dumps(
        {"start": [1500, 2, 3610250], "end": [3000, 3, 3612000], "text": ["alpha", None, "omega"]}
    ),
    "e.srt": "1\n0:1,5 -> x\n♪\n\n2\n0:02 --> 0:03\nalpha\n\n3\n1:0:10:25 --> 1:0:12\nomega\n",
    "f.ass": "[Events]\nComment: 0,0:00:00.00,0:00:00.00,Default,,0,0,0,,note\n"
    "Dialogue: 0,0:00:01.50,0:00:03.00,Default,,0,0,0,,alpha\n"
    "Dialogue: 0,1:00:10.25,1:00:12.00,Default,,0,0,0,,omega\n",
}
YOUTUBE = "https://www.youtube.com/watch?v=abcdefghijk"
PDF = create_pdf([["A first page that", "runs"], [], ["on to the third."], ["Fourth."]])


def build_graph(directory, files):
    files = files | {"concepts.csv": "name\nalpha\n"}
    return build(write_bundle(directory / "export", files), builtin_ontology=False)


def locate_word(graph, word, lecture_index=0):
    node = graph.lecture_nodes[lecture_index]
    return locate_offset(graph, node, graph.texts[node].index(word))


def list_sections(prose, *fields):
    return [
        (prose.text[anchor.offset :].split()[0], *(getattr(anchor, field) for field in fields))
        for anchor in prose.anchors
    ]


def test_every_caption_format_keeps_its_times(tmp_path):
    graph = build_graph(tmp_path, CAPTIONS | {"g.txt": "0:01\nalpha\n[1:00:10] omega\n"})
    assert [graph.texts[node] for node in graph.lecture_nodes] == ["alpha omega"] * 7
    positions = [locate_word(graph, "omega", index) for index in range(7)]
    assert positions == [Position(3610.2, 3612)] * 6 + [Position(3610, 3610)]
    assert locate_word(graph, "alpha") == Position(1.5, 3)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.srt", "1\n00:00:00,000 --> 00:00:00,000\nalpha\n"),
        ("a.sjson", '{"text": ["alpha"], "start": [1, 2], "end": "x"}'),
        ("a.sjson", '{"text": ["alpha"], "start": [NaN], "end": [1e999]}'),
    ],
)
def test_unusable_times_leave_text_without_positions(name, content):
    prose = read_content(name, content)
    assert (prose.text, prose.anchors) == ("alpha", ())


def test_clock_restart_starts_an_anchor_and_a_mistyped_time_is_ignored():
    times = ["10:00", "50:02", "10:04", "00:06", "10:08", "00:01", "00:03"]
    prose = read_content("a.txt", "".join(f"{time} w{i}\n" for i, time in enumerate(times)))
    assert list_sections(prose, "cues") == [
        ("w0", "0:600.0 6:604.0 12:608.0"),
        ("w5", "0:1.0 3:3.0"),
    ]


def test_pages_and_slides_keep_their_numbers():
    pdf = read_content("a.pdf", PDF)
    assert list_sections(pdf, "page") == [("A", 1), ("on", 3), ("Fourth.", 4)]
    slides = read_content("a.pptx", build_package("ppt/presentation.xml", SLIDES))
    assert list_sections(slides, "page", "heading") == [
        ("Series", 1, "Series"),
        ("Sums", 3, "Sums"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "fragment"),
    [
        ("a.md", "Intro\n\n## Chain *rule*\n\nText", ""),
        ("a.md", "Intro\n\n## Chain rule {#cr .wide}\n\nText", "cr"),
        ("a.mdx", "Intro\n\n## Chain rule[[cr]]\n\nText", "cr"),
        ("a.html", 'Intro<h2 id="cr">Chain rule</h2>Text<h2 hidden>No</h2><h3> </h3>', "cr"),
        ("a.html", 'Intro<section id="cr"><h2>Chain\nrule</h2>Text</section>', "cr"),
        ("a.ipynb", '{"cells": [{"cell_type": "markdown", "source": "Intro\\n# Chain rule"}]}', ""),
    ],
)
def test_pages_keep_their_headings(name, content, fragment):
    assert list_sections(read_content(name, content), "heading", "fragment") == [
        ("Intro", "", ""),
        ("Chain", "Chain rule", fragment),
    ]


def test_word_document_keeps_its_headings():
    prose = read_content("a.docx", build_package("word/document2.xml", WORD))
    assert list_sections(prose, "heading") == [("Limits", "Limits")]


@PROPERTY_SETTINGS
@given(st.lists(st.text(" a\u0301e\xad\u200b\n字<", max_size=6), max_size=8))
def test_heading_offsets_survive_normalization(texts):
    html = "".join(f"{escape(text)}<h2>H{index}</h2>" for index, text in enumerate(texts))
    sections = [row for row in list_sections(read_content("a.html", html), "heading") if row[1]]
    assert sections == [(f"H{index}", f"H{index}") for index in range(len(texts))]


def test_cnxml_keeps_section_titles(tmp_path):
    files = {
        "collection.xml": '<collection><content><module document="m"/></content></collection>',
        "m/index.cnxml": "<document><title>M</title><content><para>See (<link/>) alpha.</para>"
        '<section id="s"><title>Waves</title><note><title>Tip</title>omega</note></section>'
        "</content></document>",
    }
    graph = build_graph(tmp_path, files)
    assert [locate_word(graph, word).heading for word in ("alpha", "Waves", "omega")] == [
        None,
        "Waves",
        "Waves",
    ]


def test_open_edx_links_each_video_of_a_sequential(tmp_path):
    signed = escape('["https://example.org/b.mp4?Signature=SECRET"]')
    files = {
        "course.xml": f"""<course org="U" course="C" url_name="r"><chapter><sequential url_name="s">
            <vertical display_name="One"><video youtube="1.00:abcdefghijk" sub="a"/></vertical>
            <vertical display_name="Two"><video html5_sources="{signed}" sub="b"/>
            <html>Reading</html></vertical></sequential></chapter></course>""",
        "static/subs_a.srt.sjson": CAPTIONS["d.sjson"],
        "static/subs_b.srt.sjson": '{"start": [7000], "end": [9000], "text": ["beta"]}',
    }
    graph = build_graph(tmp_path, files)
    assert locate_word(graph, "omega") == Position(3610.2, 3612, None, "One", f"{YOUTUBE}&t=3610")
    assert locate_word(graph, "beta") == Position(7, 9, None, "Two")
    assert locate_word(graph, "Reading") == Position(heading="Two")
    assert "SECRET" not in f"{graph.curriculum.lecture_anchors}{graph.notes}"
    assert "skipped the address of 1 lecture" in "".join(graph.notes)


def format_player_page(track_path):
    track = f'<track src="{track_path}">'
    return (
        f'<h2 id="w">Watch</h2><video src="https://example.org/v.mp4">{track}</video><p>After</p>'
    )


def assert_player_positions(graph, page_url):
    assert locate_word(graph, "omega") == Position(
        3610.2, 3612, None, "Watch", "https://example.org/v.mp4#t=3610"
    )
    assert locate_word(graph, "After") == Position(heading="Watch", url=f"{page_url}#w")


def test_moodle_page_keeps_its_address_and_embedded_captions(tmp_path):
    backup = MoodleBackup()
    backup.add_file(
        backup.add_page(format_player_page("@@PLUGINFILE@@/a.srt")), "content", "a.srt", SRT
    )
    files = backup.build()
    files["moodle_backup.xml"] = files["moodle_backup.xml"].replace(
        "<contents>", "<original_wwwroot>https://example.org/</original_wwwroot><contents>"
    )
    assert_player_positions(
        build_graph(tmp_path, files), "https://example.org/mod/page/view.php?id=1"
    )


def test_canvas_page_keeps_its_address_and_embedded_captions(tmp_path):
    files = {
        "imsmanifest.xml": build_manifest(
            build_item("p"), [build_resource("p", "wiki_content/p.html")]
        ),
        "wiki_content/p.html": format_player_page("a.srt"),
        "wiki_content/a.srt": SRT,
        "course_settings/context.xml": "<context_info><course_id>7</course_id>"
        "<canvas_domain>example.org</canvas_domain></context_info>",
    }
    assert_player_positions(build_graph(tmp_path, files), "https://example.org/courses/7/pages/p")


def test_ocw_lecture_links_its_video_and_its_notes(tmp_path):
    files = {
        "data.json": '{"course_title": "C"}',
        **make_resource(
            "v", title="Lecture 1", resource_type="Video", youtube_key="abcdefghijk", file="a.srt"
        ),
        **make_resource("n", title="Lecture 1 notes", file="/courses/c/n.pdf"),
        "static_resources/a.srt": SRT,
        "static_resources/n.pdf": PDF,
    }
    graph = build_graph(tmp_path, files)
    assert locate_word(graph, "omega").url == f"{YOUTUBE}&t=3610"
    assert locate_word(graph, "third").url == "https://ocw.mit.edu/courses/c/n.pdf#page=3"


@pytest.mark.parametrize("unit", [1, 1000])
def test_mooccube_times_are_seconds_or_milliseconds(tmp_path, unit):
    times = {"start": [unit, 4 * unit, 6 * unit], "end": [4 * unit, 6 * unit, 9 * unit]}
    files = {
        "entities/course.json": json.dumps({"id": "C_m", "name": "课", "video_order": ["V_1"]}),
        "entities/video.json": json.dumps({"id": "V_1", "text": [" 集合 ", "", "极限"], **times}),
    }
    assert locate_word(build_graph(tmp_path, files), "极限") == Position(6, 9)


LECTURE_FILES = {
    "w1/intro.en.srt": format_srt("One."),
    "w2/intro.en.srt": format_srt("Two."),
    "w2/v1.2.srt": format_srt("Three."),
}


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("metadata.csv", "srt_filename,title,link\nsubs/es/w2/intro.srt,B,{}\nv1.2.mp4,C,\n,D,\n"),
        ("lectures.csv", "Videos\n\nFile;Title;URL\nw2\\Intro.en.srt;B;{}\nv1.2.srt;C;\n"),
        ("w2/videos.tsv", "id\ttitle\turl\nintro\tB\t{}\nv1.2\tC\t\n"),
    ],
)
def test_metadata_table_gives_titles_and_addresses(tmp_path, name, table):
    files = LECTURE_FILES | {name: table.format(YOUTUBE)}
    catalogue = read_catalogue(write_bundle(tmp_path / "course", files))
    assert catalogue.lectures.names == ["intro", "B", "C"]
    assert catalogue.curriculum.lecture_urls == ["", YOUTUBE, ""]
    assert f"titles and addresses from {name!r}" in join_notes(catalogue)
    assert "skipped" not in join_notes(catalogue)


def test_ambiguous_rows_and_unrelated_tables_change_nothing(tmp_path):
    files = LECTURE_FILES | {
        "metadata.csv": "file,title\nintro.srt,A\nw3/v1.2.srt,B\n",
        "films.csv": "id,title\nv1.2,Film\n",
        "w1/intro.info.json": json.dumps({"title": "Real", "webpage_url": YOUTUBE}),
    }
    catalogue = read_catalogue(write_bundle(tmp_path / "course", files))
    assert catalogue.lectures.names == ["Real", "intro", "v1.2"]
    assert catalogue.curriculum.lecture_urls == [YOUTUBE, "", ""]
    assert "skipped 2 rows of metadata.csv naming no lecture, or several" in join_notes(catalogue)


def test_metadata_table_may_be_named_with_its_files(tmp_path):
    directory = write_bundle(tmp_path / "c", {"a.srt": SRT, "m.csv": "file,title\na.srt,Real\n"})
    assert read_catalogue(*directory.iterdir()).lectures.names == ["Real"]
    with pytest.raises(InputError, match="gives the titles or addresses of other files"):
        read_catalogue(directory / "m.csv")


def test_addresses_are_validated_and_leave_the_fingerprint_unchanged(tmp_path):
    rows = [f"1,c,One,alpha,{YOUTUBE}", "2,c,Two,alpha,javascript:SECRET"]
    with_urls, without_urls = (
        build_graph(tmp_path, {"lectures.csv": "\n".join([f"id,course,title,text,{name}", *rows])})
        for name in ("Video URL", "remark")
    )
    assert with_urls.curriculum.lecture_urls == [YOUTUBE, ""]
    assert with_urls.fingerprint == without_urls.fingerprint
    assert "SECRET" not in "".join(with_urls.notes)


def test_positions_survive_an_export_until_the_text_is_edited(tmp_path, kg):
    cues = (
        f"{i}\n{i // 60}:{i % 60:02} --> {i // 60}:{i % 60:02},5\nw{i}\n\n" for i in range(3000)
    )
    files = {"a.srt": "".join(cues), "b.pdf": PDF, "m.csv": f"file,url\na,{YOUTUBE}\n"}
    source = write_bundle(tmp_path / "course", files | {"concepts.csv": "name\npage\n"})
    path, tables = tmp_path / "graph.h5", tmp_path / "tables"
    build(source, path, builtin_ontology=False)
    kg("export", path, "--to", "catalogue", "-o", tables)
    original, rebuilt = load_graph(path), build(tables, builtin_ontology=False)
    assert rebuilt.fingerprint == original.fingerprint
    assert rebuilt.curriculum.lecture_anchors == original.curriculum.lecture_anchors
    assert locate_word(rebuilt, "w2999").url == f"{YOUTUBE}&t=2999"

    content = (tables / "lectures.csv").read_bytes()
    assert b"kg_anchors_more_1" in content
    (tables / "lectures.csv").write_bytes(content.replace(b"A first page", b"The page"))
    edited = build(tables, builtin_ontology=False)
    assert locate_word(edited, "third", 1) == Position()
    assert locate_word(edited, "w2999").start == 2999
    assert "skipped the positions of 1 lecture" in "".join(edited.notes)


@pytest.mark.parametrize(
    "encoded",
    ["[", "7", '[{"x":1}]', '[{"page":"1"}]', '[{"offset":9,"page":1}]', '[{"cues":"0:nan"}]'],
)
def test_parse_anchors_cell_rejects_invalid_anchors(encoded):
    assert parse_anchors_cell(format_anchors_cell(encoded, "text"), "text") == ""
