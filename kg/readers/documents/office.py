"""Word documents and PowerPoint slides, which are zip archives of XML parts."""

import posixpath
import re
from dataclasses import replace
from urllib.parse import unquote

from lxml import etree

from kg.errors import InputError
from kg.readers.bundles import Bundle
from kg.readers.documents.markup import read_xml
from kg.readers.documents.office_runs import (
    FALSE_VALUES,
    StyleSheet,
    get_attribute,
    is_in_hidden_shape,
    read_paragraph,
)
from kg.readers.documents.prose import (
    Element,
    Prose,
    get_local_name,
    normalize_terms,
    normalize_whitespace,
)
from kg.readers.documents.speakers import remove_transcript_labels
from kg.readers.documents.visibility import is_withheld_name

# Tracked deletions, ruby annotations, and fallback copies of shapes.
_INVISIBLE_TAGS = ("{*}del", "{*}moveFrom", "{*}rt", "{*}Fallback")
_HEADING_STYLE = re.compile(r"title|heading \d")  # built-in styles keep their English names
_CONTENTS_STYLE = re.compile(r"toc (\d|heading)")
_TITLE_SHAPES, _MARGIN_SHAPES = ("title", "ctrTitle"), ("sldNum", "dt", "ftr", "hdr")


def extract_word_prose(package: Bundle) -> Prose:
    """Read the body, with its tables and text boxes. A leading heading is the title."""
    path = _find_main_part(package)
    styles = StyleSheet(
        _read_part(package, part) for part in _find_related_parts(package, path, "styles").values()
    )
    pieces: list[Prose] = []
    heading = ""
    for paragraph in _read_part(package, path).iter("{*}p"):
        style = styles.get_name(paragraph)
        prose = read_paragraph(paragraph, styles)
        if is_in_hidden_shape(paragraph, styles) or is_withheld_name(style.replace(" ", "-")):
            prose = Prose(withheld_count=bool(prose.text))
        if _HEADING_STYLE.fullmatch(style):
            prose = replace(
                prose, terms=normalize_terms([prose.text]), title="" if pieces else prose.text
            )
            heading = prose.text or heading
        if (prose.text or prose.withheld_count) and not _CONTENTS_STYLE.fullmatch(style):
            pieces.append(prose.fill_anchors(heading=heading) if heading else prose)
    return _remove_speakers(Prose.concatenate(pieces))


def _remove_speakers(prose: Prose) -> Prose:
    """Remove the names from a meeting's transcript, where they are also set in bold."""
    text = Prose.from_paragraphs(remove_transcript_labels(prose.text.split("\n"))).text
    if text == prose.text:
        return prose
    return replace(prose, text=text, terms=normalize_terms([prose.title]), anchors=())


def extract_slides_prose(package: Bundle) -> Prose:
    """Read the slides in presentation order, without hidden slides and speaker notes."""
    path = _find_main_part(package)
    parts = _find_related_parts(package, path, "slide")
    slide_entries = _read_part(package, path).iterfind("{*}sldIdLst/{*}sldId")
    paths = dict.fromkeys(parts.get(get_attribute(entry, "id"), "") for entry in slide_entries)
    slides = [_read_slide(package, slide_path) for slide_path in paths]
    slides = [
        slide.fill_anchors(page=number, heading=slide.title)
        for number, slide in enumerate(slides, 1)
    ]
    return replace(
        Prose.concatenate(slides), title=next((slide.title for slide in slides if slide.text), "")
    )


def _read_slide(package: Bundle, path: str) -> Prose:
    root = _read_part(package, path)
    if root.get("show") in FALSE_VALUES:
        return Prose(withheld_count=1)
    hidden_ids = {
        get_attribute(reference, "dm")
        for reference in root.iter("{*}relIds")
        if is_in_hidden_shape(reference, StyleSheet())
    }
    diagrams, notes = (
        [
            _read_part(package, part)
            for part_id, part in _find_related_parts(package, path, kind).items()
            if part_id not in hidden_ids
        ]
        for kind in ("diagramData", "notesSlide")
    )
    heading, body = _read_shapes(root)
    title = normalize_whitespace(heading.text)
    return Prose.concatenate(
        [
            Prose(title, normalize_terms([title]), title),
            body,
            *(_read_shapes(diagram)[1] for diagram in diagrams),
            Prose(withheld_count=sum(bool(_read_shapes(page)[1].text) for page in notes)),
        ]
    )


def _read_shapes(root: Element) -> tuple[Prose, Prose]:
    """Return the text of a slide's title, and that of its other shapes and tables."""
    title: list[Prose] = []
    body: list[Prose] = []
    styles = StyleSheet()
    for frame in root.iter("{*}txBody", "{*}t"):
        kind = get_attribute(frame.find("../{*}nvSpPr/{*}nvPr/{*}ph"), "type")
        paragraphs = [read_paragraph(paragraph, styles) for paragraph in frame.iterfind("{*}p")]
        if paragraphs and is_in_hidden_shape(frame, styles):
            body.append(Prose(withheld_count=any(paragraph.text for paragraph in paragraphs)))
        elif kind in _TITLE_SHAPES:
            title += paragraphs
        elif kind not in _MARGIN_SHAPES:
            body += paragraphs
    return Prose.concatenate(title), Prose.concatenate(body)


def _find_main_part(package: Bundle) -> str:
    for entry in _read_part(package, "[Content_Types].xml"):
        if not entry.get("ContentType", "").endswith(".main+xml"):
            continue
        if part_name := entry.get("PartName"):
            return part_name.lstrip("/")
        # A Default entry gives the type to every part with its extension.
        for path, file in package.files.items():
            has_extension = path.lower().endswith(f".{entry.get('Extension', '').lower()}")
            if has_extension and get_local_name(read_xml(file)) in ("document", "presentation"):
                return path
    raise InputError(f"{package.display_path}: has no main part. Save it again.")


def _find_related_parts(package: Bundle, path: str, kind: str) -> dict[str, str]:
    """Return the paths of the parts of type `kind` that `path` refers to, by relationship id."""
    directory, name = posixpath.split(path)
    relationships = package.get_file(posixpath.join(directory, "_rels", f"{name}.rels"))
    return {
        entry.get("Id", ""): posixpath.join(directory, unquote(entry.get("Target", ""))).lstrip("/")
        for entry in (read_xml(relationships) if relationships else ())
        if entry.get("Type", "").endswith(f"/{kind}")
    }


def _read_part(package: Bundle, path: str) -> Element:
    if not (file := package.get_file(path)):
        raise InputError(f"{package.display_path}: the part {path!r} is missing. Save it again.")
    root = read_xml(file)
    etree.strip_elements(root, *_INVISIBLE_TAGS)
    return root
