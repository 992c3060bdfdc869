"""Which elements of an HTML tree are hidden, or hold an answer or a staff note."""

import re
from itertools import islice, takewhile

from lxml import etree

from kg.readers.bundles import parse_word_set
from kg.readers.documents.prose import Element, get_local_name, normalize_whitespace
from kg.readers.documents.stylesheets import Style, compute_styles
from kg.readers.documents.visibility import (
    MAX_LABEL_LENGTH,
    is_withheld_heading,
    is_withheld_label,
    is_withheld_name,
)

HEADINGS = parse_word_set("h1 h2 h3 h4 h5 h6")

_HIDING_CLASSES = parse_word_set("d-none hidden is-hidden invisible w3-hide uk-hidden")
_RESPONSIVE_CLASS = re.compile(r"(?:d-)?(?:sm|md|lg|x+l|2xl)[-:](?:block|flex|inline|grid|table)")
_LABEL_CLASSES = parse_word_set(
    "admonition-title callout-header callout-title card-header panel-heading accordion-header"
)
_BOX_CLASS = re.compile(r"callout|admonition|spoiler|dropdown|toggle|collaps|alert")
_EXAMPLE_CLASSES = parse_word_set("example worked-example worked_example prf:example")
_EXERCISE_CLASSES = parse_word_set("exercise challenge question problem")
_LABELLED_COMPONENTS = parse_word_set(
    "details tabitem tab accordion admonition callout collapse spoiler"
)
_TARGET_ATTRIBUTES = ("aria-controls", "data-target", "data-bs-target")
_MAX_LABEL_NODES = 40


def mark_withheld_elements(root: Element) -> None:
    """Set the ``hidden`` attribute on exactly the elements below `root` that are not text."""
    styles = compute_styles(root)
    elements = list(root.iter(etree.Element))
    elements_by_id = {element.get("id"): element for element in elements}
    example_elements: set[Element | None] = set()
    exercise_elements: set[Element | None] = set()
    withheld: list[Element | None] = []
    headings: dict[str, str] = {}  # by tag: the last heading of each rank that is in scope
    for element in elements:
        name, classes = get_local_name(element), element.get("class", "").lower().split()
        is_in_example = element.getparent() in example_elements
        if _EXAMPLE_CLASSES.intersection(classes) or (
            is_in_example and _EXERCISE_CLASSES.isdisjoint(classes)
        ):
            example_elements.add(element)
        if _EXERCISE_CLASSES.intersection(classes) or element.getparent() in exercise_elements:
            exercise_elements.add(element)
        is_answer = _has_withheld_name(element, name, classes) and not (
            is_in_example and name != "details" and set(classes) == {"solution"}
        )
        if is_answer or _is_hidden(element, classes, styles.get(element, {})):
            withheld.append(element)
        if name in HEADINGS:
            heading = _get_label(element)
            if _is_box_heading(element) and is_withheld_label(heading) and not is_in_example:
                withheld.append(element.getparent())
            elif is_answer or (
                not is_in_example and is_withheld_heading(heading, _get_context(headings, name))
            ):
                withheld += _detach_section(element)
            headings = {tag: text for tag, text in headings.items() if tag < name} | {name: heading}
        if name in ("p", "div") and (lead_in := _get_lead_in(element)):
            if lead_in.lower().startswith(("example", "worked")):
                headings.clear()
            context = ["exercise"] if element in exercise_elements else _get_context(headings, "")
            if not is_in_example and is_withheld_heading(lead_in, context):
                withheld += _find_answer_paragraphs(element, lead_in)
        withheld += [
            target
            for target in _find_labelled_elements(element, name, classes, elements_by_id)
            if is_withheld_label(_get_label(element))
        ]
        element.attrib.pop("hidden", "")
    for target in [*withheld, *_resolve_visibility(elements, styles)]:
        if target is not None:
            target.set("hidden", "")


def _has_withheld_name(element: Element, name: str, classes: list[str]) -> bool:
    if is_withheld_name(name) or any(map(is_withheld_name, classes)):
        return True
    if name == "aside" and "notes" in classes:  # the speaker's notes of reveal.js
        return True
    if name in _LABELLED_COMPONENTS and any(
        is_withheld_label(element.get(key, "")) for key in ("title", "label", "summary")
    ):
        return True
    # Site generators derive the id of a heading, or of its section, from the heading's text.
    identifier = element.get("id", "")
    is_section = name == "section" or "section" in classes
    is_derived = name in HEADINGS or (is_section and identifier.startswith("solutions"))
    return bool(identifier) and not is_derived and is_withheld_name(identifier)


