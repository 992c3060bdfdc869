import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg.errors import InputError
from tests.kg.readers.exports import (
    format_srt,
    get_outline,
    join_notes,
    read_catalogue,
    write_bundle,
)

TOPICS = ("stacks", "queues", "heaps")
FLAT = [(None, "Stacks"), (None, "Queues"), (None, "Heaps")]
GROUPED = [("Linear", "Stacks"), ("Linear", "Queues"), ("Trees", "Heaps")]


def make_page(topic, front_matter=""):
    header = f"---\n{front_matter}\n---\n" if front_matter else ""
    return f"{header}# {topic.title()}\n\nThis lesson explains how {topic} store their items.\n"


def make_pages(template="{}.md", topics=(*TOPICS, "orphan")):
    return {template.format(topic): make_page(topic) for topic in topics}


def make_ordered_pages(template, front_matters):
    return {
        template.format(topic): make_page(topic, front_matter)
        for topic, front_matter in zip(TOPICS, front_matters, strict=True)
    }


def list_titles(catalogue):
    return [(module, title) for module, title, _ in get_outline(catalogue)]


SUMMARY = """# Summary

# Linear
- [S](stacks.md)
  - [Q](./queues.md#top)
- [Draft]()

# Trees
- [H](heaps.md)
<!-- - [O](orphan.md) -->
"""
SITES = {
    "myst-toctree": (
        make_pages()
        | {
            "index.md": "# Home\n````md\n```{toctree}\norphan\n```\n````\n"
            "```{toctree}\n:caption: Linear\n\nstacks\nQ <queues.md>\nhttps://example.org\n```\n"
            ":::{toctree}\n---\ncaption: Trees\n---\n/heaps\n:::\n"
        },
        GROUPED,
    ),
    "rst-toctree": (
        make_pages("docs/a/{}.md", TOPICS[:2])
        | make_pages("docs/b/{}.md", ("heaps", "orphan"))
        | {
            "docs/conf.py": "raise SystemExit\nroot_doc = 'toc'\nexclude_patterns = ['b/o*']",
            "docs/toc.rst": ".. toctree::\n   :maxdepth: 2\n\n   a/index\n   b/index\n",
            "docs/a/index.rst": "Linear\n======\n\n.. toctree::\n\n  stacks\n  queues\n  /toc\n",
            "docs/b/index.rst": "Trees\n=====\n\n.. toctree::\n   :glob:\n\n   *\n",
            "docs/_build/html/a/stacks.html": "<p>Stacks</p>",
        },
        GROUPED,
    ),
    "d2l": (make_pages() | {"index.md": "```toc\n:numbered:\n\nstacks\nqueues\nheaps\n```"}, FLAT),
    "jupyter-book": (
        make_pages()
        | {
            "_toc.yml": "format: jb-book\nroot: stacks\nparts:\n- caption: More\n  chapters:\n"
            "  - file: queues\n    sections: [{glob: h*}, {url: 'https://example.org'}]"
        },
        [(None, "Stacks"), ("More", "Queues"), ("More", "Heaps")],
    ),
    "jupyter-book-legacy": (
        make_pages()
        | {
            "_toc.yml": "- part: Linear\n  chapters: [{file: stacks}, {file: queues}]\n"
            "- part: Trees\n  chapters: [{file: heaps}]"
        },
        GROUPED,
    ),
    "myst": (
        make_pages()
        | {
            "myst.yml": "project:\n  toc:\n  - title: Linear\n"
            "    children: [{file: stacks.md}, {file: queues.md}]\n"
            "  - title: Trees\n    children: [{pattern: 'h*.md'}]"
        },
        GROUPED,
    ),
    "mkdocs": (
        make_pages("text/{}.md")
        | {
            "mkdocs.yml": "docs_dir: text\nx: !!python/name:os.system\ny: !ENV [A, b]\nnav:\n"
            "- Linear: [stacks.md, {Q: queues.md}]\n- Trees:\n  - heaps.md\n"
            "  - Solutions: orphan.md"
        },
        GROUPED,
    ),
    "mkdocs-i18n": (
        make_pages("docs/en/{}.md")
        | {"mkdocs.yml": "plugins: [{i18n: {}}]\nnav: [stacks.md, queues.md, heaps.md]"},
        FLAT,
    ),
    "quarto-book": (
        make_pages("{}.qmd")
        | {
            "_quarto.yml": "book:\n  chapters:\n  - part: Linear\n"
            "    chapters: [stacks.qmd, queues.qmd]\n  - part: Trees\n    chapters: [heaps.qmd]"
        },
        GROUPED,
    ),
    "quarto-website": (
        make_ordered_pages("notes/{}.qmd", ("order: 1", "order: 2", "order: 10"))
        | {
            "orphan.qmd": make_page("orphan"),
            "_quarto.yml": "website:\n  sidebar:\n    contents:\n"
            "    - section: Notes\n      contents: notes/*",
        },
        [("Notes", title) for _, title in FLAT],
    ),
    "mdbook": (make_pages("src/{}.md") | {"book.toml": "", "src/SUMMARY.md": SUMMARY}, GROUPED),
    "docsify": (
        make_pages("docs/the {}.md")
        | {
            "docs/_sidebar.md": "* Linear\n  * [S](/the stacks)\n  * [Q](the%20queues.md 'Q')\n"
            "* **Trees**\n  * [H](the heaps.md)"
        },
        GROUPED,
    ),
    "docsify-outdated": (
        make_pages("{}/README.md", TOPICS)
        | {
            "docs/_sidebar.md": "- [S](../stacks/README.md)",
            "README.md": "## A\n- [S](stacks)\n## B\n- [Q](queues)\n- [H](heaps)",
        },
        FLAT,
    ),
    "jekyll-collection": (
        make_ordered_pages("_lectures/{}.md", [f"date: 2026-3-{day}" for day in (2, 9, 10)])
        | {"_config.yml": "collections:\n  lectures: {output: true}", "about.md": "About us"},
        FLAT,
    ),
    "jekyll-exclude": (
        make_ordered_pages("{}.md", ("nav_order: 1", "nav_order: 2", "nav_order: 10"))
        | {"_config.yml": "exclude: [next-year]", "next-year/orphan.md": make_page("orphan")},
        FLAT,
    ),
    "jekyll-parents": (
        make_ordered_pages(
            "{}.md", ("title: Stacks\nnav_order: 1", "parent: Stacks\nnav_order: 5", "nav_order: 2")
        ),
        FLAT,
    ),
    "carpentries": (
        make_pages("episodes/{}.md")
        | {"config.yaml": "episodes:\n- stacks.md\n- queues.md\n- heaps.md", "index.md": "Hi"},
        FLAT,
    ),
    "carpentries-jekyll": (
        {f"_episodes/0{index}-x.md": make_page(topic) for index, topic in enumerate(TOPICS)}
        | {"_config.yml": "collections: [episodes, extras]", "_extras/guide.md": "Guide"},
        FLAT,
    ),
    "bookdown": (
        make_pages("{}.Rmd") | {"_bookdown.yml": "rmd_files: [stacks.Rmd, queues.Rmd, heaps.Rmd]"},
        FLAT,
    ),
    "hugo": (
        make_ordered_pages("content/{}/index.md", ("weight: 5", "weight: 10", "weight: 20"))
        | {
            "hugo.toml": "",
            "content/_index.md": "Hi",
            "content/heaps/index.es.md": "Hola",
            "archetypes/default.md": "Template",
        },
        FLAT,
    ),
    "docusaurus-generated": (
        {
            "docusaurus.config.js": "",
            "docs/z/_category_.json": '{"label": "Linear", "position": 1}',
            "docs/z/stacks.md": make_page("stacks", "sidebar_position: 1"),
            "docs/z/queues.md": make_page("queues", "sidebar_position: 2"),
            "docs/a/_category_.json": '{"label": "Trees", "position": 2}',
            "docs/a/heaps.md": make_page("heaps"),
            "blog/orphan.md": make_page("orphan"),
        },
        GROUPED,
    ),
    "docusaurus-sidebars": (
        make_pages("docs/01-{}.md")
        | {
            "docusaurus.config.js": "",
            "sidebars.js": "module.exports = {main: [{type: 'category', label: 'Linear', items: "
            "['stacks', {type: 'doc', id: 'queues'}]}, /* 'orphan' */ {Trees: [\"heaps\"]}]};",
        },
        GROUPED,
    ),
    "hugging-face": (
        make_pages("en/{}.mdx")
        | {
            "en/_toctree.yml": "- title: Linear\n  sections: [{local: stacks}, {local: queues}]\n"
            "- title: Trees\n  sections: [{local: heaps}]"
        },
        GROUPED,
    ),
    "readme": (
        make_pages("{}/README.md")
        | {
            "README.md": "# Course\nYou will need [this page](orphan/) only much later on.\n"
            "## Linear\n1. [S](stacks/)\n2. [Q](queues/README.md)\n"
            "## Trees\n| a | b |\n|-|-|\n| 3 | [H](https://github.com/a/b/blob/main/heaps) |\n"
        },
        GROUPED,
    ),
}


