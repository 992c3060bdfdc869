"""markdown-it block rules for the containers and markers of Markdown dialects."""

import re
from dataclasses import dataclass

from markdown_it.rules_block import StateBlock, html_block

from kg.readers.documents.directives import (
    OPTION_LINE,
    REGION_MARKER,
    Directive,
    is_withheld_tag,
    parse_attributes,
    split_options,
)
from kg.readers.documents.markup import IGNORED_ELEMENTS
from kg.readers.documents.templates import (
    JSX_TAG,
    TEMPLATE_TAG,
    TemplateRenderer,
    is_jsx_tag,
    render_jsx_tag,
)

ATTRIBUTE_LIST = re.compile(
    r"""\{(?::(?!:)[^{}\n]*+|(?:\s*+(?:[.#][A-Za-z][\w:.-]*+|-(?=[ }])"""
    r"""|[\w-]++=(?:"[^"]*+"|'[^']*+'|[^\s{}]++)))++\s*+)\}"""
)
DIRECTIVE_HEADER = re.compile(r"\{([=\w][\w:-]*+)\}(.*)")

_FENCED_DIV = re.compile(r"(:{3,}+|/{3,}+(?= |$))(.*)")
_ADMONITION = re.compile(r"""(?:!!!|\?\?\?\+?|===[!+]*+(?= ++")) *+(?=[\w"'])([^"']*+)(.*)""")
_MYST_MARKER = re.compile(
    r"\([^()\s]++\)=|\+\+\+(?: *+\{.*)?|\[TOC\]|\[\[_TOC_\]\]|--8<-- .*"
    r"|\{\{ *+\w++ *+\}\}"
)
# Outside MyST, a paragraph may be about the percent sign.
_PERCENT_COMMENT = re.compile(r"% (?!(?:is|of|and|in|operator|means|gives|returns)\b)")
_ESM_STATEMENT = re.compile(
    r"""import (?:[\w{},*\s]{1,2000}?\sfrom )?["'][^"'\n]++["'];? *+$"""
    r"|export (?:default (?:function|class|[({]|\w++;? *+$)|(?:const|let|function) \w++ *+[=(])",
    re.M,
)
_WITHHELD_PASSAGE = "<div hidden>…</div>"  # has text, so that it is counted
_VERBATIM_HTML = re.compile(r"<(?:[!?]|(?:pre|script|style|textarea)\b)", re.I)
_BARE_TAG = re.compile(r"<([A-Za-z]++)>")


@dataclass
class DocumentState:
    """What the rules share while one document is parsed."""

    is_mdx: bool
    is_myst: bool
    has_slides: bool
    footnote_labels: frozenset[str]
    closed_elements: frozenset[str]  # the names in the document's closing tags
    templates: TemplateRenderer
    open_div_count: int = 0
    directive_depth: int = 0
    open_html_div_count: int = 0  # of the author's own HTML


