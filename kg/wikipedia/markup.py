"""Extraction of links, categories, names and page kinds from wikitext.

It uses regular expressions, not a parser, because every page of a dump is searched for links.
"""

import re
from collections.abc import Collection

from kg.wikipedia.site import LinkKind, SiteInfo

DISAMBIGUATION_SWITCH = "__DISAMBIG__"
HEADING = re.compile(r"^(={1,6})(.+)\1[ \t]*$", re.MULTILINE)

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_VERBATIM = re.compile(r"(?is)<(nowiki|pre|math|source|syntaxhighlight)\b[^<>/]*>.*?(?:</\1>|\Z)")
_LINK = re.compile(r"\[\[([^\[\]|\n]+)(?:\||\]\])")
_TEMPLATE = re.compile(r"\{\{([^{}|]+)(?:\||\}\})")
_DISAMBIGUATION = re.compile(
    r"(.* )?disambiguation( cleanup)?|disambig|disamb|dab|geodis|hndis|numberdis|mathdab"
    "|begriffsklärung|homonymie|desambiguación|desambiguação|desambiguació|disambigua|dp"
    "|ujednoznacznienie|rozcestník|egyért|förgrening|täsmennyssivu|anlam ayrımı|dezambiguizare"
    "|неоднозначность|многозначность|пояснение|توضيح|ابهام‌زدایی|פירושונים|định hướng"
    "|消歧义|消歧義|aimai|曖昧さ回避|동음이의"
)
# How the English Wikipedia marks a redirect: {{R from subtopic}}, {{Redr|to list entry}}.
_NOT_A_SYNONYM = re.compile(
    r"(?i)(?:\{\{\s*r(?:edirect)?[ _]|\|\s*)(?:with possibilities|(?:from|to) (?:subtopic|related"
    r"|antonym|opposite|list|member|section|anchor|example|person|product|song|character))"
)


def strip_comments(wikitext: str) -> str:
    """Remove HTML comments."""
    return _COMMENT.sub("", wikitext)


def extract_links(wikitext: str, site: SiteInfo, kind: LinkKind = LinkKind.ARTICLE) -> list[str]:
    """Return the distinct titles of the links of `kind`, in order of appearance."""
    links = map(site.parse_link, dict.fromkeys(_LINK.findall(_strip_inactive_markup(wikitext))))
    return list(dict.fromkeys(title for link_kind, title in links if link_kind is kind and title))


def parse_redirect_target(wikitext: str) -> tuple[str, str]:
    """Return the target page and section of a redirect's wikitext."""
    link = _LINK.search(strip_comments(wikitext))
    page, _, section = (link[1] if link else "").partition("#")
    return page, section.strip()


def is_synonym(redirect_wikitext: str) -> bool:
    """Return whether a redirect is not tagged as a subtopic, example or related topic."""
    return not _NOT_A_SYNONYM.search(redirect_wikitext)


def is_disambiguation(wikitext: str, site_templates: Collection[str]) -> bool:
    """Return whether the page has the disambiguation switch or a disambiguation template."""
    active_text = _strip_inactive_markup(wikitext)
    return DISAMBIGUATION_SWITCH in active_text or any(
        name in site_templates or _DISAMBIGUATION.fullmatch(name)
        for name in map(normalize_template_name, _TEMPLATE.findall(active_text))
    )


def normalize_template_name(name: str) -> str:
    """Return `name` case-folded and without its namespace."""
    return name.split(":", 1)[-1].replace("_", " ").strip().casefold()


def extract_bold_names(wikitext: str) -> list[str]:
    """Return the bold phrases of the lead section, which by convention name the subject."""
    return re.findall(r"'{3,5}([^'\n]+)'{3}", HEADING.split(wikitext, maxsplit=1)[0])


def extract_section(wikitext: str, name: str) -> str:
    """Return the wikitext under the heading or anchor `name`; empty if there is none."""
    normalized_name = name.replace("_", " ").casefold()
    headings = HEADING.finditer(wikitext := strip_comments(wikitext))
    for heading in headings:
        if normalized_name in map(
            str.strip, re.split(r"""[{}|<>"\[\]]|''+""", heading[2].casefold())
        ):
            ends = (later.start() for later in headings if len(later[1]) <= len(heading[1]))
            return wikitext[heading.end() : next(ends, None)]
    return ""


def _strip_inactive_markup(wikitext: str) -> str:
    return _VERBATIM.sub("", strip_comments(wikitext))
