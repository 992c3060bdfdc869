"""Concept mining on each OpenStax book alone, against YAKE and TF-IDF phrases.

The score is the share of a book's top 100 that are in the withheld concept list. Each peer runs
with the setting that is best on the design books.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

from benchmarks.harness import create_argument_parser, format_markdown_table, write_report
from kg.construction.edges import build_concept_matcher
from kg.graph import OntologySelection
from kg.lookup import QUALIFIER_PATTERN
from kg.mining.corpus import Lecture
from kg.mining.ranking import ranked_concepts
from kg.mining.step import group_lectures_by_course
from kg.readers.assembly import assemble_catalogue
from kg.readers.discovery import discover_sources
from kg.utils.inflection import generate_plural_variants

DESIGN_BOOKS = (
    "prealgebra-2e",
    "calculus-volume-1",
    "introductory-statistics-2e",
    "university-physics-volume-1",
)
TOP, SPARE, MIN_MENTIONS = 100, 400, 5

Miner = Callable[[list[Lecture]], list[str]]


def generate_name_forms(name: str) -> set[tuple[str, ...]]:
    """Return a name's lower-case words, in the singular and the plural."""
    words = re.findall(r"[^\W_]+", QUALIFIER_PATTERN.sub("", name).lower())
    return {tuple(words), *map(tuple, generate_plural_variants(words))} if words else set()


def compute_precision(ranked: Iterable[str], listed: set[tuple[str, ...]], top: int = TOP) -> float:
    """Return the precision of the top distinct names, skipping those of under three letters."""
    seen: set[tuple[str, ...]] = set()
    hits = []
    for name in ranked:
        spellings = generate_name_forms(name)
        if len(name) > 2 and not spellings & seen:
            hits.append(bool(spellings & listed))
            seen |= spellings
    return sum(hits[:top]) / top


def mine_with_kg(book: list[Lecture]) -> list[str]:
    return [concept.name for concept in ranked_concepts([book], SPARE)]


def mine_with_yake(book: list[Lecture], max_words: int, min_words: int) -> list[str]:
    from yake import KeywordExtractor

    # A full stop ends each line, so that no phrase runs on from a heading.
    text = re.sub(r"\.?\n", ".\n", "\n".join(f"{entry.title}\n{entry.text}" for entry in book))
    # `share_listed` removes repeats, for every system alike.
    extractor = KeywordExtractor(lan="en", n=max_words, dedup_lim=1, top=20 * SPARE)
    results = [phrase for phrase, _ in extractor.extract_keywords(text)]
    return [phrase for phrase in results if len(phrase.split()) >= min_words]


def mine_with_tfidf(
    book: list[Lecture], max_words: int, min_words: int, sublinear: bool
) -> list[str]:
    """Rank phrases that cross no stop word or punctuation by their summed TF-IDF."""

    def is_word(token: str) -> bool:
        return len(token) > 2 and token[0].isalpha() and token not in ENGLISH_STOP_WORDS

    def phrases(lecture: Lecture) -> Iterator[str]:
        text = f"{lecture.title}\n{lecture.text}".replace("[ref]", ".").lower()
        for are_words, run in groupby(re.findall(r"[a-z]+(?:[-’][a-z]+)*|[^ ]", text), is_word):
            words = list(run) if are_words else []
            for size in range(min_words, max_words + 1):
                yield from (" ".join(words[at : at + size]) for at in range(len(words) - size + 1))

    vectorizer = TfidfVectorizer(analyzer=phrases, sublinear_tf=sublinear)
    weights = np.asarray(vectorizer.fit_transform(book).sum(axis=0)).ravel()
    return vectorizer.get_feature_names_out()[np.argsort(-weights, kind="stable")[:SPARE]].tolist()


SIZES = ((1, 1), (1, 2), (1, 3), (2, 2), (2, 3))
SYSTEMS: dict[str, dict[str, Miner]] = {
    "kg build": {"defaults": mine_with_kg},
    "YAKE": {
        f"{low} to {high} words": partial(mine_with_yake, min_words=low, max_words=high)
        for low, high in SIZES
    },
    "TF-IDF": {
        f"{low} to {high} words, {'log' if log else 'raw'} counts": partial(
            mine_with_tfidf, min_words=low, max_words=high, sublinear=log
        )
        for low, high in SIZES
        for log in (False, True)
    },
}


def read_books(directory: Path) -> tuple[dict[str, list[Lecture]], set[tuple[str, ...]]]:
    """Return each book's lectures, and the forms of the listed concepts."""
    with discover_sources([directory]) as results:
        catalogue = assemble_catalogue(results.read_sources(()))
    books = group_lectures_by_course(catalogue, range(len(catalogue.lectures)))
    listed = {form for name in catalogue.concepts.names for form in generate_name_forms(name)}
    return dict(zip(catalogue.courses.ids, books, strict=True)), listed


def score_spoken_course(directory: Path) -> list[str]:
    """Return the recall of the labelled concepts that are said five times or more.

    A concept is found if one of its spellings is the name or an alias of a mined one.
    """
    with discover_sources([directory]) as results:
        catalogue = assemble_catalogue(results.read_sources(()))
    counts = build_concept_matcher(catalogue).count_mentions(catalogue.lectures.texts).sum(axis=0)
    aliases = catalogue.curriculum.concept_lists["aliases"]
    expected = [
        {
            form
            for name in (catalogue.concepts.names[i], *aliases[i])
            for form in generate_name_forms(name)
        }
        for i in np.flatnonzero(counts >= MIN_MENTIONS)
    ]
    row = [directory.name]
    for ontology in (OntologySelection(), OntologySelection(has_builtin=False)):
        courses = group_lectures_by_course(catalogue, range(len(catalogue.lectures)))
        mined = ranked_concepts(courses, ontology=ontology)
        forms = {form for c in mined for name in c.spellings for form in generate_name_forms(name)}
        row.append(
            f"{fmean(bool(spellings & forms) for spellings in expected):.3f} in {len(mined)}"
        )
    return row


def main() -> None:
    arguments = create_argument_parser(__doc__).parse_args()
    books, listed = read_books(arguments.data / "openstax")
    tested = [name for name in books if name not in DESIGN_BOOKS]
    records = {}
    for system, settings in SYSTEMS.items():
        design = {
            setting: fmean(compute_precision(miner(books[name]), listed) for name in DESIGN_BOOKS)
            for setting, miner in settings.items()
        }
        best = max(design, key=design.__getitem__)
        started = time.perf_counter()
        test = {name: compute_precision(settings[best](books[name]), listed) for name in tested}
        seconds = (time.perf_counter() - started) / len(tested)
        records[system] = {"setting": best, "design": design, "test": test, "seconds": seconds}

    columns = records.values()
    rows = [
        *([name, *(f"{entry['test'][name]:.2f}" for entry in columns)] for name in tested),
        ["mean of the test books", *(f"{fmean(entry['test'].values()):.3f}" for entry in columns)],
        [
            "mean of the design books",
            *(f"{max(entry['design'].values()):.3f}" for entry in columns),
        ],
        ["seconds a book", *(f"{entry['seconds']:.1f}" for entry in columns)],
        ["setting", *(entry["setting"] for entry in columns)],
    ]
    spoken = [
        score_spoken_course(arguments.data / "mooc-ml" / name)
        for name in ("stanford", "washington")
    ]
    tables = (["book", *records], rows), (["recall", "with the ontology", "without"], spoken)
    report = "\n\n".join(format_markdown_table(*table) for table in tables)
    write_report(arguments.output / "mining", report, records | {"spoken": spoken})


if __name__ == "__main__":
    main()
