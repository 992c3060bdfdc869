"""reStructuredText, parsed by docutils and rendered as HTML, with the directives of Sphinx."""

import re
from functools import partial
from html import escape
from textwrap import dedent

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser

from kg.readers.documents.directives import (
    MAX_DIRECTIVE_DEPTH,
    Directive,
    render_code,
    render_role,
    split_options,
)
from kg.readers.documents.front_matter import check_published
from kg.readers.documents.markup import extract_html_prose, parse_html
from kg.readers.documents.prose import Prose, UnreadableError

MAX_LINE_LENGTH = 50_000

_DIRECTIVE = re.compile(r"\s*+\.\. ++([\w:+.-]+?) ?::(?: ++(.*+))?(?:\n|\Z)")
_ROLE = re.compile(r":([\w:+.-]+):`(.*)`", re.S)
_TAGS = {
    "paragraph": "p",
    "rubric": "h6",
    "strong": "strong",
    "term": "dt",
    "superscript": "sup",
    "subscript": "sub",
    "caption": "p",
    "line": "p",
    "attribution": "p",
    "field_name": "p",
    "classifier": "p",
}
_NON_TEXT_NODES = (
    nodes.comment,
    nodes.substitution_definition,
    nodes.footnote_reference,
    nodes.citation_reference,
    nodes.label,
    nodes.image,
    nodes.decoration,
    nodes.meta,
    nodes.pending,
)


def read_restructuredtext(text: str, source: object) -> Prose:
    """Read a document. No file that it includes is opened."""
    try:
        return extract_html_prose(parse_html(render_restructuredtext(text), source))
    except RecursionError as error:
        raise UnreadableError("in reStructuredText that is nested too deeply") from error


def render_restructuredtext(text: str, depth: int = 0) -> str:
    """Return `text` as HTML. `depth` counts the directives that enclose it."""
    if depth > MAX_DIRECTIVE_DEPTH:
        raise UnreadableError(f"with directives nested more than {MAX_DIRECTIVE_DEPTH} deep")
    if max(map(len, text.expandtabs().split("\n"))) > MAX_LINE_LENGTH:
        raise UnreadableError(f"with a line of more than {MAX_LINE_LENGTH:,} characters")
    settings = frontend.get_default_settings(Parser)
    vars(settings).update(
        file_insertion_enabled=False,
        raw_enabled=False,
        report_level=5,
        halt_level=5,
        syntax_highlight="none",
        line_length_limit=MAX_LINE_LENGTH,
    )
    document = utils.new_document("", settings)
    Parser().parse(text, document)
    first = next((node for node in document if not isinstance(node, nodes.Invisible)), None)
    if not depth and isinstance(first, nodes.field_list):  # the page's metadata
        check_published({field[0].astext(): field[1].astext() for field in first.children})  # type: ignore[index]
        document.remove(first)
    return _HtmlRenderer(document, depth).render_children(document, 0)


class _HtmlRenderer:
    """Renders a document tree on which no transform has run."""

    def __init__(self, document: nodes.document, depth: int) -> None:
        self._document = document
        self._depth = depth
        self._pending_classes: list[str] = []  # set by "class", for the next element

    def render_children(self, parent: nodes.Element, section_level: int) -> str:
        return "".join(self._render_node(node, section_level) for node in parent.children)

    def _render_node(self, node: nodes.Node, section_level: int) -> str:
        if not isinstance(node, nodes.Element):
            return escape(node.astext())
        if isinstance(node, nodes.pending):
            self._pending_classes += node.details.get("class", [])
        if isinstance(node, _NON_TEXT_NODES) or "contents" in node["classes"]:
            return ""
        if isinstance(node, nodes.system_message):
            return self._render_rejected_block(node)
        if isinstance(node, nodes.problematic):
            role = _ROLE.fullmatch(node.astext())
            return render_role(role[1], role[2]) if role else escape(node.astext())
        if isinstance(node, nodes.substitution_reference):
            definition = self._document.substitution_defs.get(node["refname"], node)
            return escape(definition.astext()[:1000])
        if isinstance(node, nodes.Inline) or isinstance(node, nodes.target):  # noqa: SIM101
            tag = _TAGS.get(node.tagname, "span")
            classes = escape(" ".join(node["classes"]))
            return f'<{tag} class="{classes}">{self.render_children(node, section_level)}</{tag}>'
        return self._render_block(node, section_level)

    def _render_block(self, node: nodes.Element, section_level: int) -> str:
        classes, self._pending_classes = [*node["classes"], *self._pending_classes], []
        if isinstance(node, nodes.literal_block):
            content = render_code(node.astext())
        else:
            content = self.render_children(node, section_level + isinstance(node, nodes.section))
        if isinstance(node, nodes.title):
            if isinstance(node.parent, nodes.section):
                rank = min(section_level + bool(self._depth), 6)
                return f"<h{rank}>{content}</h{rank}>"
            return f'<p class="admonition-title">{content}</p>'
        if tag := _TAGS.get(node.tagname):
            content = f"<{tag}>{content}</{tag}>"
        if classes:
            opening = Directive("div", " ".join(classes)).render_opening()
            return f"{opening}{content}</div>"
        return content if tag or isinstance(node, nodes.section) else f"<div>{content}</div>"

    def _render_rejected_block(self, message: nodes.system_message) -> str:
        """Render the source that docutils quotes in an error, such as a directive of Sphinx."""
        source = "".join(
            node.astext() for node in message.children if isinstance(node, nodes.literal_block)
        )
        if not (match := _DIRECTIVE.match(source)):
            is_dropped = message["level"] >= utils.Reporter.ERROR_LEVEL
            return render_code(source) if is_dropped and not source.startswith("..") else ""
        name, argument = match[1].lower(), match[2] or ""
        options, body = split_options(dedent(source[match.end() :]))
        if name == "rst-class" and not body.strip():
            self._pending_classes += argument.split()
            return ""
        if argument and not options and body[:1].strip() and name not in ("only", "raw"):
            continuation, _, body = body.partition("\n\n")
            argument += f" {continuation}"
        return Directive(name, argument, options).render_block(
            body, partial(render_restructuredtext, depth=self._depth + 1), self._render_title
        )

    def _render_title(self, title: str) -> str:
        # The escaped space keeps a title such as "1. Sort" from being a list.
        rendered = render_restructuredtext(f"\\ {' '.join(title.split())}", self._depth + 1)
        return rendered.removeprefix("<p>").removesuffix("</p>")
