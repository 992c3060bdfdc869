from importlib.resources import files as package_files

import pytest

from kg.readers.assembly import assemble_catalogue
from kg.readers.bundles import Bundle, parse_word_set
from kg.readers.courses.outline import (
    CourseExport,
    CourseReader,
    OutlineCourse,
    OutlineLecture,
    OutlineModule,
    build_text_frame,
    read_export,
)
from kg.readers.discovery import discover_sources
from kg.readers.documents.prose import Prose
from kg.readers.selection import Selection
from kg.views import Views
from pipelines.build import build
from pipelines.export import export
from tests.kg.readers.exports import (
    OLX,
    OLX_OUTLINE,
    format_srt,
    get_outline,
    join_notes,
    read_catalogue,
    write_bundle,
)

STACKS = "# Stacks\nA stack is a list in which the last item in is the first item out."
QUEUES = "# Queues\nA queue is a list in which the first item in is the first item out."
LESSONS = {"1-stacks.md": STACKS, "2-queues.md": QUEUES}
SPANISH = "# Pilas\nUna pila es una lista en la que el último elemento que entra es el primero."
ZOOM = "GMT20260302-140000_Recording"

SKIPPED_FILES = {
    **dict.fromkeys(
        parse_word_set(
            "hw1_sol.md hw1-soln.md Quiz1Solutions.md midterm_key.md marking-scheme.md 答案.md "
            "soluciones.md Lösungen.md solutions/hw1.md answer-keys/quiz.md "
            "1-stacks_solution.md week3-solutions.md lab2/solution/README.md ps4sol.md "
            "Musterloesung.md instructor/notes.md teachers-guide.md for-teachers.md "
            "private/n.md _drafts/d.md grades/list.txt roster.txt AGENTS.md SECURITY.md "
            "LICENSE-CODE.md 404.html _layouts/lesson.html fig/README.md _site/stacks.html "
            "_build/html/stacks.html data/alice.txt requirements-docs.txt chat.txt "
            "meeting_saved_chat.txt translations/tw/1-stacks.md i18n/pcm/1-stacks.md "
            "translations/README.es.md "
        ),
        "SECRET words.",
    ),
    "07-exercises/sum/01-solution.md": "# Solution\nSECRET",
    "week2.md": "# Homework 2 solutions\nSECRET",
    "guide.md": "# Instructor guide\nSECRET",
    "license.md": "Copyright (c) 2026 SECRET",
    "timings.txt": "size seconds\n100 0.1\n200 0.2\n300 0.3\n",
    "monday.txt": "00:03:10\tKim Sample:\tSECRET\n",
    "tuesday.txt": "2026-03-02 14:00:01 From Kim to Everyone:\n\tSECRET\n\tand more\n",
    "people.txt": "Ann Lee, ann@example.org\nKim Sample, kim@example.org\n",
    "public/one/index.html": f"<p>Home</p><p>{STACKS}</p>",
    "1-stacks.html": "<p>Built with a site generator, with a long menu and a footer.</p>",
    "es/1-stacks.md": SPANISH,
    "overview.html": package_files("pipelines.report").joinpath("assets/page.html").read_text(),
    "week1/friends.txt": "n1 n2\nn2 n3\n",
    "train.csv": "x,y,z\n1,2,3\n",
    "edges.csv": "source,target\na,b\n",
    "_data/lectures.csv": "room,hour\n1,2\n",
    "data/lectures.csv": "room,hour\n1,2\n",
}
LOOKALIKES = {
    "solutions-of-equations.md": "A root satisfies the equation.",
    "solutions.md": "# Solutions\nA solute dissolves in a solvent.\n"
    + "More. " * 20
    + "Exercise 1",
    "solutions/molarity.md": "# Molarity\nMolarity counts the moles of solute in a litre.",
    "07-solutions.md": "# Solutions\nSalt water is one.",
    "buffer-solutions.md": "A buffer resists changes in pH.",
    "challenges-and-solutions.md": "Scaling is hard.",
    "the-final-solution.md": "The conference took place in 1942.",
    "sol-gel.md": "A gel forms.",
    "private-keys.md": "Keep the key secret.",
    "1-stacks-key.md": "Keys identify items.",
    "question-answering.md": "A model finds the span.",
    "security.md": "# Security\nA threat model lists the attackers.",
    "license.md": "# Licences\nA licence says what others may do with a work.",
    "translations/vectors.md": "A translation moves every point by the same vector.",
    "it/1-stacks.md": "The network stack has layers, and each one of them serves the next.",
    "data/tables.md": "A table has rows.",
    "building-a-chat.txt": "A chat server relays messages.",
    "interview.txt": "00:00:01 Ann: Today we look at lists.\n00:00:05 Ann: They have items.\n",
    "slides.html": "<p>Heaps keep their smallest item at the root.</p>",
}


@pytest.mark.parametrize("path", sorted(SKIPPED_FILES))
def test_file_rules_skip_and_name_the_file(tmp_path, path):
    catalogue = read_catalogue(
        write_bundle(tmp_path / "course", LESSONS | {path: SKIPPED_FILES[path]})
    )
    assert catalogue.lectures.texts == [STACKS[2:], QUEUES[2:]]
    assert repr(path) in join_notes(catalogue)


