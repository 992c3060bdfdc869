"""Everything that passage search derives from a graph, and its disk cache."""

from dataclasses import dataclass, fields
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import tantivy
import xxhash

from encoders.retrieval.bm25 import Bm25Index
from encoders.retrieval.terms import TermAnalyzer, prepare_text
from encoders.retrieval.thesaurus import Thesaurus, build_thesaurus
from kg import __version__
from kg.graph import LECTURE, CourseGraph, encode_strings_in_chunks
from kg.io.directory_cache import load_cached_directory
from kg.passages import SPLITTER_VERSION, PassageIndex, build_passage_index
from kg.utils.arrays import Floats, Ints, compute_offsets
from kg.utils.progress import Progress, ignore_progress

_INDEX_VERSION = 2  # incremented when the same graph gives another index
_FIRST_TAUGHT_BONUS, _TITLE_BONUS = 0.25, 0.5
_LANGUAGE_SAMPLE_COUNT, _LANGUAGE_SAMPLE_LENGTH = 10, 200


@dataclass(frozen=True)
class TeachingScores:
    """Concepts x lectures in CSR layout: high where a concept is taught, low where it is named."""

    offsets: Ints
    lectures: Ints
    scores: Floats

    def sum_concepts(self, concepts: list[int], lecture_count: int) -> Floats:
        """Return the total score of each lecture for `concepts`."""
        totals = np.zeros(lecture_count, np.float32)
        for concept in concepts:
            entries = slice(self.offsets[concept], self.offsets[concept + 1])
            totals[self.lectures[entries]] += self.scores[entries]
        return totals


@dataclass(frozen=True)
class SearchIndex:
    """The keyword indexes of lectures and of passages. Both include the lecture's title."""

    analyzer: TermAnalyzer
    lecture_keywords: Bm25Index
    passage_keywords: Bm25Index
    passages: PassageIndex
    thesaurus: Thesaurus
    teaching: TeachingScores


def load_search_index(graph: CourseGraph, progress: Progress = ignore_progress) -> SearchIndex:
    """Return the cached index of `graph`. If the cache is not writable, build it in memory."""
    build = partial(_build_index, graph, progress)
    try:
        return load_cached_directory("search", _compute_cache_key(graph), build, _read_index)
    except OSError, ValueError:  # tantivy raises its I/O errors as ValueError
        return build(None)


def _compute_cache_key(graph: CourseGraph) -> str:
    curriculum = graph.curriculum
    versions = __version__, _INDEX_VERSION, SPLITTER_VERSION, version("tantivy")
    settings = versions, graph.fingerprint, curriculum.ontology
    digest = xxhash.xxh3_128(repr((settings, curriculum.concept_lists["aliases"])).encode())
    digest.update(graph.weights.tobytes())
    for chunk in encode_strings_in_chunks(curriculum.lecture_anchors):
        digest.update(chunk)
    return digest.hexdigest()


def _build_index(graph: CourseGraph, progress: Progress, directory: Path | None) -> SearchIndex:
    from kg.ontology.loading import load_ontology

    teaching, language = _compute_teaching_scores(graph), _detect_main_language(graph)
    analyzer, ontology = TermAnalyzer(language), load_ontology(graph.curriculum.ontology)
    spelling_sets = [graph.get_spellings(concept) for concept in graph.concept_nodes] + [
        [name, *aliases]
        for concept, name in enumerate(ontology.names)
        if (aliases := ontology.get_aliases(concept))
    ]
    index = SearchIndex(
        analyzer,
        Bm25Index(directory and directory / "lectures", analyzer),
        Bm25Index(directory and directory / "passages", analyzer),
        build_passage_index(graph),
        build_thesaurus(spelling_sets, analyzer),
        teaching,
    )
    _add_documents(index, graph, progress)
    if directory:
        arrays = vars(index.passages) | vars(index.thesaurus) | vars(index.teaching)
        np.savez(directory / "arrays.npz", allow_pickle=False, language=language, **arrays)
    return index


def _read_index(directory: Path) -> SearchIndex:
    with np.load(directory / "arrays.npz") as arrays:
        analyzer = TermAnalyzer(str(arrays["language"]))
        return SearchIndex(
            analyzer,
            Bm25Index(directory / "lectures", analyzer),
            Bm25Index(directory / "passages", analyzer),
            *(
                record(*(arrays[field.name] for field in fields(record)))  # type: ignore[arg-type]
                for record in (PassageIndex, Thesaurus, TeachingScores)
            ),
        )


def _add_documents(index: SearchIndex, graph: CourseGraph, progress: Progress) -> None:
    offsets, courses = index.passages.lecture_offsets.tolist(), graph.curriculum.lecture_course
    step = "Indexing lectures"
    with (
        index.lecture_keywords.open_writer() as lecture_writer,
        index.passage_keywords.open_writer() as passage_writer,
    ):
        for lecture, node in enumerate(graph.lecture_nodes):
            progress(step, lecture, len(courses))
            document = partial(tantivy.Document, lecture=lecture, course=int(courses[lecture]))
            title, first_row = prepare_text(graph.names[node]), offsets[lecture]
            spans = index.passages.spans[first_row : offsets[lecture + 1]].tolist()
            texts = [prepare_text(graph.texts[node][start:stop]) for start, stop in spans]
            lecture_writer.add_document(document(row=lecture, text=[title, *texts]))
            for row, text in enumerate(texts, first_row):
                passage_writer.add_document(document(row=row, text=[title, text]))
    progress(step, len(courses), len(courses))


def _detect_main_language(graph: CourseGraph) -> str:
    from kg.utils.language import detect_language

    nodes = graph.lecture_nodes[:: graph.count_nodes(LECTURE) // _LANGUAGE_SAMPLE_COUNT + 1]
    texts = [graph.texts[node] or graph.names[node] for node in nodes]
    samples = (text[len(text) // 2 :] if len(text) > 1000 else text for text in texts)
    return detect_language(" ".join(text[:_LANGUAGE_SAMPLE_LENGTH] for text in samples))


def _compute_teaching_scores(graph: CourseGraph) -> TeachingScores:
    """Scale each concept's log mention counts to a maximum of its IDF, before the bonuses."""
    from kg.construction.mention_index import MentionIndex
    from kg.utils.forks import require_polars_pool
    from kg.utils.sparse import gather_values, get_nonzero_entries

    require_polars_pool("Building the search index")
    mention_index = MentionIndex(graph)
    mentions = mention_index.weighted_mentions.T.tocsr()
    pairs, weights = get_nonzero_entries(mentions)
    (concepts, lectures), scores = pairs.T, np.log1p(weights)
    counts = np.bincount(concepts, minlength=mentions.shape[0])
    if len(scores):
        maxima = np.zeros(len(counts))
        np.maximum.at(maxima, concepts, scores)
        scores *= np.log1p(mentions.shape[1] / (1 + counts[concepts])) / maxima[concepts]
        courses = graph.curriculum.lecture_course[lectures]
        first_lectures = gather_values(mention_index.first_taught, concepts, courses) - 1
        in_title = gather_values(mention_index.title_mentions, lectures, concepts)
        scores *= 1 + _FIRST_TAUGHT_BONUS * (first_lectures == lectures) + _TITLE_BONUS * in_title
    return TeachingScores(
        compute_offsets(counts), lectures.astype(np.int32), scores.astype(np.float32)
    )
