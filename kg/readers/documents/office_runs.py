"""The text of Word and PowerPoint paragraphs, with the formatting that their runs inherit."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

from lxml import etree

from kg.readers.documents.prose import (
    Element,
    Prose,
    format_script,
    get_local_name,
    normalize_terms,
    normalize_whitespace,
)
from kg.readers.documents.symbol_fonts import decode_private_use, decode_symbols

FALSE_VALUES = ("0", "false", "off")

type Properties = dict[str, str]

_SIGNS = {"tab": " ", "ptab": " ", "br": " ", "cr": " ", "noBreakHyphen": "-"}
_MATH_SIGNS = {"sup": "^", "sub": "_", "den": "/", "rad": "√"}
_SCRIPT_OPERATORS = {"superscript": "^", "subscript": "_"}
_SHAPES = ("sp", "grpSp", "graphicFrame", "wsp", "wgp", "anchor", "inline")
_SHAPE_TAGS = [f"{{*}}{name}" for name in _SHAPES]
_MAX_STYLE_DEPTH = 64


class Run(NamedTuple):
    """Text with uniform formatting."""

    text: str
    is_hidden: bool = False
    is_bold: bool = False
    script_operator: str = ""
    font: str = ""


class StyleSheet:
    """The styles of a Word document (ECMA-376, 17.7). A presentation has an empty one."""

    def __init__(self, roots: Iterable[Element] = ()) -> None:
        self._styles: dict[str, Element] = {}
        self._default_ids: dict[str, str] = {}
        self._defaults: Properties = {}
        self._cache: dict[str, Properties] = {}
        for root in roots:
            self._defaults = _read_properties(root.iterfind("{*}docDefaults/{*}rPrDefault/{*}rPr"))
            for style in root.iterfind("{*}style"):
                style_id = get_attribute(style, "styleId")
                self._styles[style_id] = style
                if get_attribute(style, "default") not in ("", *FALSE_VALUES):
                    self._default_ids[get_attribute(style, "type")] = style_id

    def get_name(self, paragraph: Element) -> str:
        """Return the name of the paragraph's style, in lower case."""
        style = self._styles.get(get_attribute(paragraph.find("{*}pPr/{*}pStyle"), "val"))
        return "" if style is None else get_attribute(style.find("{*}name"), "val").lower()

    def resolve_paragraph(self, paragraph: Element) -> list[Properties]:
        """Return the run properties of the paragraph's table style and of its own style."""
        table = next(paragraph.iterancestors("{*}tbl"), None)
        references = {"paragraph": paragraph.find("{*}pPr/{*}pStyle")}
        if table is not None:
            references = {"table": table.find("{*}tblPr/{*}tblStyle")} | references
        return [
            self._resolve_style(get_attribute(reference, "val") or self._default_ids.get(kind, ""))
            for kind, reference in references.items()
        ]

    def resolve_run(self, run: Element, inherited: list[Properties]) -> Run:
        """Return the formatting of `run`, with no text."""
        direct = _read_properties(run.iterfind("{*}rPr"))
        character = self._resolve_style(direct.get("rStyle", ""))
        properties = dict(self._defaults)
        for layer in (*inherited, character, direct):
            properties |= layer
        # Direct formatting decides. Without it, each kind of style toggles the property (17.7.3).
        toggle_count = sum(_is_on(layer, "vanish") for layer in (*inherited, character))
        is_hidden = _is_on(properties, "vanish")
        if "vanish" not in direct and toggle_count:
            is_hidden = _is_on(self._defaults, "vanish") or toggle_count % 2 == 1
        return Run(
            "",
            is_hidden,
            _is_on(character | direct, "b"),
            _SCRIPT_OPERATORS.get(properties.get("vertAlign", ""), ""),
            properties.get("font", ""),
        )

    def _resolve_style(self, style_id: str) -> Properties:
        if style_id not in self._cache:
            chain: list[Element] = []
            style = self._styles.get(style_id)
            while style is not None and style not in chain and len(chain) < _MAX_STYLE_DEPTH:
                chain.append(style)
                style = self._styles.get(get_attribute(style.find("{*}basedOn"), "val"))
            self._cache[style_id] = _read_properties(
                element for style in reversed(chain) for element in style.iterfind("{*}rPr")
            )
        return self._cache[style_id]


