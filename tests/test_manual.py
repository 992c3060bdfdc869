"""The manual's examples run, its links lead somewhere, and its reference is complete.

A page's `sh` and `python` blocks run in order, in a directory that holds the sample under the names
that the pages use. A `toml` block is saved as kg.toml. A block after ``<!-- not run: why -->``
has only its ``kg`` options checked.
"""

import re
import runpy
import shlex
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import nbformat
import pandas as pd
import pytest
import typer
from markdown_it import MarkdownIt

from kg import sample
from pipelines.cli import app
from pipelines.export import export
from tests.kg.readers.exports import format_srt, write_bundle

ROOT = Path(__file__).parents[1]
DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
# Their commands measure, on data that is not in the repository.
STUDIES = {"results.md"}
SHARED_OPTIONS = {"--json", "--quiet", "-q", "--config", "--force"}


def parse_tokens(path):
    if path.suffix == ".ipynb":
        cells = nbformat.read(path, as_version=4).cells
        text = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    else:
        text = path.read_text(encoding="utf-8")
    return MarkdownIt("commonmark").enable("table").parse(text)


def extract_examples(page):
    """Return the language and text of each example, and whether it runs."""
    return [
        (token.info, token.content, not before.content.startswith("<!-- not run: "))
        for before, token in pairwise(parse_tokens(page))
        if token.type == "fence" and token.info in ("sh", "python", "toml")
    ]


def extract_links(path):
    parts = [part for token in parse_tokens(path) for part in token.children or ()]
    targets = [part.attrs.get("href") or part.attrs.get("src") for part in parts]
    return [unquote(target) for target in targets if target and not re.match("[a-z]+:", target)]


def extract_anchors(page):
    """Return the anchors of the headings, as GitHub names them."""
    return {
        re.sub(r"[^\w -]", "", heading.content.lower()).replace(" ", "-")
        for opening, heading in pairwise(parse_tokens(page))
        if opening.type == "heading_open"
    }


def collect_flags(command):
    return {
        flag
        for option in command.params
        for flag in (*option.opts, *getattr(option, "secondary_opts", ()))
        if flag.startswith("-")
    }


def iterate_commands(group, name="kg"):
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from iterate_commands(command, f"{name} {word}")
        else:
            yield f"{name} {word}", command


@pytest.fixture(scope="module")
def example_files(tmp_path_factory, sample_files):
    directory = tmp_path_factory.mktemp("examples")
    shutil.copytree(sample.FOLDER, directory / "my-catalogue", ignore=shutil.ignore_patterns("__*"))
    shutil.make_archive(directory / "course", "gztar", directory / "my-catalogue")
    graph, table = sample_files
    (directory / "glossary").mkdir()
    for name, source in {
        "graph.h5": graph,
        "table.h5": table,
        "other.h5": table,
        "glossary/concepts.csv": sample.FOLDER / "concepts.csv",
        "pairs.csv": sample.FOLDER / "prerequisites.csv",
        "histories.csv": sample.FOLDER / "views.csv",
    }.items():
        shutil.copy(source, directory / name)
    lectures = pd.read_csv(sample.FOLDER / "lectures.csv")
    write_bundle(
        directory / "captions",
        {f"{row.id}.srt": format_srt(row.text) for row in lectures.itertuples()},
    )
    lectures.to_excel(directory / "lectures.xlsx", index=False)
    export(graph, directory / "triples", to="triples")
    return directory


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in STUDIES and extract_examples(page)],
    ids=lambda page: page.name,
)
def test_page_examples_run(page, example_files, tiny_encoder, tmp_path, monkeypatch, kg):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "work"))
    monkeypatch.setattr("encoders.text.models._fetch_snapshot", lambda name: Path(tiny_encoder))
    names = {}
    for language, text, runs in extract_examples(page):
        if language == "sh":
            for line in text.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True) or [None]
                if program == "kg":
                    kg(*arguments, *([] if runs else ["--help"]))
                elif program and runs:
                    assert program == "echo", f"mark this block as not run: {line}"
                    subprocess.run(line, shell=True, check=True)
        elif language == "toml":
            Path("kg.toml").write_text(text, encoding="utf-8")
        elif runs:
            Path("example.py").write_text(text, encoding="utf-8")
            names = runpy.run_path("example.py", names)


@pytest.mark.parametrize("path", PAGES + NOTEBOOKS, ids=lambda path: path.name)
def test_page_links_resolve_to_files_and_headings(path):
    def is_resolvable(link):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        return target.exists() and (not anchor or anchor in extract_anchors(target))

    assert [link for link in extract_links(path) if not is_resolvable(link)] == []


def test_readme_lists_every_page():
    linked = {ROOT / link for link in extract_links(ROOT / "README.md")}
    assert [page.name for page in DOCS if page not in linked] == []


def test_reference_lists_exactly_the_options_of_every_command():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    text = re.sub(r"--\[no-\]([\w-]+)", r"--\1 --no-\1", text)

    def extract_flags(text):
        return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))

    # A command's row, and any below it whose first cell is empty.
    rows = re.findall(r"^\| \[`(kg [a-z ]+)`\](.*(?:\n\| \|.*)*)", text, re.M)
    root = typer.main.get_command(app)
    assert {name: extract_flags(row) for name, row in rows} == {
        name: collect_flags(command) - SHARED_OPTIONS - {"--output"}
        for name, command in iterate_commands(root)
    }
    assert extract_flags(text) >= collect_flags(root) | SHARED_OPTIONS | {"--output"}