@pytest.mark.parametrize("path", LOOKALIKES)
def test_file_rules_keep_lookalikes(tmp_path, path):
    catalogue = read_catalogue(
        write_bundle(tmp_path / "course", LESSONS | {path: LOOKALIKES[path]})
    )
    assert len(catalogue.lectures.ids) == 3


def test_file_rules_keep_a_lesson_directory_named_data(tmp_path):
    files = {"data/README.md": STACKS, "models/README.md": QUEUES}
    assert read_catalogue(write_bundle(tmp_path / "course", files)).lectures.names == [
        "Stacks",
        "Queues",
    ]


def test_group_versions_merges_a_zoom_recording(tmp_path):
    files = {
        f"{ZOOM}.cc.vtt": format_srt("Stacks grow."),
        f"{ZOOM}.transcript.vtt": format_srt("Dana Example: Stacks grow."),
        f"{ZOOM}_1920x1080.mp4": b"\0",
        f"{ZOOM}newChat.txt": "SECRET",
    }
    catalogue = read_catalogue(write_bundle(tmp_path / "course", files))
    assert (catalogue.lectures.ids, catalogue.lectures.texts) == ([ZOOM], ["Stacks grow."])
    assert "no transcript" not in join_notes(catalogue)


def test_discover_sources_skips_an_exported_catalogue(tmp_path):
    directory = write_bundle(tmp_path / "course", LESSONS)
    export(build(directory, mine=0), directory / "out", to="catalogue")
    (directory / "2-queues.md").unlink()
    catalogue = read_catalogue(directory)
    assert catalogue.lectures.names == ["Stacks"]
    assert "written by kg" in join_notes(catalogue)


def test_discover_sources_keeps_graphs_and_exports_beside_notes(tmp_path):
    splits = dict.fromkeys(("train.tsv", "valid.tsv", "test.tsv"), "a\tr\tb\n")
    with discover_sources([write_bundle(tmp_path / "graph", LESSONS | splits)]) as sources:
        assert sorted(sources.get_triple_tables()) == ["test", "train", "valid"]
    nested = {f"data/{path}": content for path, content in OLX.items()}
    assert (
        get_outline(read_catalogue(write_bundle(tmp_path / "course", LESSONS | nested)))[:2]
        == OLX_OUTLINE
    )


def read_selected(path, include=(), exclude=()):
    with discover_sources([path], include, exclude) as sources:
        catalogue = assemble_catalogue(sources.read_sources())
    return catalogue.lectures.names, "\n".join(
        map(str, [*sources.diagnostics, *catalogue.diagnostics])
    )


@pytest.mark.parametrize(
    ("include", "exclude", "expected"),
    [
        ([], [], ["Stacks", "Queues"]),
        (["private/"], [], ["Stacks", "Queues", "Keys"]),
        (["**/KEYS.md", "extra.md"], ["private/"], ["Stacks", "Queues", "Extra"]),
        ([], ["*-*.md", "!2-*"], ["Queues"]),
        ([], ["queues"], ["Stacks"]),
        ([], ["SUMMARY.md"], ["Stacks", "Queues"]),
    ],
)
def test_discover_sources_applies_patterns_to_files(tmp_path, include, exclude, expected):
    files = LESSONS | {
        "SUMMARY.md": "- [a](1-stacks.md)\n- [b](2-queues.md)",
        "private/keys.md": "# Keys\nText.",
        "extra.md": "---\ndraft: true\n---\n# Extra\nText.",
    }
    assert read_selected(write_bundle(tmp_path / "course", files), include, exclude)[0] == expected


@pytest.mark.parametrize("pattern", ["Week 1", "vectors", "s1", "Vec*"])
def test_discover_sources_excludes_from_an_export(tmp_path, pattern):
    names, notes = read_selected(write_bundle(tmp_path / "a.zip", OLX), exclude=[pattern, "Week 9"])
    assert names == ["Inline"]
    assert "skipped 1 lecture matching an exclude pattern" in notes
    assert notes.count("matches no") == 1
    assert "'Week 9' matches no" in notes


def test_read_export_renumbers_views_after_exclusion():
    lectures = [OutlineLecture(name, name, Prose("Text.")) for name in "abc"]
    tags = build_text_frame([("k", "x", "a"), ("k", "x", "b")], "concept", "course", "lecture")
    result = CourseExport(
        [OutlineCourse("x", "X", [OutlineModule(None, lectures)])],
        {"tags": tags},
        Views.from_histories([[0, 1, 2], [1]]),
    )
    part = read_export(
        CourseReader("x", bool, lambda _: result), Bundle("x", "x", {}), (), Selection([], ["b"])
    )
    assert (part.views.lectures.tolist(), part.views.offsets.tolist()) == ([0, 1], [0, 2, 2])
    assert part.get_sheets("tags")[0].frame["lecture"].to_list() == ["a"]


@pytest.mark.parametrize(("exclude", "count"), [([], 3), (["by_policy"], 2)])
def test_discover_sources_includes_a_hidden_sequential(tmp_path, exclude, count):
    with discover_sources([write_bundle(tmp_path / "a", OLX)], ["by_policy"], exclude) as sources:
        assert len(assemble_catalogue(sources.read_sources()).lectures.ids) == count
