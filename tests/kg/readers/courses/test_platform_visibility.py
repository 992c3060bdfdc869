"""Each platform reader keeps every visible sentence, in order, and no hidden one."""

import json
import re
import tempfile
from html import escape
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.build import build
from tests.kg.readers.exports import format_srt, get_outline, join_notes, write_bundle
from tests.kg.readers.platform_exports import (
    MoodleBackup,
    build_availability,
    build_blackboard_archive,
    build_blackboard_content,
    build_fields,
    build_item,
    build_manifest,
    build_resource,
    build_vtt,
    join_text,
    read_files,
)

HTML_TEMPLATES = (
    "<p>{}</p>",
    '<p><a href="@@PLUGINFILE@@/a.pdf">{}</a></p>',
    '<img src="@@PLUGINFILE@@/a.png"/>{}<br/>',
    '<ul><li>{}</li></ul><div style="display: none">SECRET</div>',
    '<div class="solution">SECRET</div><table><tr><td>{}</td></tr></table>',
)
# A rule is 0 to 5, of which 0 and 1 hide a node. Each platform maps them to its own settings.
RULES = st.integers(0, 5)
PAGES = st.lists(st.tuples(RULES, st.sampled_from(HTML_TEMPLATES)), min_size=1, max_size=3)
COURSES = st.lists(st.tuples(RULES, st.lists(st.tuples(RULES, PAGES), max_size=2)), max_size=3)


def build_moodle(modules):
    teacher_only = build_availability({"type": "role", "id": 3})
    dated = build_availability({"type": "date", "d": ">=", "t": 1})
    rules = {0: {"visible": 0}, 1: {"availability": teacher_only}, 2: {"availability": dated}}
    backup, section_ids = MoodleBackup(), count(2)
    for module_rule, units in modules:
        backup.add_section(section_id := next(section_ids), **rules.get(module_rule, {}))
        for unit_rule, pages in units:
            id_ = backup.add_activity("subsection", section=section_id, **rules.get(unit_rule, {}))
            backup.add_section(unit_id := next(section_ids), component="mod_subsection", itemid=id_)
            for rule, html, _ in pages:
                backup.add_page(html, section=unit_id, **rules.get(rule, {}))
    return backup.build()


def build_items(modules, add_node):
    """Return nested items. `add_node(id_, rule, html)` returns the attributes of each."""
    ids = (f"r{number}" for number in count())

    def build_node(rule, children="", html=None):
        return build_item(id_ := next(ids), children, add_node(id_, rule, html))

    def build_unit(rule, pages):
        return build_node(rule, "".join(build_node(page[0], html=page[1]) for page in pages))

    return "".join(
        build_node(rule, "".join(build_unit(*unit) for unit in units)) for rule, units in modules
    )


def build_cartridge(modules):
    files, resources, states = {}, [], []

    def add_node(id_, rule, html):
        if html is None:
            resources.append(build_resource(id_, "", 'd2l:material_type="contentmodule"'))
        else:
            files[f"{id_}.html"] = html
            resources.append(build_resource(id_, f"{id_}.html"))
        state = build_fields(workflow_state="unpublished" if rule == 0 else "active")
        states.append(f'<item identifier="i{id_}">{state}</item>')
        return f'isvisible="{rule != 1}"'

    files["imsmanifest.xml"] = build_manifest(build_items(modules, add_node), resources)
    return files | {"course_settings/module_meta.xml": f"<modules>{''.join(states)}</modules>"}


def build_blackboard(modules):
    records = {}

    def add_node(id_, rule, html):
        handler = "folder" if html is None else "document"
        records[id_] = build_blackboard_content(html or "", handler, is_available=rule > 1)
        return ""

    return build_blackboard_archive(build_items(modules, add_node), records)


def build_olx(modules):
    rules = {
        0: 'visible_to_staff_only="true"',
        1: """group_access='{"7": [1]}'""",
        2: """group_access='{"7": [1, 2], "50": [2]}'""",
        3: 'visible_to_staff_only="false"',
    }

    def build_block(tag, rule, content):
        return f"<{tag} {rules.get(rule, '')}>{content}</{tag}>"

    def build_unit(rule, pages):
        blocks = (build_block("html", page[0], escape(page[1])) for page in pages)
        return build_block("sequential", rule, "".join(blocks))

    groups = [{"id": 1, "name": "Course staff"}, {"id": 2, "name": "Beginners"}]
    partitions = escape(json.dumps([{"id": 7, "groups": groups}]))
    chapters = "".join(
        build_block("chapter", rule, "".join(build_unit(*unit) for unit in units))
        for rule, units in modules
    )
    return {"course.xml": f'<course user_partitions="{partitions}">{chapters}</course>'}


