"""Conversion of wikitext to plain text."""

import re

import mwparserfromhell
from mwparserfromhell.nodes import (
    ExternalLink,
    Heading,
    HTMLEntity,
    Node,
    Tag,
    Template,
    Text,
    Wikilink,
)
from mwparserfromhell.wikicode import Wikicode

from kg.wikipedia.markup import normalize_template_name, strip_comments
from kg.wikipedia.site import LinkKind, SiteInfo

MAX_UNCLOSED_BRACKETS = 2000  # the parser scans to the end of the page for each one
# Each pattern captures an opening bracket, and matches a closing one without capturing.
_BRACKETS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (r"(\[)|\]", r"(\{)|\}", r"(<)(?!br|hr|li|d[dt]|t[rdh])[a-z]|</|/>")
]

# Sentinels that preserve a line's kind through rendering. XML text cannot contain them.
_HEADING, _ITEM, _INDENT = "\x01", "\x02", "\x03"
_TAG_MARKERS = {"li": _ITEM, "dt": _ITEM, "dd": _INDENT, "br": " "}
_NON_PROSE_TAG = re.compile(
    "ref|references|table|t[rdh]|caption|gallery|imagemap|timeline|graph|score|hiero|inputbox"
    "|categorytree|mapframe|maplink|templatedata|templatestyles|indicator|includeonly"
    "|source|syntaxhighlight|pre|style|script"
)
# Formatting templates, and the positional arguments that hold their text.
_TEMPLATE_TEXT_ARGUMENTS = {
    **dict.fromkeys(("math", "mvar", "nowrap", "nobr", "small", "em", "var", "sic"), slice(1)),
    **dict.fromkeys(("abbr", "vanchor", "ill", "nihongo", "ipa", "angbr"), slice(1)),
    **dict.fromkeys(("lang", "transl", "transliteration"), slice(-1, None)),
}
_TEMPLATE_SYMBOLS = {"pi": "π", "=": "=", "ndash": "–", "mdash": "—", "snd": " – ", "nbsp": " "}
_NUMBER_TEMPLATES = ("convert", "cvt", "e", "val", "frac", "sfrac")
_RANGE_WORDS = ("to", "and", "or", "by", "x", "-", "–")

# MediaWiki strips references first, so broken markup inside one does not affect the page.
_REFERENCE = re.compile(r"(?is)<ref(?:\s[^<>]*)?(?<!/)>(?:(?!<ref[\s>]).)*?</ref\s*>")
_INDENTED_TABLE = re.compile(r"(?m)^[: \t]+(?=\{\|)")
_VARIANTS = re.compile(r"-\{(?:([A-Za-z-]+)\|)?([^{}]*)\}-")
_FIRST_VARIANT = re.compile(r"^\s*[a-z]{2}(?:-[a-z]+)?\s*:([^;]*).*", re.DOTALL)
_RESIDUAL_MARKUP = re.compile(
    r"''+|__[^\W_a-z]+(?:_[^\W_a-z]+)*__|</?[a-zA-Z]+(?:\s[^<>\n=]*=[^<>\n]*)?/?>"
)
_TABLE_LINE = ("{|", "|", "!")
# Clean up after removed templates, as in "Word ({{pronunciation}}; from Latin)".
_PUNCTUATION_FIXES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"([(（])[ ,;，；:：]+", r"\1"),
        (r"(?<![ ,;，；])[ ,;，；]+([)）])", r"\1"),
        (r" \(\)|（）", ""),
        (r" ([,.])(?= |$)", r"\1"),
        (r"([,;:])(?: ?[,;])+", r"\1"),
    )
]


