"""The CSS cascade, for the properties that hide an element."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kg.readers.documents.prose import Element

type Style = dict[str, str]

_PROPERTIES = ("display", "visibility", "mso-hide")
_PROPERTY_NAME = re.compile("|".join(_PROPERTIES), re.I)
# A script or a click shows these elements, which a style sheet hides at first.
_INTERACTIVE_CLASS = re.compile(
    r"(?<![a-z])(?:slides?|steps?|fragment|tabs?|pane|panel|collaps[a-z]+|accordion|carousel"
    r"|dropdown|toggle|tab(?:content|bed|pane)|myslides)(?![a-z])",
    re.I,
)


def compute_styles(root: Element) -> dict[Element, Style]:
    """Return the cascaded `_PROPERTIES` of each element that a rule or its own style sets."""
    declarations: dict[Element, list[tuple[bool, str, str]]] = {}
    for element, matched in _match_rules(root):
        if not _is_interactive(element):
            declarations.setdefault(element, []).extend(matched)
    for element in root.iterfind(".//*[@style]"):
        if _PROPERTY_NAME.search(style := element.get("style", "")):
            declarations.setdefault(element, []).extend(_parse_declarations(style))
    return {
        element: {name: value for _, name, value in sorted(entries, key=lambda entry: entry[0])}
        for element, entries in declarations.items()
    }


def _is_interactive(element: Element) -> bool:
    parent = element.getparent()
    if parent is None or element.tag == "body":
        return True
    classes = element.get("class", "")
    if element.tag == "section":  # a slide of reveal.js
        classes += " slide" * (parent.tag == "section") + f" {parent.get('class', '')}"
    previous = element.getprevious()
    is_toggled = previous is not None and previous.tag == "button"
    return is_toggled or bool(_INTERACTIVE_CLASS.search(classes))


def _parse_declarations(content: Any) -> list[tuple[bool, str, str]]:
    """Return (is_important, property, value) for each declaration of `_PROPERTIES`."""
    import tinycss2

    return [
        (
            entry.important,
            entry.lower_name,
            " ".join(token.lower_value for token in entry.value if token.type == "ident"),
        )
        for entry in tinycss2.parse_blocks_contents(content)
        if entry.type == "declaration" and entry.lower_name in _PROPERTIES
    ]


def _iterate_screen_rules(content: Any, depth: int = 0) -> Iterator[Any]:
    """Yield the rules that apply on every screen: not those for print or for one width."""
    import tinycss2

    for rule in tinycss2.parse_stylesheet(content):
        if rule.type == "qualified-rule":
            yield rule
        elif rule.type == "at-rule" and rule.lower_at_keyword == "media" and not depth:
            media = tinycss2.serialize(rule.prelude)
            if rule.content and _is_screen_media(media):
                yield from _iterate_screen_rules(rule.content, depth + 1)


def _is_screen_media(media: str) -> bool:
    queries = {query.strip().removeprefix("only ") for query in media.lower().split(",")}
    return bool(queries & {"", "all", "screen"})


def _match_rules(root: Element) -> Iterator[tuple[Element, list[tuple[bool, str, str]]]]:
    """Yield elements with the declarations that match them, in ascending precedence."""
    sheets = [
        sheet.text
        for sheet in root.iter("style")
        if sheet.text
        and _PROPERTY_NAME.search(sheet.text)
        and _is_screen_media(sheet.get("media", ""))
    ]
    if not sheets:
        return
    import cssselect2

    matcher = cssselect2.Matcher()
    for sheet in sheets:
        for rule in _iterate_screen_rules(sheet):
            if declarations := _parse_declarations(rule.content):
                with suppress(cssselect2.SelectorError):  # browsers also drop an invalid rule
                    for selector in cssselect2.compile_selector_list(rule.prelude):
                        matcher.add_selector(selector, declarations)
    for wrapper in cssselect2.ElementWrapper.from_html_root(root).iter_subtree():
        for _, _, pseudo_element, declarations in matcher.match(wrapper):
            if pseudo_element is None:
                yield wrapper.etree_element, declarations
