"""The directives and roles that MyST, reStructuredText, Pandoc and template tags have in common."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from html import escape

from kg.readers.bundles import parse_word_set
from kg.readers.documents.front_matter import parse_metadata, split_front_matter
from kg.readers.documents.visibility import (
    is_staff_condition,
    is_staff_name,
    is_withheld_name,
)

MAX_DIRECTIVE_DEPTH = 32
OPTION_LINE = re.compile(r"[ \t]*+:([\w-]++):(?:[ \t]++(.*))?$")

_NON_TEXT = parse_word_set(
    "toctree tableofcontents contents include literalinclude index meta highlight bibliography "
    "image youtube vimeo video iframe mermaid graphviz digraph tikz uml plot currentmodule module "
    "default-role default-domain role sectnum sectionauthor moduleauthor codeauthor autosummary "
    "automodule autoclass autofunction tabularcolumns testsetup testcleanup glue nbgallery qnum "
    "footbibliography ojs dot css js =latex =tex =typst =openxml"
)
_CODE = parse_word_set(
    "code code-block sourcecode code-cell code-tab math doctest testcode testoutput ipython "
    "jupyter-execute parsed-literal r python julia bash sh sql stan rcpp"
)
_UNTITLED = parse_word_set(
    "figure figure-md container grid only ifconfig glossary tab-set tabs solution rst-class hlist "
    "div column columns reveal mchoice fillintheblank activecode parsonsprob shortanswer"
)
_CONDITIONAL = parse_word_set("only ifconfig if unless")
_WITHHELD = parse_word_set("notes comment todo ifnotes sol solution-start")
_REMOVAL_TAG = re.compile(r"(?:remove|hidden)(?:[-_](?:cell|input))?")
REGION_MARKER = re.compile(
    r"[\s#=%/*<!-]*+(BEGIN|END)[ _](?:SOLUTION|MARK(?:ING)? SCHEME|HIDDEN TESTS)"
    r"(?: NO PROMPT)?[\s#=*/>-]*+"
)
_ATTRIBUTE = re.compile(r"""([.#]?[\w:-][\w:.-]*+)(?:\s*+=\s*+("[^"]*"|'[^']*'|[^\s,}]++))?""")
_REFERENCE_ROLES = parse_word_set("ref doc numref term any download eq prf:ref std:ref index")
_NON_TEXT_ROLE = re.compile(
    r"(?:foot)?cite(?::\w+|[pt])?|glue(?::\w+)?|octicon|fa[bsr]?|eval"
    r"|(?:eq)?label|width|height|(?:begin|end)_tab"
)


@dataclass(frozen=True)
class Directive:
    """A named block of a document."""

    name: str
    argument: str = ""
    options: Mapping[str, str] = field(default_factory=dict)

    @property
    def classes(self) -> list[str]:
        """The name, and the classes and tags in the options."""
        values = [self.options.get(key, "") for key in ("class", "class-container", "tags", "type")]
        if self.name in ("container", "div", "rst-class"):
            values.append(self.argument)
        return re.findall(r"[\w:-]+", " ".join([self.name, *values]).lower())

    @property
    def title(self) -> str:
        """The source of the title that the page shows."""
        has_title = self.name not in _UNTITLED and self.name not in _CODE
        default = self.argument if has_title else ""
        keys = ("title", "caption", "summary", "code-summary", "showtitle")
        return next(filter(None, map(self.options.get, keys)), default)

    def is_withheld(self) -> bool:
        """Return whether the block is for staff, or is switched off."""
        options, classes = self.options, self.classes
        if self.name in _CONDITIONAL:
            return is_staff_condition(f"{self.name} {self.argument}")
        if "content-hidden" in classes or "content-visible" in classes:
            return self._is_hidden_by_quarto(is_inverted="content-hidden" in classes)
        is_switched_off = any(
            options.get(key, "").lower() in ("false", "f") for key in ("echo", "include")
        )
        chunk_label = f"{self.argument} {options.get('label', '')}" * (self.name in _CODE)
        return bool(
            self.name in _WITHHELD
            or is_switched_off
            or "hidden" in options
            or "instructoronly" in options
            or options.get("id", "").startswith("sol-")
            or options.get("solution", "").lower() == "true"
            or any(is_withheld_tag(name) for name in classes if name != "solution")
            or (self.name in _CODE and "solution" in classes)
            or re.search(r"(?:^|[-_ ])(?:solution|answer)[-_\d]*+(?: |$)", chunk_label)
        )

    def _is_hidden_by_quarto(self, is_inverted: bool) -> bool:
        conditions = [
            "not " * (key.startswith("unless") != is_inverted) + value
            for key, value in self.options.items()
            if key.startswith(("when-", "unless-"))
        ]
        if not conditions:
            return is_inverted
        return any(is_staff_condition(text) or text == "not html" for text in conditions)

    def render_opening(self, render_inline: Callable[[str], str] = escape) -> str:
        """Return the HTML before the block's content. ``</div>`` closes it."""
        if self.name in _NON_TEXT:
            return "<div><nav>"
        if self.is_withheld():
            return "<div hidden>"
        attributes = {"class": " ".join(self.classes)} | {
            key: self.options[key] for key in ("id", "style") if key in self.options
        }
        if self.name == "solution" and self.argument:  # sphinx-exercise names the exercise
            attributes["class"] += " exercise-solution"
        rendered = "".join(f' {key}="{escape(value)}"' for key, value in attributes.items())
        title = self.title and f'<p class="admonition-title">{render_inline(self.title)}</p>'
        return f"<div{rendered}>{title}"

    def render_block(
        self, body: str, render_body: Callable[[str], str], render_inline: Callable[[str], str]
    ) -> str:
        """Return the HTML of the block, whose `body` is code, HTML or the document's markup."""
        if self.name in ("raw", "=html"):
            return body if "html" in self.name + self.argument else ""
        if self.name == "solution-start":
            return self.render_opening()
        if self.name == "solution-end":
            return "</div>"
        if self.name in _NON_TEXT or (self.name, self.argument) == ("only", "latex"):
            return ""
        if self.name in _CODE:
            formula = self.argument * (self.name == "math")
            content = render_code(f"{formula}\n{body}")
        else:
            content = render_body(body)
        # A chunk's figure is shown even where its code is not.
        caption = self.options.get("fig-cap") or self.options.get("fig.cap")
        is_shown = caption and not replace(self, options={**self.options, "echo": ""}).is_withheld()
        figure = f"<p>{render_inline(caption)}</p>" if caption and is_shown else ""
        return f"{self.render_opening(render_inline)}{content}</div>{figure}\n"


def is_withheld_tag(tag: str) -> bool:
    """Return whether the tag of a cell or the class of a directive keeps it from learners."""
    return is_withheld_name(tag) or is_staff_name(tag) or bool(_REMOVAL_TAG.fullmatch(tag))


def parse_attributes(text: str) -> tuple[list[str], dict[str, str]]:
    """Parse ``name .class #id key="value"`` into the bare words and the options."""
    names, classes, options = [], [], {}
    for key, value in _ATTRIBUTE.findall(text):
        if value:
            options[key.lower()] = value.strip("\"'")
        elif key[0] == "#":
            options["id"] = key[1:]
        elif key[0] == ".":
            classes += key[1:].split(".")
        else:
            names.append(key)
    if classes:
        options["class"] = " ".join([*classes, options.get("class", "")]).strip()
    return names, options


def split_options(content: str) -> tuple[dict[str, str], str]:
    """Split a directive's content into its options (``:key:``, ``#|`` or YAML) and its body."""
    metadata, content = split_front_matter(content)
    lines = content.split("\n")
    option_count = 0
    chunk_lines = []
    option_indent = 0
    for line in lines:
        indent = len(line) - len(line.lstrip())
        if option := OPTION_LINE.match(line):
            metadata[option[1]] = option[2] or ""
            option_indent = indent
        elif line.startswith("#|"):
            chunk_lines.append(line[2:].removeprefix(" "))
        elif not (option_count and line.strip() and indent > option_indent):  # a continued value
            break
        option_count += 1
    if chunk_lines:
        metadata |= parse_metadata("\n".join(chunk_lines))
    options = {key: _format_option(value) for key, value in metadata.items()}
    return options, "\n".join(lines[option_count:])


def _format_option(value: object) -> str:
    values = value if isinstance(value, list) else [value]
    return " ".join(item for item in values if isinstance(item, str))


def remove_solution_regions(source: str) -> tuple[str, int]:
    """Return `source` without the line ranges that nbgrader and Otter remove, and their count."""
    lines = []
    depth = region_count = 0
    for line in source.split("\n"):
        if marker := REGION_MARKER.fullmatch(line):
            region_count += marker[1] == "BEGIN" and not depth
            depth = depth + 1 if marker[1] == "BEGIN" else max(depth - 1, 0)
        elif not depth:
            lines.append(line)
    return "\n".join(lines), region_count


def render_code(code: str) -> str:
    """Return the HTML of a code block."""
    return f"<pre>{escape(remove_solution_regions(code)[0])}</pre>\n"


def render_role(name: str, content: str) -> str:
    """Return the HTML of an inline role, such as ``:ref:`text <target>```."""
    if _NON_TEXT_ROLE.fullmatch(name):
        return ""
    text, bracket, _ = content.rpartition("<")
    if bracket and text.strip() and content.endswith(">") and name not in ("math", "code"):
        content = text.strip()
    elif content.startswith("~") and name not in ("math", "code", "file", "samp"):
        content = content[1:].rpartition(".")[2]
    elif name in _REFERENCE_ROLES and name != "term":
        content = re.sub(r"[-_/]+", " ", content)  # the target's label stands in for its title
    tag = {"term": "dfn", "dfn": "dfn", "sub": "sub", "sup": "sup"}.get(name, "span")
    hidden = " hidden" * is_withheld_name(name)
    return f"<{tag}{hidden}>{escape(content)}</{tag}>"
