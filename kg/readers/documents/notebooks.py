"""The Markdown cells of Jupyter notebooks, without the answers that grading tools mark."""

import json
import re
from dataclasses import replace
from typing import Any

from kg.io.files import SourceFile, read_text
from kg.readers.documents.directives import is_withheld_tag, remove_solution_regions
from kg.readers.documents.front_matter import apply_title, check_published, split_front_matter
from kg.readers.documents.markup import extract_html_prose
from kg.readers.documents.prose import Prose, UnreadableError

# Otter delimits whole cells with cells that hold only a marker.
_CELL_MARKER = re.compile(r"\s*+#+ *+(BEGIN|END) (?:SOLUTION|TESTS)\s*+", re.I)
_OTTER_ANSWER = re.compile(r"\s*+\*\*SOLUTION(?::\*\*|\*\*:?)")
_OTTER_CONFIG = re.compile(r"\s*+(?:```\n|# *+)(?:(?:BEGIN|END) QUESTION|(?:BEGIN )?ASSIGNMENT\b)")


def read_notebook(file: SourceFile) -> Prose:
    """Read the Markdown cells: code and its output are not prose."""
    from kg.readers.documents.markdown import parse_markdown

    try:
        notebook = json.loads(read_text(file))
        sheets = notebook.get("worksheets", [notebook])  # before version 4
        cells = [cell for sheet in sheets for cell in sheet["cells"]]
        metadata: dict[str, object] = {}
        if cells and cells[0]["cell_type"] != "code":
            metadata, cells[0]["source"] = split_front_matter(_get_source(cells[0]))
        sources, withheld_count = _select_sources(cells)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UnreadableError("with a damaged notebook") from error
    check_published(metadata)
    prose = extract_html_prose(parse_markdown(sources, file))
    return apply_title(
        replace(prose, withheld_count=prose.withheld_count + withheld_count), metadata
    )


def _select_sources(cells: list[dict[str, Any]]) -> tuple[list[str], int]:
    """Return the Markdown that learners see, and the number of passages left out."""
    sources = []
    withheld_count = 0
    is_in_solution = False
    for cell in cells:
        source = _get_source(cell)
        if cell["cell_type"] != "code" and (marker := _CELL_MARKER.fullmatch(source)):
            is_in_solution = marker[1].upper() == "BEGIN"
        elif cell["cell_type"] not in ("markdown", "heading") or _OTTER_CONFIG.match(source):
            continue
        elif is_in_solution or _OTTER_ANSWER.match(source) or _is_withheld_cell(cell):
            withheld_count += 1
        else:
            source, region_count = remove_solution_regions(source)
            withheld_count += region_count
            sources.append("#" * min(cell.get("level", 0), 6) + " " * ("level" in cell) + source)
    return sources, withheld_count


def _get_source(cell: dict[str, Any]) -> str:
    return "".join(cell.get("source", "")).replace("\r\n", "\n")


def _is_withheld_cell(cell: dict[str, Any]) -> bool:
    metadata = cell.get("metadata", {})
    # The exercise extensions set "solution" on the question too, and flag that as the first cell.
    is_exercise_answer = any(
        metadata.get(key) and not metadata.get(f"{key}_first") for key in ("solution", "solution2")
    )
    return bool(
        is_exercise_answer
        or any(map(is_withheld_tag, metadata.get("tags", ())))
        or metadata.get("nbgrader", {}).get("solution")
        or metadata.get("nbsphinx") == "hidden"
        or metadata.get("slideshow", {}).get("slide_type") == "notes"
    )
