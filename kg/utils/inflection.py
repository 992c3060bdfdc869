"""English plurals and British spellings."""

import re
from collections.abc import Iterator
from functools import lru_cache

# As a name ("IT", "OR", "R"), each of these is matched in the name's own letter case only.
STOP_WORD = re.compile(
    "[a-z]|am|an|and|are|as|at|be|but|by|can|do|for|go|he|if|in|is|it|its|led|me|my|no|nor|not|of"
    "|on|or|so|the|to|up|us|was|we|who"
)

# (singular ending, plural ending)
_ENDINGS = (
    ("", "s"),
    *((end, end + "es") for end in ("ss", "us", "as", "ns", "x", "z", "ch", "sh", "o")),
    ("y", "ies"),
    ("sis", "ses"),
    ("axis", "axes"),
    ("rix", "rices"),
    ("dix", "dices"),
    ("lix", "lices"),
    *((stem + "ex", stem + "ices") for stem in ("vert", "ind", "simpl", "vort")),
    *((stem + "us", stem + "i") for stem in ("radi", "foc", "loc", "nucle", "modul", "stimul")),
    *((stem + "um", stem + "a") for stem in ("im", "trem", "spectr", "quant", "ri", "ment")),
    *((stem + "on", stem + "a") for stem in ("criteri", "phenomen", "hedr", "automat")),
    ("la", "lae"),
    ("lf", "lves"),
    ("eaf", "eaves"),
    ("ife", "ives"),
    ("child", "children"),
)
_NOT_PLURAL = re.compile(r"(ss|us|is|ics|^news|^lens|^means|^series|^species|^.{0,3})$")
_BRITISH_SPELLING = re.compile(
    r"(?<=\w{3})(?:(?P<z>(?<=[iy])s(?=(?:e[dsr]?|ers|ing|ations?)$))"
    r"|(?P<or>our(?=(?:s|hoods?|al)?$))|(?P<er>(?<=[tb])re(?=s?$)))"
)


def generate_plural_variants(words: list[str]) -> Iterator[list[str]]:
    """Yield `words` with the head noun in the other grammatical number: "centers of mass"."""
    heads = {len(words) - 1} | ({words.index("of", 1) - 1} if "of" in words[1:] else set())
    for head in heads:
        for form in _inflect_number(words[head]):
            yield [*words[:head], form, *words[head + 1 :]]


@lru_cache(2**12)
def _get_endings(suffix: str) -> list[tuple[str, str]]:
    """Return the rules that may apply to a word whose last two letters are `suffix`."""
    return [rule for rule in _ENDINGS if any(suffix.endswith(ending[-2:]) for ending in rule)]


@lru_cache(2**16)
def _inflect_number(word: str) -> tuple[str, ...]:
    if len(word) < 2 or not word.isalpha():
        return ()
    forms = []
    for singular, plural in _get_endings(word[-2:]):
        if word.endswith(singular):
            forms.append(word.removesuffix(singular) + plural)
        if word.endswith(plural) and not _NOT_PLURAL.search(word):
            forms.append(word.removesuffix(plural) + singular)
    return tuple(form for form in forms if not STOP_WORD.fullmatch(form))


@lru_cache(1 << 18)
def generate_singular_forms(word: str) -> tuple[str, ...]:
    """Return candidate singulars of an English word. "Axis" and "axes" map to one of the two."""
    if not word.endswith(("s", "a", "i", "ae", "ren")):
        return ()
    prefix, hyphen, last = word.rpartition("-")
    forms = [prefix + hyphen + form for (form,) in generate_plural_variants([last])]
    return tuple(sorted(form for form in forms if (len(form), form) < (len(word), word)))


def americanize_word(word: str) -> str:
    """Return the American spelling of a lower-case `word`: "normalise" gives "normalize"."""
    return _BRITISH_SPELLING.sub(lambda match: match.lastgroup or "", word)
