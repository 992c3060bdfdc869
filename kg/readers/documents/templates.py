"""Template syntax within Markdown: Liquid and Jinja tags, Hugo shortcodes, mdBook links and JSX."""

import re
from collections import Counter
from html import escape

from kg.readers.documents.directives import Directive, parse_attributes, render_code
from kg.readers.documents.visibility import is_withheld_label

# No alternative scans past the next opening delimiter, so matching is linear.
TEMPLATE_TAG = re.compile(
    r"\{(?:%-?|\{[<%]) *+highlight [^{}]*+\}\}?"
    r"(?P<code>(?:(?!\{[%{][-<% /]*+(?:end)?highlight).)*+)"
    r"\{[%{][-<% /]*+(?:end)?highlight[^{}]*+\}\}?"
    r"|\{%-?\s*+(?P<liquid>[A-Za-z#](?:(?!\{%|%\}).)*+)%\}"
    r"|\{\{[<%]\s*+(?P<shortcode>/?\s*+[A-Za-z](?:(?!\{\{[<%]|[>%]\}\}).)*+)[>%]\}\}"
    r"|\{\{\s*+#(?:include|rustdoc_include|playground|title|quiz|template)\b[^{}]*+\}\}"
    r"|\{\{-?\s*+[A-Za-z_\"'][\w\"'/-]*+(?:\.\w|\s*+\|)[^{}]*+\}\}"
    r"|\{/\*(?:(?!\{/\*|\*/\}).)*+\*/\}"
    r"|\{::comment\}(?:(?!\{::?[c/]).)*+\{:/(?:comment)?\}"
    r"|\{::options [^{}]*+\}"
    r"|\{#\s(?:(?!\{#|#\}).)*+#\}",
    re.S,
)
CODE_TEMPLATE_TAG = re.compile(
    r"\{%-? *+(?:end)?raw *+-?%\}|\{\{ *+#(?:include|rustdoc_include|playground) [^{}]*+\}\}"
)


def _build_expression_pattern(depth: int) -> str:
    nested = f"|{_build_expression_pattern(depth - 1)}" if depth else ""
    return rf"""\{{(?:"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'|[^{{}}]{nested})*+\}}"""


_JSX_EXPRESSION = _build_expression_pattern(6)
_JSX_ATTRIBUTE = rf"""([\w:-]++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|{_JSX_EXPRESSION}))?"""
JSX_TAG = re.compile(
    rf"<(?P<closing>/?)(?P<name>[A-Za-z][\w.]*+)"
    rf"(?P<attributes>(?:\s*+(?:{_JSX_ATTRIBUTE}|{_JSX_EXPRESSION}))*+)\s*+(?P<empty>/?)>"
)
_TAG_NAME = re.compile(r"(/?)\s*+([\w./-]*+)(.*)", re.S)


class TemplateRenderer:
    """Renders the template tags of one document as HTML. A paired tag becomes a ``<div>``."""

    def __init__(self, text: str) -> None:
        self._is_raw = False
        self._open_tags: list[tuple[str, str]] = []  # the name, and the HTML that closes it
        self._closing_counts = Counter(
            name for match in TEMPLATE_TAG.finditer(text) if (name := _get_closed_name(match))
        )

    def render_tag(self, match: re.Match[str]) -> str:
        """Return the HTML for a match of TEMPLATE_TAG."""
        closed_name = _get_closed_name(match)
        if self._is_raw:
            self._is_raw = closed_name != "raw"
            return escape(match[0]) if self._is_raw else ""
        if match["code"]:
            return render_code(CODE_TEMPLATE_TAG.sub("", match["code"]))
        name, argument = _split_tag(match)
        innermost = self._open_tags[-1][0] if self._open_tags else None
        if closed_name:
            return self._open_tags.pop()[1] if innermost == closed_name else ""
        if name == "raw":
            self._is_raw = True
        elif name in ("else", "elsif", "elif") and innermost in ("if", "unless"):
            return self._open_tags.pop()[1] + self._open_block("if", argument, innermost)
        elif self._closing_counts[name] and not argument.endswith("/"):
            return self._open_block(name, argument, name)
        elif name == "figure":
            return escape(parse_attributes(argument)[1].get("caption", ""))
        return ""

    def _open_block(self, name: str, argument: str, closed_name: str) -> str:
        options = parse_attributes(argument)[1]
        if name not in ("if", "unless"):
            quoted = re.match(r'"([^"]*)"', argument)
            is_label = not options and is_withheld_label(argument)
            argument = quoted[1] if quoted else options.get("name", argument * is_label)
        directive = Directive(name, argument, options)
        is_transparent = name in ("if", "unless", "for") and not directive.is_withheld()
        self._open_tags.append((closed_name, "" if is_transparent else "</div>"))
        return "" if is_transparent else directive.render_opening()


def expand_template(html: str) -> str:
    """Return a page of a site generator without its template tags."""
    return TEMPLATE_TAG.sub(TemplateRenderer(html).render_tag, html)


def _split_tag(match: re.Match[str]) -> tuple[str, str]:
    """Return the name, with any leading slash, and the argument of a tag or a shortcode."""
    parts = _TAG_NAME.fullmatch(match["liquid"] or match["shortcode"] or "")
    return (parts[1] + parts[2].lower().rstrip("-"), parts[3].strip(" \n-")) if parts else ("", "")


def _get_closed_name(match: re.Match[str]) -> str:
    name = _split_tag(match)[0]
    prefix = "end" if match["liquid"] else "/"
    return name.removeprefix(prefix) if name.startswith(prefix) else ""


def is_jsx_tag(match: re.Match[str], is_mdx: bool) -> bool:
    """Return whether a match of JSX_TAG needs `render_jsx_tag`, because it is not plain HTML."""
    attributes = match["attributes"]
    is_component = is_mdx and match["name"][0].isupper() and not match["name"].isupper()
    return is_component or "={" in attributes or "className=" in attributes


def render_jsx_tag(match: re.Match[str]) -> str:
    """Return a match of JSX_TAG as an HTML tag, without its JavaScript expressions."""
    if match["empty"]:
        return " "
    attributes = []
    for key, value in re.findall(_JSX_ATTRIBUTE, match["attributes"]):
        if key == "style":
            value = re.sub(r"[\"']", "", value).replace(",", ";")
        if value != "{false}":
            content = escape(value.strip("{}\"' "))
            attributes.append(f' {key.removesuffix("Name")}="{content}"')
    return f"<{match['closing']}{match['name']}{''.join(attributes)}>"