@pytest.mark.parametrize("generator", SITES)
@pytest.mark.parametrize(("name", "prefix"), [("course", ""), ("course.zip", "repo/site/")])
def test_find_contents_gives_order_and_modules(tmp_path, generator, name, prefix):
    files, expected = SITES[generator]
    files = {prefix + path: content for path, content in files.items()}
    catalogue = read_catalogue(
        write_bundle(tmp_path / name, files | ({"repo/LICENSE": ""} if prefix else {}))
    )
    titles = list_titles(catalogue)
    if titles[0][0] == "site":  # With no table of contents, the directory is the module.
        titles = [(None, title) for _, title in titles]
    assert titles == expected
    assert "order from file names" not in join_notes(catalogue)


def test_find_contents_reports_origin_and_unlisted_files(tmp_path):
    files = make_pages("docs/{}.md") | {"mkdocs.yml": "nav: [stacks.md, gone.md, heaps.md]"}
    notes = join_notes(read_catalogue(write_bundle(tmp_path / "course", files)))
    assert "2 lectures, 18 words; order from mkdocs.yml" in notes
    assert "2 files outside the table of contents: 'docs/orphan.md', 'docs/queues.md'" in notes
    assert "1 file named in the table of contents but missing: 'docs/gone.md'" in notes


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.permutations([*TOPICS, "tries", "graphs"]), st.integers(1, 5))
def test_find_contents_keeps_any_listed_order(tmp_path_factory, topics, count):
    summary = "".join(f"- [x]({topic}.md)\n" for topic in topics[:count])
    files = make_pages(topics=topics) | {"SUMMARY.md": summary}
    lectures = read_catalogue(write_bundle(tmp_path_factory.mktemp("course"), files)).lectures
    assert lectures.names == [topic.title() for topic in topics[:count]]


