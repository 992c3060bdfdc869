"""Markdown as HTML: CommonMark with the extensions of the common site generators."""

import re
from collections.abc import Sequence
from functools import cache
from html import escape
from types import SimpleNamespace
from typing import Any

from lxml.html.defs import tags as html_elements
from markdown_it import MarkdownIt, helpers
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.attrs import attrs_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from kg.readers.documents import markdown_blocks as blocks
from kg.readers.documents.directives import (
    MAX_DIRECTIVE_DEPTH,
    Directive,
    parse_attributes,
    render_code,
    render_role,
    split_options,
)
from kg.readers.documents.markdown_blocks import ATTRIBUTE_LIST, DIRECTIVE_HEADER, DocumentState
from kg.readers.documents.markup import FRAGMENT_ATTRIBUTE, IGNORED_ELEMENTS, parse_html
from kg.readers.documents.prose import Element, UnreadableError
from kg.readers.documents.templates import (
    CODE_TEMPLATE_TAG,
    JSX_TAG,
    TEMPLATE_TAG,
    TemplateRenderer,
    is_jsx_tag,
    render_jsx_tag,
)

_MAX_NESTING = 100
_MYST_SYNTAX = re.compile(r"^(?:`{3,}+|:{3,}+)\{[a-z-]{4,}+\}|^\([\w:-]++\)=$|\{[a-z]++\}`", re.M)
# As MyST writes a role, or as reStructuredText does, which d2l-book adopts.
_ROLE = re.compile(r"(?:\{(?=[^{}`]++\})|(?<!\w):)([A-Za-z][\w:+-]{0,40}?)[}:](`{1,3}+)([^`]++)\2")
_FOOTNOTE = re.compile(r"\[\^([^\s\[\]]++)\](?=(:?))")
_ALERT = re.compile(r"\[!([\w-]++)\][+-]?(.*)\n?")
_CHUNK_HEADER = re.compile(r"\{([A-Za-z]\w*+)[ ,](.*)\}")
_TEMPLATE_DESTINATION = re.compile(r"[^\s(){]*+(?:\{[{%][^{}\n]*+\}\}?[^\s(){]*+)++")
_TAG = re.compile(r"<(/?)([A-Za-z][\w-]*+)\s*+>")
_DIV_TAG = re.compile(r"<(/)div\s*+>|<div(?=[\s>])", re.I)
_HEADING_ANCHOR = re.compile(r"\[\[([\w-]++)\]\]$")
_ID_ATTRIBUTE = re.compile(r"(?<![^\s:])#([\w:.-]++)")


def parse_markdown(fragments: Sequence[str], source: object) -> Element:
    """Return the HTML tree of a document's `fragments`: its body, or the cells of a notebook."""
    text = "\n".join(fragments)
    document = DocumentState(
        is_mdx=str(source).lower().endswith(".mdx"),
        is_myst=bool(_MYST_SYNTAX.search(text)),
        closed_elements=frozenset(tag[2].lower() for tag in _TAG.finditer(text) if tag[1]),
        footnote_labels=frozenset(label for label, colon in _FOOTNOTE.findall(text) if colon),
        has_slides="---" in text.split("\n"),
        templates=TemplateRenderer(text),
    )
    parser, env = _create_parser(document.is_mdx), {"document": document}
    return parse_html("".join(parser.render(fragment, env) for fragment in fragments), source)


