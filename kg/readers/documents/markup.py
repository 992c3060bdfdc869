"""XML and HTML parsing. External entities and URLs are never loaded."""

import re
from copy import deepcopy
from dataclasses import replace
from html.parser import HTMLParser
from itertools import pairwise

from lxml import etree

from kg.errors import InputError
from kg.io.files import SourceFile, read_bytes, read_text
from kg.readers.bundles import parse_word_set
from kg.readers.documents.html_visibility import HEADINGS, mark_withheld_elements
from kg.readers.documents.prose import Element, MarkupRules, Prose, normalize_whitespace
from kg.utils.text import truncate_text

MAX_DOCUMENT_BYTES = 256 * 2**20
FRAGMENT_ATTRIBUTE = "data-kg-fragment"  # unlike an id, it has no effect on visibility

IGNORED_ELEMENTS = parse_word_set(
    "head title script style template noscript iframe object video audio canvas svg nav "
    "button select textarea annotation annotation-xml xml rt rp"
)

_TERM_ELEMENTS = HEADINGS | {"b", "strong", "dfn", "dt"}
_BOLD_STYLE = re.compile(r"font-weight\s*:\s*(bold|[6-9]00)", re.I)
_ICON_CLASS = re.compile(r"material-(icons|symbols)|headerlink")  # icon fonts and permalinks
# A less-than sign in running text or TeX, as in "a<b\)": no tag name or attribute list follows it.
_LESS_THAN_SIGN = re.compile(
    r"""<[A-Za-z][\w:.-]*+(?:[^\s/>]|(?![\s/]*+[\w:@.-]++(?:=|\s*+=\s*+["']))"""
    r"""[^<>"\\$]*+(?:[<\\$]|\Z))"""
)
_RAW_TEXT_TAG = re.compile(r"<(/?)(script|style|title|textarea|iframe|xmp|plaintext)\s*+>", re.I)


class _LiteralTagFinder(HTMLParser):
    """A tokenizer that records the offset of each ``<`` that is text and opens no tag."""

    def __init__(self, text: str) -> None:
        super().__init__(convert_charrefs=False)
        self.offsets: list[int] = []
        self._unclosed_offsets = _find_unclosed_raw_text_tags(text)
        if self._unclosed_offsets or _LESS_THAN_SIGN.search(text):
            self.feed(text)

    def parse_starttag(self, i: int) -> int:
        if i in self._unclosed_offsets or _LESS_THAN_SIGN.match(self.rawdata, i):
            self.offsets.append(i)
            return i + 1
        return super().parse_starttag(i)


def _find_unclosed_raw_text_tags(text: str) -> set[int]:
    """Return the offsets of tags such as ``<script>`` that `text` never closes."""
    offsets_by_name: dict[str, list[int]] = {}
    for tag in _RAW_TEXT_TAG.finditer(text):
        if tag[1]:
            offsets_by_name.pop(tag[2].lower(), None)
        else:
            offsets_by_name.setdefault(tag[2].lower(), []).append(tag.start())
    return {offset for offsets in offsets_by_name.values() for offset in offsets}


def check_size(file: SourceFile) -> None:
    """Raise InputError if `file` is larger than `MAX_DOCUMENT_BYTES`."""
    if file.size > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{file}: holds more than {MAX_DOCUMENT_BYTES // 2**20} MiB. Split it, or remove it."
        )


def read_bounded_text(file: SourceFile) -> str:
    """Return the text of `file`, which must not be larger than `MAX_DOCUMENT_BYTES`."""
    check_size(file)
    return read_text(file)


def read_xml(file: SourceFile) -> Element:
    """Parse `file` and return its root element, without comments."""
    check_size(file)
    # huge_tree allows embedded images. Entity expansion stays bounded.
    parser = etree.XMLParser(
        resolve_entities="internal",  # type: ignore[arg-type]
        no_network=True,
        huge_tree=True,
        remove_comments=True,
        remove_pis=True,
    )
    try:
        return etree.fromstring(read_bytes(file).lstrip(b" \t\r\n"), parser)
    except etree.XMLSyntaxError as error:
        cause = truncate_text(error.msg.partition(", line")[0])
        raise InputError(
            f"{file}, row {error.lineno}: not well-formed XML ({cause}). "
            "Fix that line, or export the course again."
        ) from error


def parse_html(text: str, source: object) -> Element:
    """Parse a page or fragment and return its root element. `source` is for messages."""
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    boundaries = [-1, *_LiteralTagFinder(text).offsets, len(text)]
    text = "&lt;".join(text[start + 1 : end] for start, end in pairwise(boundaries))
    root = etree.fromstring(text.encode(errors="replace") or b" ", parser)
    if any("Excessive depth" in entry.message for entry in parser.error_log):
        raise InputError(f"{source}: nests elements more than 2,000 deep. Close its tags.")
    if root is None:
        return etree.Element("html")
    root.extend(list(root.itersiblings()))  # a browser also shows what follows </html>
    return root


def extract_html_prose(root: Element) -> Prose:
    """Return the text, marked terms and title that a learner sees in the tree `root`."""
    root = deepcopy(root)
    mark_withheld_elements(root)
    prose = _HTML_RULES.extract_prose(root)
    etree.strip_elements(root, "template", "nav")
    heading = next(
        (
            element
            for element in root.iter("h1")
            if all(ancestor.get("hidden") is None for ancestor in element.iterancestors())
        ),
        None,
    )
    title = "" if heading is None else _HTML_RULES.extract_prose(heading).text
    return replace(prose, title=normalize_whitespace(title or root.findtext("head/title") or ""))


def _is_marked(name: str, element: Element) -> bool:
    return name in _TERM_ELEMENTS or bool(_BOLD_STYLE.search(element.get("style", "")))


def _find_fragment(heading: Element) -> str:
    """Return the id of `heading`, of a link target in it, or of the section that it opens."""
    candidates = [heading.get(FRAGMENT_ATTRIBUTE), heading.get("id")]
    candidates += [link.get("id") or link.get("name") for link in heading.iter("a")]
    parent = heading.getparent()
    if parent is not None and "section" in (parent.tag, *parent.get("class", "").split()):
        is_first = next(parent.iterchildren(*HEADINGS), None) is heading
        candidates.append(parent.get("id") if is_first else None)
    return next(filter(None, candidates), "")


_HTML_RULES = MarkupRules(
    # The last two are those of Coursera's readings.
    blocks=parse_word_set(
        "p div br hr li ul ol dl dt dd tr td th table caption pre blockquote section article "
        "aside header footer main figure figcaption details summary address center legend"
    ).union(HEADINGS, ("text", "heading")),
    spaced=frozenset(("img", "math", "mtd", "mspace", "label")),
    ignored=IGNORED_ELEMENTS,
    is_decorative=lambda element: bool(_ICON_CLASS.search(element.get("class", ""))),
    headings=frozenset(HEADINGS),
    find_fragment=_find_fragment,
    is_marked=_is_marked,
    is_withheld=lambda _, element: element.get("hidden") is not None,
)


def replace_control_characters(text: str) -> str:
    """Replace with spaces the characters that lxml parses in HTML but refuses to assign."""
    return re.sub("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", " ", text)