def read_paragraph(paragraph: Element, styles: StyleSheet) -> Prose:
    """Return the visible text of `paragraph`, with its bold phrases as terms."""
    runs = list(_iterate_runs(paragraph, styles))
    visible = [run for run in runs if run.text and not run.is_hidden]
    pieces = [""]
    # Spell checks and edits cut one phrase into several runs.
    for operator, group in groupby(visible, lambda run: run.script_operator):
        text = "".join(run.text for run in group)
        pieces.append(format_script(pieces[-1], operator, text) if operator else text)
    bold_phrases = (
        "".join(run.text for run in group)
        for is_bold, group in groupby(visible, lambda run: run.is_bold)
        if is_bold
    )
    is_withheld = any(run.is_hidden and run.text.strip() for run in runs)
    return Prose(
        normalize_whitespace("".join(pieces)),
        normalize_terms(bold_phrases),
        withheld_count=int(is_withheld),
    )


def is_in_hidden_shape(element: Element, styles: StyleSheet) -> bool:
    """Return whether a hidden shape, group, drawing or run encloses `element`."""
    for ancestor in element.iterancestors():
        name = get_local_name(ancestor)
        if name in _SHAPES:
            # The non-visual properties are, or are within, one of the first children.
            candidates = (
                node for child in islice(ancestor, 8) for node in (child, *islice(child, 1))
            )
            if any(
                get_local_name(node) in ("cNvPr", "docPr")
                and node.get("hidden") in ("1", "true")
                and next(node.iterancestors(*_SHAPE_TAGS)) is ancestor
                for node in candidates
            ):
                return True
        elif "visibility:hidden" in ancestor.get("style", "").replace(" ", ""):  # VML
            return True
        elif name == "r":
            paragraph = next(ancestor.iterancestors("{*}p"), ancestor)
            if styles.resolve_run(ancestor, styles.resolve_paragraph(paragraph)).is_hidden:
                return True
    return False


def get_attribute(element: Element | None, name: str) -> str:
    """Return an attribute in any namespace, or else in none. Strict files have other namespaces."""
    if element is None:
        return ""
    qualified = (str(value) for key, value in element.items() if str(key).endswith(f"}}{name}"))
    return next(qualified, element.get(name, ""))


def _iterate_runs(paragraph: Element, styles: StyleSheet) -> Iterator[Run]:
    """Yield the pieces of `paragraph`. A text box within it has paragraphs of its own."""
    inherited = styles.resolve_paragraph(paragraph)
    run, symbol_font = Run(""), ""
    operators = ""  # of an equation: shown only if their operand is
    walk = etree.iterwalk(paragraph, events=("start",))
    for _, element in walk:
        name = get_local_name(element)
        if name in ("pPr", "rPr", "endParaRPr") or (name == "p" and element is not paragraph):
            walk.skip_subtree()
        elif name in ("r", "fld"):
            run = styles.resolve_run(element, inherited)
            symbol_font = get_attribute(element.find("{*}rPr/{*}sym"), "typeface") or "Symbol"
        elif name == "t":
            text = decode_private_use(decode_symbols(element.text or "", run.font), symbol_font)
            yield run._replace(text=operators + text)
            operators = ""
        elif name == "sym":
            yield run._replace(text=_read_symbol(element))
        elif name in _SIGNS:
            yield run._replace(text=_SIGNS[name])
        elif name in _MATH_SIGNS and element.find(".//{*}t") is not None:
            operators += _MATH_SIGNS[name]
        elif name == "naryPr":
            operators += get_attribute(element.find("{*}chr"), "val") or "∫"


def _read_symbol(symbol: Element) -> str:
    try:
        character = chr(int(get_attribute(symbol, "char")[:4], 16))
    except ValueError:
        return ""
    text = decode_symbols(character, get_attribute(symbol, "font"))
    return " " if "\ue000" <= text <= "\uf8ff" else text


def _read_properties(elements: Iterable[Element]) -> Properties:
    """Merge ``rPr`` elements. Word has properties as children, and PowerPoint as attributes."""
    properties: Properties = {}
    for element in elements:
        for child in element:
            properties[get_local_name(child)] = get_attribute(child, "val")
            if font := get_attribute(child, "ascii") or (
                get_local_name(child) == "latin" and child.get("typeface")
            ):
                properties["font"] = font
        if bold := element.get("b"):
            properties["b"] = bold
        if baseline := element.get("baseline", "").strip("0%"):
            properties["vertAlign"] = "subscript" if baseline[0] == "-" else "superscript"
    return properties


def _is_on(properties: Properties, name: str) -> bool:
    return properties.get(name, "0") not in FALSE_VALUES
