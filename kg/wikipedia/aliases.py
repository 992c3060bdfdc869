"""Selection of the redirects that are safe as aliases.

A redirect is not always a synonym: "Fast" leads to Speed, and "ADD" to a disorder. An alias tags
every lecture that contains it, case-insensitively.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from unicodedata import east_asian_width

from kg.lookup import QUALIFIER_PATTERN
from kg.wikipedia.markup import extract_bold_names
from kg.wikipedia.wiki import Article

_MIN_RARE_WORD_LENGTH = 8
_STEM_LENGTH = 4


def is_subject_name(name: str, title: str, article: Article) -> bool:
    """Return whether `name` denotes the whole subject of `article`, not a part of it."""
    return _is_title_variant(name, title) or _compute_name_key(name) in map(
        _compute_name_key, extract_bold_names(article.wikitext)
    )


def list_synonyms(title: str, article: Article) -> list[str]:
    """Return `title`, unless it has a qualifier, and the redirects that are synonyms of it."""
    bold_keys = set(map(_compute_name_key, extract_bold_names(article.wikitext)))
    redirects = [
        redirect.title
        for redirect in sorted(article.redirects)
        if redirect.is_synonym
        and not redirect.section
        and (
            _compute_name_key(redirect.title) in bold_keys or _is_unambiguous(redirect.title, title)
        )
    ]
    return [title, *redirects] if title == strip_qualifier(title) else redirects


def select_new_aliases(
    existing: Sequence[Sequence[str]], proposed: Sequence[Sequence[str]], texts: Iterable[str]
) -> list[list[str]]:
    """Keep each concept's `proposed` names that collide with no other name or word in `texts`."""
    existing_keys = {_compute_name_key(name) for names in existing for name in names}
    proposal_counts = Counter(
        key for names in proposed for key in set(map(_compute_name_key, names))
    )
    acronyms = {name.lower() for names in proposed for name in names if name.isupper()}
    common_words: set[str] = set()
    for text in texts if acronyms else ():
        common_words |= acronyms & {
            word.lower() for word in set(re.findall(r"\w+", text)) if not word.isupper()
        }
    selected = []
    for names in proposed:
        available: dict[str, str] = {}
        for name in names:
            key = _compute_name_key(name)
            if (
                key not in existing_keys
                and proposal_counts[key] == 1
                and name.lower() not in common_words
            ):
                available.setdefault(key, name)
        selected.append(list(available.values()))
    return selected


def strip_qualifier(name: str) -> str:
    """Return ``Work`` for ``Work (physics)``, as tagging does."""
    return QUALIFIER_PATTERN.sub("", name)


def _is_unambiguous(name: str, title: str) -> bool:
    """Return whether `name` is too specific, or too similar to `title`, to be a homonym."""
    if strip_qualifier(name) != name:  # tagging would drop the qualifier
        return False
    key = _compute_name_key(name)
    # A Chinese character or a Korean syllable counts as three letters.
    length = sum(
        3 if east_asian_width(character) == "W" else 1 for character in key if character.isalpha()
    )
    return length >= (_STEM_LENGTH if " " in key else _MIN_RARE_WORD_LENGTH) or _is_title_variant(
        name, title
    )


def _is_title_variant(name: str, title: str) -> bool:
    """Return whether `name` is the initials of `title`, or shares a prefix with each word."""
    words, title_words = _compute_name_key(name).split(), _compute_name_key(title).split()
    if title_words[1:] and name == "".join(word[0] for word in title_words).upper():
        return True
    return [word[:_STEM_LENGTH] for word in words] == [word[:_STEM_LENGTH] for word in title_words]


def _compute_name_key(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+[+#]*", strip_qualifier(name).casefold()))
