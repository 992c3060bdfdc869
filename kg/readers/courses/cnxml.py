"""OpenStax books in CNXML: a book is a course, a chapter a module and a section a lecture."""

import posixpath
import re
from collections.abc import Iterator

import polars as pl
from natsort import natsorted

from kg.readers.bundles import Bundle, parse_word_set
from kg.readers.courses.outline import (
    CourseExport,
    OutlineCourse,
    OutlineLecture,
    OutlineModule,
    ReaderContext,
    build_text_frame,
)
from kg.readers.documents.markup import read_xml
from kg.readers.documents.prose import (
    Element,
    MarkupRules,
    Prose,
    get_local_name,
    normalize_whitespace,
)
from kg.readers.documents.visibility import HIDDEN_REASON
from kg.readers.tabular.source_tables import make_unique_name

_COLLECTION = re.compile(r"(collections/)?([^/]*\.)?collection\.xml", re.I)
_STAFF_CLASS = re.compile(r"teacher|instructor|answer.key", re.I)
_ANSWER_CLASSES = parse_word_set("answer answers solution solutions")
_DISPLAY_ELEMENTS = parse_word_set("note list quote code preformat")  # may have display="none"
_PRACTICE_CLASSES = parse_word_set(
    "try checkpoint check-understanding check-your-learning be-prepared"
)
_ANSWER_TITLE = re.compile(r"answers?(?: key)?:?|teacher support", re.I)
_FRONT_AND_BACK_MATTER = {"preface", "appendix"}


def is_cnxml_collection(bundle: Bundle) -> bool:
    """Return whether `bundle` is the root of a book repository or of a legacy download."""
    names = [path for path in bundle.files if path.count("/") < 2]
    if not any(map(_COLLECTION.fullmatch, names)):
        return False
    return any(path.endswith(".cnxml") for path in bundle.files)


def read_cnxml_collection(context: ReaderContext) -> CourseExport:
    """Read each book as a course, and the glossary terms as concepts."""
    reader = _BookReader(context)
    paths = natsorted(filter(_COLLECTION.fullmatch, context.bundle.files))
    courses = [reader.read_book(path) for path in paths]
    concepts = build_text_frame(reader.glossary.values(), "name", "description")
    # "dot product or scalar product" gives two names; "greater than or equal to" does not.
    names = pl.col("name").str.extract_groups(r"^(\S+ (\S+)) or (\S+ (\S+))$").struct
    aliases = pl.when(names["2"] == names["4"]).then(names["1"] + "|" + names["3"])
    return CourseExport(courses, {"concepts": concepts.with_columns(id="name", aliases=aliases)})


