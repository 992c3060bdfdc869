"""Extraction of paragraphs and marked terms from XML and HTML trees."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from lxml import etree

from kg.anchors import Anchor

type Element = etree._Element

_MAX_TERM_LENGTH = 100
_MAX_HEADING_LENGTH = 200
_PARAGRAPH_BREAK = "\u2029"  # line feeds in markup are ordinary whitespace
_INVISIBLE = re.compile("[\0-\x08\x0e-\x1f\xad\u200b\u2061-\u2064\ufeff\ud800-\udfff]")
_MATH_PREFIXES = {"msqrt": "√", "mroot": "√"}
# The separators between the children of a MathML element, so that x² is not read as x2.
_MATH_SEPARATORS = {
    "msup": "^",
    "msub": "_",
    "msubsup": "_^",
    "munder": "_",
    "munderover": "_^",
    "mfrac": "/",
    "mfenced": ",",
    "mroot": ",",
}
_SCRIPT_OPERATORS = {"sup": "^", "sub": "_"}
_MAX_SCRIPT_LENGTH = 30
_ORDINAL_SUFFIX = re.compile(r"st|nd|rd|th|er|re|ère|[eè]me|[ºª]")


class UnreadableError(Exception):
    """A document yields no text. The message completes "skipped 2 files ..."."""


@dataclass(frozen=True)
class Prose:
    """Text with a line feed between paragraphs."""

    text: str = ""
    terms: list[str] = field(default_factory=list)  # headings, and bold and defined terms
    title: str = ""
    withheld_count: int = 0  # passages left out as answers or as hidden
    anchors: tuple[Anchor, ...] = ()  # by ascending offset; the first has offset 0

    @classmethod
    def from_paragraphs(cls, paragraphs: Iterable[str]) -> Prose:
        """Join the non-empty `paragraphs`, with whitespace normalized."""
        return cls("\n".join(filter(None, map(normalize_whitespace, paragraphs))))

    @classmethod
    def from_heading(cls, title: str) -> Prose:
        """Create a heading whose `title` is also a marked term."""
        text = normalize_whitespace(title)
        return cls(text, [text] if title.strip() else []).fill_anchors(heading=title)

    @classmethod
    def concatenate(cls, pieces: Iterable[Prose | None]) -> Prose:
        """Join `pieces` in order, ignoring None. The first title wins."""
        present_pieces = [piece for piece in pieces if piece]
        anchors: list[Anchor] = []
        if any(piece.anchors for piece in present_pieces):
            offset = 0
            for piece in (piece for piece in present_pieces if piece.text):
                for anchor in piece.anchors or (Anchor(),):
                    if anchor.cues or not anchors or anchor[1:] != anchors[-1][1:]:
                        anchors.append(anchor._replace(offset=anchor.offset + offset))
                offset += len(piece.text) + 1
        return cls(
            "\n".join(piece.text for piece in present_pieces if piece.text),
            [term for piece in present_pieces for term in piece.terms],
            next((piece.title for piece in present_pieces if piece.title), ""),
            sum(piece.withheld_count for piece in present_pieces),
            tuple(anchors),
        )

    def fill_anchors(
        self, *, page: int = 0, heading: str = "", fragment: str = "", url: str = ""
    ) -> Prose:
        """Return a copy in which these values replace the empty fields of every anchor."""
        heading = normalize_whitespace(heading)[:_MAX_HEADING_LENGTH]
        anchors = tuple(
            anchor._replace(
                page=anchor.page or page,
                heading=anchor.heading or heading,
                fragment=anchor.fragment or fragment,
                url=anchor.url or url,
            )
            for anchor in self.anchors or (Anchor(),)
        )
        return replace(self, anchors=anchors)

    def remove_substring(self, substring: str) -> Prose:
        """Remove each occurrence of `substring`, which must not span an anchor."""
        anchors, removed_length, previous_offset = [], 0, 0
        for anchor in self.anchors:
            count = self.text.count(substring, previous_offset, anchor.offset)
            removed_length, previous_offset = removed_length + count * len(substring), anchor.offset
            anchors.append(anchor._replace(offset=anchor.offset - removed_length))
        return replace(self, text=self.text.replace(substring, ""), anchors=tuple(anchors))

    def adopt_anchors(self, part: Prose) -> Prose:
        """Return a copy with the anchors of `part`, if its text occurs as whole paragraphs."""
        start = f"\n{self.text}\n".find(f"\n{part.text}\n")
        if start < 0 or not part.anchors:
            return self
        stop, anchors = start + len(part.text) + 1, self.anchors or (Anchor(),)
        enclosing = [anchor for anchor in anchors if anchor.offset <= start][-1]
        merged = {anchor.offset: anchor for anchor in anchors}
        for anchor in part.fill_anchors(heading=enclosing.heading).anchors:
            merged[start + anchor.offset] = anchor._replace(offset=start + anchor.offset)
        if stop < len(self.text):
            merged.setdefault(stop, enclosing._replace(offset=stop))
        return replace(self, anchors=tuple(sorted(merged.values())))


@dataclass(frozen=True)
class MarkupRules:
    """The roles of the elements of a markup language. A string is a local name."""

    blocks: frozenset[str]  # begin and end a paragraph
    spaced: frozenset[str]  # are surrounded by spaces
    ignored: frozenset[str]  # contain no text
    is_marked: Callable[[str, Element], bool]
    is_withheld: Callable[[str, Element], bool]
    headings: frozenset[str]  # blocks that may start a section
    find_fragment: Callable[[Element], str | None]  # a heading's id or ""; None if no section's
    is_decorative: Callable[[Element], bool] = lambda _: False

    def extract_prose(self, root: Element) -> Prose:
        """Return the text, the marked terms and the anchors of the headings below `root`."""
        pieces: list[str] = []
        terms: list[str] = []
        script_starts: dict[Element, int] = {}
        withheld_count = 0
        heading: Element | None = None  # the open one
        heading_start = 0
        sections = [(0, "", "")]  # the start in `pieces`, the heading and the fragment
        # Stacks with one item per open element. A term start is an index into `pieces`, or -1.
        names, delimiters, term_starts, child_counts = [""], [""], [-1], [0]
        walker = etree.iterwalk(root, events=("start", "end", "comment", "pi"))
        for event, element in walker:
            if event == "start":
                name = get_local_name(element)
                if child_counts[-1] and (separators := _MATH_SEPARATORS.get(names[-1])):
                    pieces.append(separators[min(child_counts[-1], len(separators)) - 1])
                child_counts[-1] += 1
                delimiter = (
                    _PARAGRAPH_BREAK if name in self.blocks else " " if name in self.spaced else ""
                )
                pieces.append(delimiter)
                start = -1
                if name in self.ignored or self.is_decorative(element):
                    walker.skip_subtree()
                elif self.is_withheld(name, element):
                    withheld_count += any(text.strip() for text in element.itertext())
                    walker.skip_subtree()
                else:
                    start = len(pieces) if self.is_marked(name, element) else -1
                    if name in self.headings and heading is None and not script_starts:
                        heading, heading_start = element, len(pieces)
                    pieces.append(_MATH_PREFIXES.get(name, ""))
                    if name == "mrow" and names[-1] in _MATH_SEPARATORS and len(element) > 2:
                        pieces.append("(")
                        delimiter = ")"
                    if name in _SCRIPT_OPERATORS:
                        script_starts[element] = len(pieces)
                    pieces.append(element.text or "")
                names.append(name)
                delimiters.append(delimiter)
                term_starts.append(start)
                child_counts.append(0)
                continue
            if event == "end":
                name = names.pop()
                start = script_starts.pop(element, -1)
                if start >= 0 and len(pieces) - start < _MAX_SCRIPT_LENGTH:
                    base = "".join(piece[-1:] for piece in pieces[max(start - 12, 0) : start])
                    script = format_script(base, _SCRIPT_OPERATORS[name], "".join(pieces[start:]))
                    pieces[start:] = [script]
                child_counts.pop()
                if (start := term_starts.pop()) >= 0 and len(pieces) - start < 4 * _MAX_TERM_LENGTH:
                    terms.append("".join(pieces[start:]))
                if heading is not None and element is heading:
                    title, heading = "".join(pieces[heading_start:]), None
                    if title.strip() and (fragment := self.find_fragment(element)) is not None:
                        sections.append((heading_start, title, fragment))
                pieces.append(delimiters.pop())
            if element is not root:
                pieces.append(element.tail or "")
        prose = _join_sections(pieces, sections)
        return Prose(prose.text, normalize_terms(terms), "", withheld_count, prose.anchors)


def _join_sections(pieces: list[str], sections: list[tuple[int, str, str]]) -> Prose:
    """Join `pieces`. Each of `sections` starts a paragraph, and has a heading and a fragment."""
    stops = [*(start for start, _, _ in sections[1:]), len(pieces)]
    parts = []
    for (start, heading, fragment), stop in zip(sections, stops, strict=True):
        part = Prose.from_paragraphs("".join(pieces[start:stop]).split(_PARAGRAPH_BREAK))
        parts.append(part.fill_anchors(heading=heading, fragment=fragment) if heading else part)
    return Prose.concatenate(parts)


def normalize_terms(phrases: Iterable[str]) -> list[str]:
    """Strip punctuation from `phrases`, and drop those longer than `_MAX_TERM_LENGTH`."""
    terms = (normalize_whitespace(text).strip(" :.,;：。") for text in phrases)
    return [term for term in terms if 0 < len(term) <= _MAX_TERM_LENGTH]


def format_script(base: str, operator: str, script: str) -> str:
    """Return the superscript (`operator` is ^) or subscript (_) that follows the text `base`."""
    content = script.strip()
    is_formula = (
        base[-1:].strip()
        and len(content) <= _MAX_SCRIPT_LENGTH
        and re.search(r"[\w+−-]", content)
        and not content.startswith("[")
        and not (operator == "^" and _ORDINAL_SUFFIX.fullmatch(content) and base[-1].isdigit())
        and content != "TM"
    )
    if not is_formula:
        return script
    is_compound = re.search(r"\w\s*[-+−*/= ]\s*\w", content) and not content.startswith("(")
    return operator + (f"({content})" if is_compound else content) + script[len(script.rstrip()) :]


def get_local_name(element: Element) -> str:
    """Return the tag of `element` without its namespace or prefix."""
    return element.tag.rpartition("}")[2].rpartition(":")[2]


def normalize_whitespace(text: str) -> str:
    """Return `text` in NFC, with whitespace collapsed and invisible characters removed."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))