def build_cnxml(modules):
    classes = {0: "os-teacher", 1: "answer-key", 2: "short-answer", 3: "solution-chemistry"}
    files, chapters = {}, ""
    for module_rule, units in modules:
        entries = ""
        for unit_rule, pages in units:
            entries += f'<module document="m{len(files)}"/>'
            notes = "".join(
                f'<note class="{classes.get(rule, "")}"><para>{sentence}</para></note>'
                for rule, _, sentence in pages
            )
            files[f"modules/m{len(files)}/index.cnxml"] = (
                f'<document class="{classes.get(unit_rule, "")}">'
                f"<content>{notes}</content></document>"
            )
        chapters += (
            f'<subcollection class="{classes.get(module_rule, "")}">{entries}</subcollection>'
        )
    return files | {"collection.xml": f"<collection>{chapters}</collection>"}


@pytest.mark.parametrize(
    "build_export", [build_moodle, build_cartridge, build_blackboard, build_olx, build_cnxml]
)
@settings(max_examples=20, deadline=None, derandomize=True)
@given(course=COURSES)
def test_readers_keep_exactly_the_visible_sentences(build_export, course):
    expected, modules = [], []
    for module_rule, units in [(5, [(5, [(5, "<p>{}</p>")])]), *course]:
        modules.append((module_rule, []))
        for unit_rule, pages in units:
            modules[-1][1].append((unit_rule, rendered_pages := []))
            for rule, template in pages:
                is_visible = min(module_rule, unit_rule, rule) > 1
                sentence = f"Sentence {len(expected)} is visible." if is_visible else "SECRET"
                expected += [sentence] * is_visible
                rendered_pages.append((rule, template.format(sentence), sentence))
    with tempfile.TemporaryDirectory() as directory:
        catalogue = read_files(Path(directory), build_export(modules))
    assert re.findall(".+", join_text(catalogue)) == expected
    assert "SECRET" not in join_notes(catalogue)


def test_read_cartridge_skips_locked_canvas_directories_at_any_depth(tmp_path):
    paths = {"a": "Unit/Staff/x/y/a.txt", "b": "Unit/Staffing/b.txt", "c": "Linked/c.txt"}
    paths |= {"d": "d.txt", "e": "e.txt"}
    resources = [build_resource(id_, f"web_resources/{path}") for id_, path in paths.items()]
    files = {f"web_resources/{path}": f"Text {id_}." for id_, path in paths.items()} | {
        "imsmanifest.xml": build_manifest("".join(map(build_item, paths)), resources),
        "course_settings/files_meta.xml": """<fileMeta>
            <folder path="Unit/Staff"><locked>true</locked></folder>
            <folder path="Linked"><hidden>true</hidden></folder>
            <file identifier="d"><unlock_at>2099-01-01T00:00:00</unlock_at></file>
            <file identifier="e"><unlock_at>2020-01-01T00:00:00</unlock_at></file></fileMeta>""",
    }
    assert read_files(tmp_path, files).lectures.texts == ["Text b.", "Text c.", "Text e."]


def test_read_cartridge_reads_canvas_media_tracks_in_the_course_language(tmp_path):
    paths = {"video": "a b.mp4", "locked": "c.mp4", "en": "a.en.subtitles", "fr": "a.fr.subtitles"}
    resources = [build_resource(id_, f"web_resources/{path}") for id_, path in paths.items()]
    resources.append(build_resource("page", "wiki_content/p.html"))
    items = "".join(map(build_item, ("video", "locked", "page")))
    files = {
        "imsmanifest.xml": build_manifest(items, resources),
        "web_resources/a b.mp4": "",
        "web_resources/c.mp4": "",
        "web_resources/a.en.subtitles": format_srt("SECRET"),
        "web_resources/a.fr.subtitles": build_vtt("Bonjour."),
        "wiki_content/p.html": '<p>Voir <a href="$IMS-CC-FILEBASE$/a%20b.mp4?x=1">ceci</a> ici.</p>'
        '<iframe src="$IMS-CC-FILEBASE$/c.mp4"></iframe>',
        "course_settings/course_settings.xml": "<course><locale>fr-CA</locale></course>",
        "course_settings/files_meta.xml": """<fileMeta>
            <file identifier="locked"><locked>true</locked></file></fileMeta>""",
        "course_settings/media_tracks.xml": """<media_tracks><media identifierref="video">
            <track locale="en" identifierref="en"/><track locale="fr" identifierref="fr"/></media>
            <media identifierref="locked"><track identifierref="en"/></media></media_tracks>""",
    }
    catalogue = read_files(tmp_path, files)
    assert catalogue.lectures.texts == ["Bonjour.", "Voir ceci ici.\nBonjour."]
    assert "in no module" not in join_notes(catalogue)