def extract_plain_text(wikitext: str, site: SiteInfo) -> str:
    """Return the prose from the lead sentence on, with one paragraph or heading per line.

    Return an empty string if the markup is too broken to parse.
    """
    source = _INDENTED_TABLE.sub("", _REFERENCE.sub("", strip_comments(wikitext)))
    if (
        sum(_count_unclosed(pattern.findall(source)) for pattern in _BRACKETS)
        > MAX_UNCLOSED_BRACKETS
    ):
        return ""
    try:
        # Unpaired quotes are common, and make the parser fail on the enclosing node.
        rendered = _render_wikicode(mwparserfromhell.parse(source, skip_style_tags=True), site)
    except RecursionError:
        return ""
    lines = [
        line
        for line in map(_clean_line, _VARIANTS.sub(_select_first_variant, rendered).split("\n"))
        if any(map(str.isalnum, line)) and not line.startswith(_TABLE_LINE)
    ]
    prose_indices = [
        index for index, line in enumerate(lines) if not line.startswith((_HEADING, _ITEM, _INDENT))
    ]
    if prose_indices:
        # Drop hatnotes before the lead, and the list-only sections after the last paragraph.
        ends = (
            index
            for index in range(prose_indices[-1], len(lines))
            if lines[index].startswith(_HEADING)
        )
        lines = lines[prose_indices[0] : next(ends, None)]
    output_lines = (
        line
        for line, following in zip(lines, [*lines[1:], _HEADING], strict=False)
        if not (line.startswith(_HEADING) and following.startswith(_HEADING))
    )
    return "\n".join(
        re.sub(f"[{_HEADING}{_ITEM}{_INDENT}]", "", line).strip() for line in output_lines
    )


def _count_unclosed(brackets: list[str]) -> int:
    depth = 0
    for is_opening in brackets:
        depth += 1 if is_opening else -(depth > 0)
    return depth


def _render_wikicode(code: Wikicode | None, site: SiteInfo) -> str:
    return "".join(_render_node(node, site) for node in code.nodes) if code else ""


def _render_node(node: Node, site: SiteInfo) -> str:
    match node:
        case Text():
            return _RESIDUAL_MARKUP.sub("", node.value)
        case HTMLEntity():
            return node.normalize().encode(errors="ignore").decode()  # &#xD800; is no character
        case Heading():
            return _HEADING + _render_wikicode(node.title, site)
        case Wikilink() if site.parse_link(str(node.title))[0] in (
            LinkKind.ARTICLE,
            LinkKind.OTHER,
        ):
            return _render_wikicode(node.text, site) or _render_wikicode(
                node.title, site
            ).removeprefix(":")
        case ExternalLink():
            return _render_wikicode(node.title, site)
        case Template():
            return _render_template(node, site)
        case Tag():
            return _render_tag(node, site)
    return ""


def _render_tag(tag: Tag, site: SiteInfo) -> str:
    name = str(tag.tag).strip().lower()
    if name in ("math", "chem", "ce"):
        formula = str(tag.contents)
        return "" if re.search(r"[\\{]", formula) else formula
    if _NON_PROSE_TAG.fullmatch(name):
        return ""
    return _TAG_MARKERS.get(
        name, "^" if name == "sup" and _is_number(tag) else ""
    ) + _render_wikicode(tag.contents, site)


def _is_number(tag: Tag) -> bool:
    return str(tag.contents).lstrip("-−").isdigit()


def _render_template(template: Template, site: SiteInfo) -> str:
    name = normalize_template_name(str(template.name))
    if name not in _TEMPLATE_TEXT_ARGUMENTS and name not in _NUMBER_TEMPLATES:
        return _TEMPLATE_SYMBOLS.get(name, "")
    arguments = {
        str(param.name).strip(): _render_wikicode(param.value, site).strip()
        for param in template.params
    }
    values = [value for key, value in arguments.items() if key.isdigit()]
    if name in ("convert", "cvt"):
        values = values[: 4 if len(values) > 3 and values[1] in _RANGE_WORDS else 2]
    elif name == "e":
        values = [f"×10^{power}" for power in values[:1]]
    elif name == "val":
        number = "×10^".join(arguments[key] for key in ("1", "e") if key in arguments)
        values = [number, *(arguments[key] for key in ("u", "ul") if key in arguments)]
    elif name in ("frac", "sfrac"):
        values = [*values[:-2], "/".join(["1", *values][-2:])]
    else:
        values = values[_TEMPLATE_TEXT_ARGUMENTS[name]]
    return " ".join(values)


def _select_first_variant(rule: re.Match[str]) -> str:
    """Render ``-{zh-cn:a;zh-tw:b}-`` as ``a``. A rule flagged H, T or - is hidden."""
    return "" if rule[1] in ("H", "T", "-") else _FIRST_VARIANT.sub(r"\1", rule[2])


def _clean_line(line: str) -> str:
    line = " ".join(line.split())
    for pattern, replacement in _PUNCTUATION_FIXES:
        line = pattern.sub(replacement, line)
    return line