def parse_fenced_div(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse one ``:::`` line of Pandoc, MyST or Docusaurus, or one ``///`` line of MkDocs."""
    document: DocumentState = state.env["document"]
    if not (match := _FENCED_DIV.fullmatch(_get_line(state, start))):
        return False
    header = match[2].strip(" \t:")
    if match[1][0] == "/" and not re.fullmatch(r"(?:[\w-]++ *+(?:\|.*)?)?", header):
        return False
    if state.is_code_block(start) and not document.open_div_count:
        return False
    if silent:
        return True
    next_line = start + 1
    if not header:
        _push_html(state, "</div>" * bool(document.open_div_count), next_line)
        document.open_div_count = max(document.open_div_count - 1, 0)
        return True
    _dedent_lines(state, start, end)
    while next_line < end and OPTION_LINE.match(_get_line(state, next_line)):
        next_line += 1
    options = split_options(state.getLines(start + 1, next_line, state.blkIndent, False))[0]
    directive = _parse_div_header(header, options)
    opening = directive.render_opening(lambda title: state.md.renderInline(title, state.env))
    document.open_div_count += 1
    # A gated solution stays open until the block that closes it.
    gate = {"solution-start": "<div hidden>", "solution-end": "</div>"}.get(directive.name, "")
    _push_html(state, gate + opening, next_line)
    return True


def _dedent_lines(state: StateBlock, start: int, end: int) -> None:
    """Make indentation relative to the fence at `start`, so that its content is not code."""
    fence_indent = state.sCount[start]
    if (excess := fence_indent - state.blkIndent) <= 0:
        return
    for line in range(start + 1, end):
        if state.sCount[line] >= fence_indent:
            state.sCount[line] -= excess
        elif not state.isEmpty(line):
            break


def _parse_div_header(header: str, options: dict[str, str]) -> Directive:
    if match := DIRECTIVE_HEADER.fullmatch(header):
        return Directive(match[1].lower(), match[2].strip(), options)
    label, _, attributes = header.partition("{")
    options |= parse_attributes(attributes)[1]
    name, argument = [*re.split(r"[\s\[|]+", label.strip(), maxsplit=1), ""][:2]
    name = name or options.get("class", "div").partition(" ")[0]
    return Directive(name.lower(), argument.removesuffix("]"), options)


def parse_admonition(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse an indented block of MkDocs: ``!!! note``, ``??? solution`` or ``=== "Tab"``."""
    if state.is_code_block(start) or not (match := _ADMONITION.fullmatch(_get_line(state, start))):
        return False
    if silent:
        return True
    name, _, remainder = match[1].strip().partition(" ")
    if match[2][:1] == '"' or not remainder:
        directive = Directive(name.lower(), match[2].strip("\"'"), {"class": remainder})
    else:
        directive = Directive(name.lower(), remainder + match[2])
    body_end, indents = start + 1, []
    while body_end < end and (
        state.isEmpty(body_end) or state.sCount[body_end] > state.sCount[start]
    ):
        indents += [] if state.isEmpty(body_end) else [state.sCount[body_end]]
        body_end += 1
    opening = directive.render_opening(lambda title: state.md.renderInline(title, state.env))
    _push_html(state, opening, start + 1)
    outer = state.blkIndent, state.lineMax
    state.blkIndent, state.lineMax = min(indents, default=0), body_end
    state.level += 1
    state.md.block.tokenize(state, start + 1, body_end)
    state.level -= 1
    state.blkIndent, state.lineMax = outer
    _push_html(state, "</div>", body_end)
    return True


def parse_presenter_notes(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse the notes of remark (``???``), which last until the next slide."""
    document: DocumentState = state.env["document"]
    if not document.has_slides or state.level or _get_line(state, start) != "???":
        return False
    if not silent:
        slide_ends = (line for line in range(start, end) if _get_line(state, line) in ("--", "---"))
        _push_html(state, _WITHHELD_PASSAGE, next(slide_ends, end))
    return True


def parse_solution_marker(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a region of nbgrader or Otter, or a MyST cell that is tagged as a solution."""
    line = _get_line(state, start)
    lines = ((index, _get_line(state, index)) for index in range(start + 1, end))
    if (marker := REGION_MARKER.fullmatch(line)) and marker[1] == "BEGIN":
        ends = (index + 1 for index, text in lines if REGION_MARKER.fullmatch(text))
    elif line.startswith("+++") and any(map(is_withheld_tag, _get_cell_tags(line))):
        ends = (index for index, text in lines if text.startswith(("+++", "```{code-cell")))
    else:
        return False
    if not silent:
        _push_html(state, _WITHHELD_PASSAGE, next(ends, end))
    return True


def _get_cell_tags(line: str) -> list[str]:
    return re.findall(r"[\w-]+", line.partition('"tags"')[2].partition("]")[0])


def parse_attribute_line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse ``{: .solution}``, which applies to the block that it touches."""
    line = _get_line(state, start)
    if not line.startswith(("{:", "{.", "{#")) or not ATTRIBUTE_LIST.fullmatch(line):
        return False
    if not silent:
        token = state.push("attribute_line", "", 0)
        token.content = line
        token.meta["is_trailing"] = start > 0 and line[1] == ":" and not state.isEmpty(start - 1)
        state.line = start + 1
    return True


def parse_marker_line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Skip a MyST target, cell break or comment, or an MDX import or export."""
    document: DocumentState = state.env["document"]
    line = _get_line(state, start)
    next_line = start + 1
    if line.startswith("%"):
        if not document.is_myst and (silent or not _PERCENT_COMMENT.match(line)):
            return False
    elif line.startswith(("import ", "export ")):
        if silent or state.level or not _ESM_STATEMENT.match(state.src, state.bMarks[start]):
            return False
        while next_line < end and (
            not state.isEmpty(next_line) or (line[0] == "e" and state.sCount[next_line + 1] > 0)
        ):
            next_line += 1
    elif not _MYST_MARKER.fullmatch(line):
        return False
    if not silent:
        state.line = next_line
    return True


def parse_template_line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a template tag, a comment or a JSX tag that fills whole lines."""
    document: DocumentState = state.env["document"]
    offset = state.bMarks[start] + state.tShift[start]
    is_jsx = state.src.startswith("<", offset)
    match = (JSX_TAG if is_jsx else TEMPLATE_TAG).match(state.src, offset, state.eMarks[end - 1])
    if not match or (is_jsx and not is_jsx_tag(match, document.is_mdx)):
        return False
    last_line = start + match[0].count("\n")
    if state.src[match.end() : state.eMarks[last_line]].strip():
        return False
    if not silent:
        html = render_jsx_tag(match) if is_jsx else document.templates.render_tag(match)
        _push_html(state, html, last_line + 1)
    return True


def parse_html_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse HTML, unless the line only mentions a tag such as ``<script>``."""
    document: DocumentState = state.env["document"]
    line = _get_line(state, start)
    if tag := _BARE_TAG.match(line):
        name = tag[1].lower()
        if name in IGNORED_ELEMENTS and name not in document.closed_elements:
            return False
    is_block = line.startswith("<") and (
        html_block(state, start, end, True) or JSX_TAG.fullmatch(line)
    )
    if is_block and not silent and not _VERBATIM_HTML.match(line):
        # The block ends at an empty line, and also at the fence of a div.
        lines = ((index, _get_line(state, index)) for index in range(start + 1, end))
        end = next((index for index, text in lines if not text or text.startswith(":::")), end)
    return html_block(state, start, end, silent)


def _get_line(state: StateBlock, index: int) -> str:
    return state.src[state.bMarks[index] + state.tShift[index] : state.eMarks[index]].rstrip()


def _push_html(state: StateBlock, html: str, next_line: int) -> None:
    state.push("rendered_html", "", 0).content = html
    state.line = next_line