def test_read_cartridge_reads_brightspace_descriptions_and_reports_no_missing_file(tmp_path):
    topics = build_item("page", attributes='description="&lt;p&gt;About.&lt;/p&gt;"')
    module = build_item("week", topics + build_item("link"), f'description="{"word " * 150}"')
    resources = [
        build_resource("week", "", 'd2l:material_type="contentmodule"'),
        build_resource("page", "a\\b.html", 'd2l:material_type="content"'),
        build_resource("link", "/d2l/quickLink", 'd2l:material_type="contentlink"'),
    ]
    files = {"imsmanifest.xml": build_manifest(module, resources), "a/b.html": "Body."}
    catalogue = read_files(tmp_path, files)
    expected = [("week", "week", " ".join(["word"] * 150)), ("week", "page", "About.\nBody.")]
    assert get_outline(catalogue) == expected
    assert "missing" not in join_notes(catalogue)


def test_read_blackboard_export_reads_menus_ultra_documents_and_attachments(tmp_path):
    document = build_item("doc", build_item("body", title="ultraDocumentBody"), title="Cells")
    top = build_item("top", build_item("week", document) + build_item("file"), title="--TOP--")
    items = build_item("menu", top, title="Content") + build_item("off", build_item("secret"))
    records = dict.fromkeys(("top", "week", "doc"), build_blackboard_content(handler="folder")) | {
        "menu": "<COURSETOC/>",
        "off": '<COURSETOC><FLAGS><ISENABLED value="false"/></FLAGS></COURSETOC>',
        "secret": build_blackboard_content("SECRET"),
        "body": build_blackboard_content("<p>Body.</p>"),
        "file": build_blackboard_content("", "file", files="<FILE><NAME>/xid-4_1</NAME></FILE>"),
    }
    files = build_blackboard_archive(items, records) | {"csfiles/home_dir/a__xid-4_1.txt": "File."}
    expected = [("week", "Cells", "Body."), ("Content", "file", "File.")]
    assert get_outline(read_files(tmp_path, files)) == expected


@pytest.mark.parametrize(
    ("include", "expected"),
    [([], ["Open."]), (["week"], ["Open.", "A.", "B."]), (["b", "c"], ["Open.", "B.", "C."])],
)
def test_read_blackboard_export_restores_included_items(tmp_path, include, expected):
    items = build_item("open") + build_item("week", "".join(map(build_item, "abc")))
    records = {
        "open": build_blackboard_content("Open."),
        "week": build_blackboard_content(handler="folder", is_available=False),
        "a": build_blackboard_content("A."),
        "b": build_blackboard_content("B."),
        "c": build_blackboard_content("C.", is_available=False),
    }
    source = write_bundle(tmp_path / "export", build_blackboard_archive(items, records))
    graph = build(source, include=include, mine=0)
    assert [graph.texts[index] for index in graph.types["lecture"]] == expected
    assert "export, a Blackboard export: 1 course" in graph.notes[0]


def test_read_olx_course_intersects_group_access_and_skips_postponed_blocks(tmp_path):
    course = """<course start="2030-01-01T00:00:00Z"><chapter>
        <sequential group_access='{"50": [1]}' start="2030-02-01T00:00:00Z">
          <html group_access='{"50": []}'>Visible.</html>
          <html group_access='{"50": [2]}'>SECRET</html>
          <html start="&quot;2099-01-01T00:00:00+00:00&quot;">SECRET</html>
        </sequential></chapter></course>"""
    assert read_files(tmp_path, {"course.xml": course}).lectures.texts == ["Visible."]


def test_read_cnxml_collection_keeps_objectives_and_omits_answers_and_teacher_definitions(tmp_path):
    module = """<document><metadata><abstract>Objective.</abstract></metadata><content>
        <example><solution>Worked.</solution><note><title>Answer:</title>SECRET</note>
          <note class="try"><exercise><solution>SECRET</solution></exercise></note></example>
        <note class="os-teacher"><definition><term>SECRET</term></definition></note>
        <note><title>Answers in science</title>Kept.</note></content></document>"""
    collection = '<collection><module document="m"/></collection>'
    catalogue = read_files(tmp_path, {"collection.xml": collection, "m/index.cnxml": module})
    assert catalogue.lectures.texts == ["Objective.\nWorked.\nAnswers in science\nKept."]
    assert "SECRET" not in [*catalogue.concepts.names, *catalogue.marked_terms[0]]


@pytest.mark.parametrize(
    ("title", "is_kept"),
    [
        ("Exam 2 solutions", False),
        ("hw1_answers.txt", False),
        ("Answer key", False),
        ("Solutions of equations", True),
        ("Challenges and solutions", True),
        ("The Final Solution", True),
        ("Instructor notes", True),
        ("Private keys", True),
    ],
)
def test_omit_answer_keys_judges_the_whole_title(tmp_path, title, is_kept):
    items = build_item("a") + build_item("b", title=title)
    resources = [build_resource(id_, f"{id_}.html") for id_ in "ab"]
    files = {"imsmanifest.xml": build_manifest(items, resources), "a.html": "A", "b.html": "B"}
    assert read_files(tmp_path, files).lectures.texts == (["A", "B"] if is_kept else ["A"])