@cache
def _create_parser(is_mdx: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": _MAX_NESTING})
    parser.enable(["table", "strikethrough"]).disable(["code"] if is_mdx else [])
    parser.use(attrs_plugin, spans=True, after=())
    parser.use(footnote_plugin, inline=False, move_to_end=False).disable("footnote_ref")
    parser.use(dollarmath_plugin, allow_labels=False, allow_space=False, allow_digits=False,
               allow_blank_lines=False, double_inline=True)  # fmt: skip
    parser.helpers = SimpleNamespace(  # type: ignore[assignment]
        **vars(helpers) | {"parseLinkDestination": _parse_link_destination}
    )
    interrupted: Any = {"alt": ["paragraph", "reference", "blockquote", "list"]}
    parser.block.ruler.before("table", "fenced_div", blocks.parse_fenced_div, interrupted)
    for rule in (
        blocks.parse_admonition,
        blocks.parse_presenter_notes,
        blocks.parse_solution_marker,
        blocks.parse_attribute_line,
        blocks.parse_marker_line,
        blocks.parse_template_line,
    ):
        parser.block.ruler.before("fence", rule.__name__, rule, interrupted)
    parser.block.ruler.at("html_block", blocks.parse_html_block, interrupted)
    parser.inline.ruler.after("text", "extension", _parse_inline_extension)
    parser.core.ruler.after("block", "block_attributes", _apply_block_attributes)
    parser.core.ruler.after("inline", "mentioned_tags", _escape_mentioned_tags)
    for token_type, render in {
        "fence": lambda token, env: _render_fence(parser, token, env),
        "html_block": _render_html_block,
        "html_inline": _render_html_block,
        "rendered_html": lambda token, _: token.content,
        "math_inline": lambda token, _: escape(token.content),
        "math_inline_double": lambda token, _: f" {escape(token.content)} ",
        "math_block": lambda token, _: render_code(token.content),
        "footnote_reference_open": lambda *_: "<div>",
        "footnote_reference_close": lambda *_: "</div>",
    }.items():
        parser.add_render_rule(
            token_type, lambda _, tokens, index, __, env, render=render: render(tokens[index], env)
        )
    return parser


def _parse_link_destination(text: str, start: int, end: int) -> Any:
    """Parse a link's destination, in which a template tag may hold spaces."""
    if match := _TEMPLATE_DESTINATION.match(text, start, end):
        return SimpleNamespace(ok=True, pos=match.end(), lines=0, str="#")
    return helpers.parseLinkDestination(text, start, end)


def _parse_inline_extension(state: StateInline, silent: bool) -> bool:
    """Parse a template tag, a footnote mark, a role, an attribute list or a JSX tag."""
    if state.src[state.pos] not in "{<:[":
        return False
    document: DocumentState = state.env["document"]
    span = state.src, state.pos, state.posMax
    if match := TEMPLATE_TAG.match(*span):
        html = "" if silent else document.templates.render_tag(match)
    elif (match := _FOOTNOTE.match(*span)) and match[1] in document.footnote_labels:
        html = ""
    elif match := _ROLE.match(*span):
        html = render_role(match[1], match[3])
    elif (match := JSX_TAG.match(*span)) and is_jsx_tag(match, document.is_mdx):
        html = render_jsx_tag(match)
    elif (match := ATTRIBUTE_LIST.match(*span)) and (
        match[0][1] == ":"
        or (state.pos > 0 and not state.pending and state.src[state.pos - 1] in ")`")
    ):
        html = ""
    else:
        return False
    if not silent:
        state.push("rendered_html", "", 0).content = html
    state.pos = match.end()
    return True


def _apply_block_attributes(state: StateCore) -> None:
    """Wrap blocks in the classes of attribute lines, and apply those of headings and alerts."""
    tokens = state.tokens
    openings: dict[int, str] = {}  # HTML before the token at an index
    closing_counts = [0] * len(tokens)
    previous_blocks: dict[int, tuple[int, int]] = {}  # by level: the first and the last index
    pending_openings: dict[int, str] = {}  # by level
    unclosed_levels: set[int] = set()
    for index, token in enumerate(tokens):
        if token.type == "attribute_line":
            name = "contents" if token.content.strip("{:} ") == "toc" else "div"
            opening = Directive(name, "", parse_attributes(token.content[1:])[1]).render_opening()
            is_first = index == 0 or tokens[index - 1].nesting == 1
            if token.meta["is_trailing"] and not is_first and token.level in previous_blocks:
                first, last = previous_blocks[token.level]
                openings[first] = opening + openings.get(first, "")
                closing_counts[last] += 1
            else:
                pending_openings[token.level] = opening
            token.type, token.content = "rendered_html", ""
            continue
        first = previous_blocks[token.level][0] if token.nesting < 0 else index
        previous_blocks[token.level] = first, index
        if token.nesting >= 0 and token.level in pending_openings:
            openings[index] = pending_openings.pop(token.level)
            unclosed_levels.add(token.level)
        if token.nesting <= 0 and token.level in unclosed_levels:
            unclosed_levels.remove(token.level)
            closing_counts[index] += 1
        if token.type == "inline" and index:
            _apply_inline_header(tokens, index, state)
    state.tokens = []
    for index, token in enumerate(tokens):
        if index in openings:
            state.tokens.append(Token("rendered_html", "", 0, content=openings[index]))
        state.tokens.append(token)
        if closing_counts[index]:
            closing = "</div>" * closing_counts[index]
            state.tokens.append(Token("rendered_html", "", 0, content=closing))


def _apply_inline_header(tokens: list[Token], index: int, state: StateCore) -> None:
    """Move ``{.class}`` to its heading, and ``[!NOTE]`` to its block quote."""
    token, parent = tokens[index], tokens[index - 1]
    if parent.type == "heading_open":
        fragment = _HEADING_ANCHOR.search(token.content)
        token.content = _HEADING_ANCHOR.sub("", token.content).rstrip() or token.content
        text, brace, rest = token.content.rpartition("{")
        if text[-1:] != "]" and ATTRIBUTE_LIST.fullmatch(brace + rest):
            token.content = text.rstrip()
            parent.attrSet("class", parse_attributes(rest)[1].get("class", ""))
            fragment = fragment or _ID_ATTRIBUTE.search(rest)
        if fragment:
            parent.attrSet(FRAGMENT_ATTRIBUTE, fragment[1])
    elif tokens[index - 2].type == "blockquote_open" and (alert := _ALERT.match(token.content)):
        token.content = token.content[alert.end() :]
        quote = tokens[index - 2]
        opening = Directive(alert[1].lower(), alert[2].strip()).render_opening(
            lambda title: state.md.renderInline(title, state.env)
        )
        closing = next(
            tokens[position]
            for position in range(index, len(tokens))
            if tokens[position].level == quote.level
        )
        quote.type, quote.content = "rendered_html", opening
        closing.type, closing.content = "rendered_html", "</div>"


def _escape_mentioned_tags(state: StateCore) -> None:
    """Turn tags that a sentence only mentions, as in "the <script> tag", into text."""
    document: DocumentState = state.env["document"]
    for block in state.tokens:
        closed_names = set()
        for token in reversed(block.children or ()):
            if token.type != "html_inline" or not (tag := _TAG.fullmatch(token.content)):
                continue
            name = tag[2].lower()
            if tag[1]:
                closed_names.add(name)
            elif name in IGNORED_ELEMENTS:
                token.type = token.type if name in closed_names else "text"
            elif name not in html_elements and name not in document.closed_elements:
                token.type = "text"


def _render_html_block(token: Token, env: dict[str, DocumentState]) -> str:
    document = env["document"]

    def balance_div_tag(tag: re.Match[str]) -> str:
        """Drop a stray ``</div>``, which would end the directive around it."""
        is_stray = bool(tag[1]) and not document.open_html_div_count
        document.open_html_div_count += 0 if is_stray else -1 if tag[1] else 1
        return "" if is_stray else tag[0]

    html = _DIV_TAG.sub(balance_div_tag, token.content)
    return TEMPLATE_TAG.sub(document.templates.render_tag, html)


def _render_fence(parser: MarkdownIt, token: Token, env: dict[str, DocumentState]) -> str:
    """Render a code block, a MyST directive or an executable chunk."""
    document, info = env["document"], token.info.strip()
    options, body = split_options(token.content) if info.startswith("{") else ({}, token.content)
    if header := DIRECTIVE_HEADER.fullmatch(info):
        directive = Directive(header[1].lower(), header[2].strip(), options)
    elif header := _CHUNK_HEADER.fullmatch(info):
        labels, chunk_options = parse_attributes(header[2])
        directive = Directive(header[1].lower(), " ".join(labels), chunk_options | options)
    elif info == "mdx-code-block":
        directive = Directive("div")
    else:
        directive = Directive("code", "", parse_attributes(info)[1])
        body = CODE_TEMPLATE_TAG.sub("", body)
    if document.directive_depth >= MAX_DIRECTIVE_DEPTH:
        raise UnreadableError(f"with directives nested more than {MAX_DIRECTIVE_DEPTH} deep")
    if directive.name == "eval-rst":
        from kg.readers.documents.restructuredtext import render_restructuredtext

        return render_restructuredtext(token.content, depth=1)
    document.directive_depth += 1
    html = directive.render_block(
        body, lambda text: parser.render(text, env), lambda text: parser.renderInline(text, env)
    )
    document.directive_depth -= 1
    return html