class _BookReader:
    """Reads the books of one repository, which may share sections."""

    def __init__(self, context: ReaderContext) -> None:
        self._context, self._bundle, self._skip_report = (
            context,
            context.bundle,
            context.skip_report,
        )
        self.glossary: dict[str, tuple[str, str]] = {}
        self._lectures_by_id: dict[str, OutlineLecture | None] = {}
        self._slug_counts: dict[str, int] = {}

    def read_book(self, path: str) -> OutlineCourse:
        root = read_xml(self._bundle.files[path])
        has_chapters = root.find(".//{*}subcollection") is not None
        modules: dict[Element, OutlineModule] = {}
        for entry in root.iter("{*}module"):
            id_ = entry.get("document", "")
            if any(map(_has_staff_class, (entry, *entry.iterancestors()))):
                self._skip_report.record_skip("section", HIDDEN_REASON, _get_title(entry) or id_)
                continue
            chapter = next(entry.iterancestors("{*}subcollection"), None)
            if id_ not in self._lectures_by_id:
                self._lectures_by_id[id_] = self._read_section(
                    id_, has_chapters and chapter is None
                )
            if lecture := self._lectures_by_id[id_]:
                key, title = (entry, None) if chapter is None else (chapter, _get_title(chapter))
                modules.setdefault(key, OutlineModule(title, [])).lectures.append(lecture)
        stem = posixpath.basename(path).removesuffix("collection.xml").rstrip(".")
        slug = root.findtext("{*}metadata/{*}slug") or stem or self._bundle.name
        title = root.findtext("{*}metadata/{*}title") or ""
        return OutlineCourse(
            make_unique_name(slug.strip(), self._slug_counts), title, list(modules.values())
        )

    def _read_section(self, id_: str, is_outside_chapters: bool) -> OutlineLecture | None:
        paths = (f"modules/{id_}/index.cnxml", f"{id_}/index.cnxml", f"{id_}.cnxml")
        if not (file := next(filter(None, map(self._bundle.get_file, paths)), None)):
            self._context.report_missing_file(paths[0])
            return None
        root = read_xml(file)
        title = _get_title(root) or root.findtext("{*}metadata/{*}title") or id_
        is_front_or_back_matter = _FRONT_AND_BACK_MATTER.intersection(root.get("class", "").split())
        if (
            is_outside_chapters or is_front_or_back_matter
        ) and not self._context.selection.is_included(title, id_):
            self._skip_report.record_skip("section", "outside the chapters", title)
            return None
        if _has_staff_class(root):
            self._skip_report.record_skip("section", HIDDEN_REASON, title)
            return None
        # The abstract is shown above the content, as the learning objectives.
        parts = [*root.iterfind("{*}metadata/{*}abstract"), *root.iterfind("{*}content")]
        prose = Prose.concatenate(
            [
                *map(_CNXML_RULES.extract_prose, parts),
                Prose(terms=list(self._collect_definitions(root))),
            ]
        )
        # A link to a figure has no text until the book is typeset.
        prose = prose.remove_substring(" ()")
        return OutlineLecture(id_, title, prose, [id_, root.findtext("{*}metadata/{*}uuid") or ""])

    def _collect_definitions(self, root: Element) -> Iterator[str]:
        """Add the definitions below `root` to `glossary`, and yield their terms."""
        for definition in root.iter("{*}definition"):
            ancestors = (definition, *definition.iterancestors())
            if any(_is_withheld(get_local_name(element), element) for element in ancestors):
                continue
            name, meaning = (
                " ".join(
                    normalize_whitespace(_CNXML_RULES.extract_prose(child).text)
                    for child in definition.iterfind(tag)
                )
                for tag in ("{*}term", "{*}meaning")
            )
            if name := name.rstrip(" :"):
                self.glossary.setdefault(name.casefold(), (name, meaning))
                yield name


def _get_title(element: Element) -> str:
    return " ".join(
        normalize_whitespace(_CNXML_RULES.extract_prose(title).text)
        for title in element.iterfind("{*}title")
    )


def _is_marked(name: str, element: Element) -> bool:
    if name == "title":  # those of notes and examples are labels, such as "Media"
        parent = element.getparent()
        return (
            parent is not None and get_local_name(parent) == "section" and not parent.get("class")
        )
    return name == "term" or (name == "emphasis" and element.get("effect", "bold") == "bold")


def _find_fragment(title: Element) -> str | None:
    parent = title.getparent()
    is_section = parent is not None and get_local_name(parent) == "section"
    return parent.get("id", "") if parent is not None and is_section else None


def _is_withheld(name: str, element: Element) -> bool:
    """Return whether `element` is a staff note, or an exercise outside a worked example."""
    classes = element.get("class")
    if classes and _STAFF_CLASS.search(classes):
        return True
    if name in ("exercise", "solution") or (classes and _ANSWER_CLASSES & set(classes.split())):
        return not _is_in_worked_example(element)
    if name in _DISPLAY_ELEMENTS and element.get("display") == "none":
        return True
    # Chemistry books end an example with a question, and its answer in a note.
    return name == "note" and bool(
        _ANSWER_TITLE.fullmatch(normalize_whitespace(element.findtext("{*}title") or ""))
    )


def _has_staff_class(element: Element) -> bool:
    # A collection has its classes in the cnxorg namespace.
    classes = (str(value) for name, value in element.items() if str(name).endswith("class"))
    return any(map(_STAFF_CLASS.search, classes))


def _is_in_worked_example(element: Element) -> bool:
    """Return whether the nearest example or practice note around `element` is an example."""
    for ancestor in element.iterancestors():
        classes = ancestor.get("class", "")
        if get_local_name(ancestor) == "example" or "worked-example" in classes:
            return True
        if not _PRACTICE_CLASSES.isdisjoint(classes.split()):
            return False
    return False


_CNXML_RULES = MarkupRules(
    blocks=parse_word_set(
        "para title item list section note example exercise problem solution commentary "
        "equation figure caption table row quote preformat definition meaning rule statement "
        "proof newline footnote entry"
    ),
    spaced=frozenset(("mtd", "mspace", "space", "media")),
    ignored=frozenset(("label", "media", "iframe", "annotation", "annotation-xml", "metadata")),
    headings=frozenset(("title",)),
    find_fragment=_find_fragment,
    is_marked=_is_marked,
    is_withheld=_is_withheld,
)