def test_find_contents_keeps_lessons_beside_a_small_site(tmp_path):
    files = make_pages() | {"tool/mkdocs.yml": "nav: [use.md]", "tool/docs/use.md": "# Use\nRun."}
    assert len(read_catalogue(write_bundle(tmp_path / "course", files)).lectures.names) == 5


def test_find_contents_ignores_a_readme_with_few_links(tmp_path):
    files = make_pages() | {"README.md": "- [S](stacks.md)\n- [H](heaps.md)"}
    assert read_catalogue(write_bundle(tmp_path / "a", files)).lectures.names == [
        *("Heaps", "Orphan", "Queues", "Stacks")
    ]


def test_find_contents_makes_a_course_of_each_site(tmp_path):
    files = {
        f"{directory}/{path}": content
        for directory, topic in (("algebra", "rings"), ("biology", "cells"))
        for path, content in (make_pages(topics=[topic]) | {"SUMMARY.md": f"[x]({topic})"}).items()
    }
    assert "2 courses, 2 lectures" in join_notes(
        read_catalogue(write_bundle(tmp_path / "a", files))
    )


def test_find_contents_rejects_invalid_and_exponential_yaml(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"mkdocs\.yml: is not valid YAML"):
        read_catalogue(write_bundle(tmp_path / "a", make_pages() | {"mkdocs.yml": "nav: [a"}))
    monkeypatch.setattr("kg.readers.courses.directory.contents.site.MAX_ENTRIES", 100)
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{{x: *a{n}}}, {{y: *a{n}}}]\n" for n in range(40))
    files = make_pages() | {"mkdocs.yml": f"a0: &a0 [stacks.md]\n{aliases}nav: *a40"}
    with pytest.raises(InputError, match="100 entries"):
        read_catalogue(write_bundle(tmp_path / "b", files))


def make_resource(slug, **metadata):
    return {
        f"resources/{slug}/data.json": json.dumps(metadata),
        f"resources/{slug}/index.html": "x",
    }


OCW = {
    "data.json": '{"course_title": "Containers"}',
    "content_map.json": '{"1": "/resources/q/data.json", "2": "/resources/s/data.json"}',
    **make_resource(
        "s", title="Lecture 2: Stacks", resource_type="Video", captions_file="/c/f.vtt"
    ),
    **make_resource(
        "q",
        title="Lecture 10: Queues",
        resourcetype="Video",
        video_metadata={"youtube_id": "abc"},
        video_files={"video_captions_resources": [{"file": "/c/a.vtt", "language": "en"}]},
    ),
    **make_resource(
        "clip", title="Clip", resource_type="Video", youtube_key="abc", end_time="9", file="a.vtt"
    ),
    **make_resource(
        "n", title="lec02.txt", learning_resource_types=["Lecture Notes"], file="n.txt"
    ),
    **make_resource("k", title="Exam 1", learning_resource_types=["Exam Solutions"], file="k.txt"),
    "static_resources/f.vtt": format_srt("Last in, first out."),
    "static_resources/a.vtt": format_srt("First in, first out."),
    "static_resources/n.txt": "Push and pop take constant time.",
    "static_resources/k.txt": "SECRET",
}


def test_read_ocw_download_orders_by_lecture_number(tmp_path):
    assert get_outline(read_catalogue(write_bundle(tmp_path / "course.zip", OCW))) == [
        (None, "Lecture 2: Stacks", "Last in, first out.\nPush and pop take constant time."),
        (None, "Lecture 10: Queues", "First in, first out."),
    ]


def test_read_ocw_download_follows_the_menu(tmp_path):
    pages = make_resource("s", title="Stacks", resource_type="Video", captions_file="f.vtt") | {
        "index.html": "".join(f'<a href="./pages/u/{n}index.html">x</a>' for n in ("", "z/", "a/")),
        "pages/u/data.json": '{"title": "Unit 1"}',
        "pages/u/z/index.html": '<iframe src="https://www.youtube.com/embed/abc"></iframe>',
        "pages/u/a/index.html": '<a href="../../../resources/s/index.html">x</a>',
    }
    files = {path: content for path, content in OCW.items() if "/n/" not in path}
    assert list_titles(read_catalogue(write_bundle(tmp_path / "course", files | pages))) == [
        ("Unit 1", "Lecture 10: Queues"),
        ("Unit 1", "Stacks"),
    ]