def _is_hidden(element: Element, classes: list[str], style: Style) -> bool:
    if style.get("display") == "none" or style.get("mso-hide") == "all":
        return True
    if element.get("hidden") not in (None, "until-found"):
        return True
    return bool(_HIDING_CLASSES.intersection(classes)) and not any(
        map(_RESPONSIVE_CLASS.match, classes)
    )


def _resolve_visibility(elements: list[Element], styles: dict[Element, Style]) -> list[Element]:
    """Return the wholly invisible elements, and clear the text of those with a visible child."""
    if not any("visibility" in style for style in styles.values()):
        return []
    invisible: set[Element] = set()
    for element in elements:
        value = styles.get(element, {}).get("visibility")
        if value in ("hidden", "collapse") or (
            value != "visible" and element.getparent() in invisible
        ):
            invisible.add(element)
    for element in reversed(elements):
        if element in invisible and not invisible.issuperset(element):
            invisible.remove(element)
            element.text = None
            for child in element:
                child.tail = " "
    return list(invisible)


def _get_label(element: Element) -> str:
    """Return the start of an element's text: enough to tell whether it is a label."""
    pieces = islice(element.itertext(), _MAX_LABEL_NODES)
    return normalize_whitespace("".join(str(piece)[: 4 * MAX_LABEL_LENGTH] for piece in pieces))


def _get_context(headings: dict[str, str], tag: str) -> list[str]:
    """Return the previous heading, and the previous one of the rank `tag`."""
    return [*list(headings.values())[-1:], headings.get(tag, "")]


def _get_lead_in(paragraph: Element) -> str:
    """Return the bold text with which `paragraph` starts, if any."""
    first = next(iter(paragraph), None)
    if first is None or first.tag not in ("b", "strong") or (paragraph.text or "").strip():
        return ""
    label = _get_label(first)
    remainder = (first.tail or "").strip()
    is_label = label.endswith((":", ".", "：")) or remainder[:1] in ("", ":", ".")
    return label if is_label or label.lower().startswith("example") else ""


def _find_answer_paragraphs(paragraph: Element, lead_in: str) -> list[Element]:
    """Return `paragraph` and, if it holds only `lead_in`, the blocks up to the next label."""
    if _get_label(paragraph).rstrip(":.") != lead_in.rstrip(":."):
        return [paragraph]
    following = takewhile(
        lambda sibling: sibling.tag not in (*HEADINGS, "hr") and not _get_lead_in(sibling),
        paragraph.itersiblings(),
    )
    return [paragraph, *following]


def _is_box_heading(heading: Element) -> bool:
    parent = heading.getparent()
    return (
        parent is not None
        and heading.getprevious() is None
        and (parent.tag == "blockquote" or bool(_BOX_CLASS.search(parent.get("class", ""))))
    )


def _detach_section(heading: Element) -> list[Element]:
    """Move the siblings up to the next heading of the same or a higher rank into `heading`."""
    while (sibling := heading.getnext()) is not None and not (
        sibling.tag in HEADINGS and sibling.tag <= heading.tag
    ):
        heading.append(sibling)
    heading.tail = None
    return [heading]


def _find_labelled_elements(
    element: Element, name: str, classes: list[str], elements_by_id: dict[str | None, Element]
) -> list[Element | None]:
    """Return the box that `element` is the title of, or the elements that it expands."""
    if name in ("summary", "legend") or _LABEL_CLASSES.intersection(classes):
        return [element.getparent()]
    if name not in ("a", "button", "label", "span"):
        return []
    references = [element.get(key, "") for key in _TARGET_ATTRIBUTES]
    if element.get("data-toggle") or element.get("data-bs-toggle"):
        references.append(element.get("href", ""))
    targets: list[Element | None] = [
        elements_by_id.get(identifier.lstrip("#")) for identifier in " ".join(references).split()
    ]
    sibling = element.getnext()
    if not targets and name == "button" and sibling is not None and sibling.tag == "div":
        targets.append(sibling)
    return [element, *targets] if targets else []
