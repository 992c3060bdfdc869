"""How often ``kg search`` ranks the right lecture first, beside BM25 and MiniLM on its passages.

The questions are model-written, each from an excerpt of its lecture, and are asked of that course.
Each baseline uses the aggregation that is best on the validation part.
"""

import csv
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from benchmarks.harness import create_argument_parser, format_markdown_table, write_report
from encoders.retrieval.bm25 import KeywordQuery
from encoders.text.encoder import TextEncoder
from encoders.text.models import ENGLISH_MODEL
from encoders.text.windows import TokenBudget
from kg.utils.arrays import Floats, Ints
from pipelines.build import build
from pipelines.context import QueryContext
from pipelines.pretrain import pretrain
from pipelines.search import search_passages

SOURCES = {
    "stanford": "mooc-ml/stanford",
    "washington": "mooc-ml/washington",
    "nyu": "exports/subtitles/nyu-deep-learning-sbv.tar.gz",
    "hf": "exports/subtitles/huggingface-course.tar.gz",
    "cuc": "exports/subtitles/cucumber-school-vtt.tar.gz",
}
# The weights of a lecture's passages, by descending score.
AGGREGATIONS = {"best passage": [1], "best two": [1, 0.3], "best three": [1, 0.5, 0.25]}
_WHOLE_PASSAGE = TokenBudget(2, 192, max_unsplit_length=254)
_SEARCH = "kg search"


def read_questions(part: str) -> list[dict[str, str]]:
    """Return the questions of `part`: validation or test."""
    with Path(__file__).with_name("search_questions.csv").open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["part"] == part]


def load_context(data: Path, directory: Path, course: str) -> QueryContext:
    """Open the graph and table of `course` in `directory`; create them if they are missing."""
    graph, table = directory / f"{course}.g.h5", directory / f"{course}.t.h5"
    if not table.exists():
        pretrain(build(data / SOURCES[course], graph), table)
    return QueryContext(graph, table)


def aggregate_passages(name: str, scores: Floats, offsets: Ints) -> Iterator[tuple[str, Floats]]:
    """Yield each aggregation's label and lecture scores, from the passage `scores`."""
    ranked = [np.sort(scores[start:stop])[::-1] for start, stop in pairwise(offsets)]
    yield f"{name}, mean", np.array([row.sum() / max(1, len(row)) for row in ranked])
    for label, weights in AGGREGATIONS.items():
        totals = [row[: len(weights)] @ weights[: len(row)] for row in ranked]
        yield f"{name}, {label}", np.array(totals)


def rank_answers(
    context: QueryContext, questions: list[dict[str, str]], encoder: TextEncoder
) -> Iterator[tuple[str, int]]:
    """Yield a system and its rank of the right lecture, for each question. Ties count against."""
    graph, index = context.course_graph, context.passage_search.warm_up().index
    ids, offsets = [graph.ids[node] for node in graph.lecture_nodes], index.passages.lecture_offsets
    vectors = encoder.encode(list(index.passages.iterate_texts(graph)), _WHOLE_PASSAGE)
    for row in questions:
        text, answer = row["question"], ids.index(row["lecture"])
        terms = sorted(index.analyzer.extract_content_terms(text))
        query = KeywordQuery([((term,), []) for term in terms], [], [])
        by_passage, by_lecture = np.zeros(len(vectors)), np.zeros(len(ids))
        for scores, keywords in (
            (by_passage, index.passage_keywords),
            (by_lecture, index.lecture_keywords),
        ):
            hits = keywords.score_rows(query, len(scores), ())
            scores[list(hits)] = list(hits.values())
        cosines = vectors @ encoder.encode([text], _WHOLE_PASSAGE)[0]
        for name, totals in (
            ("BM25, whole lecture", by_lecture),
            *aggregate_passages("BM25", by_passage, offsets),
            *aggregate_passages("MiniLM", cosines, offsets),
        ):
            yield name, int((totals >= totals[answer]).sum())
        results = [match.id for match in search_passages(context, text)]
        yield _SEARCH, results.index(ids[answer]) + 1 if ids[answer] in results else len(ids)


def compute_mrr(ranks: list[int]) -> float:
    """Return the mean reciprocal rank, cut off at 10."""
    return sum(1 / rank for rank in ranks if rank <= 10) / len(ranks)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--part", choices=["validation", "test"], default="validation")
    parser.add_argument("--files", type=Path, help="keeps COURSE.g.h5 and COURSE.t.h5")
    arguments, encoder = parser.parse_args(), TextEncoder(ENGLISH_MODEL)
    ranks: dict[str, dict[str, list[int]]] = {
        part: defaultdict(list) for part in ("validation", arguments.part)
    }
    with tempfile.TemporaryDirectory() as directory:
        for course in SOURCES:
            context = load_context(arguments.data, arguments.files or Path(directory), course)
            for part, by_system in ranks.items():
                questions = [row for row in read_questions(part) if row["course"] == course]
                for system, rank in rank_answers(context, questions, encoder):
                    by_system[system].append(rank)
    validation = ranks["validation"]
    systems = [
        max(
            (system for system in validation if system.startswith(family)),
            key=lambda system: (validation[system].count(1), compute_mrr(validation[system])),
        )
        for family in ("BM25", "MiniLM", _SEARCH)
    ]
    rows = []
    for part, by_system in ranks.items():
        for system in systems:
            values = np.array(by_system[system])
            changes = (np.array(by_system[_SEARCH]) == 1).astype(int) - (values == 1)
            wins, losses = int((changes > 0).sum()), int((changes < 0).sum())
            p_value = binomtest(wins, wins + losses).pvalue if wins + losses else 1
            hits = [f"{(values <= k).mean():.0%}" for k in (1, 3)]
            mrr, comparison = compute_mrr(by_system[system]), f"{wins}, {losses}; p={p_value:.2g}"
            rows.append([part, system, *hits, f"{mrr:.3f}", comparison * (system != _SEARCH)])
    header = ["part", "system", "first", "top 3", "MRR@10", "kg search wins, loses (sign test)"]
    write_report(arguments.output / "search-quality", format_markdown_table(header, rows), ranks)


if __name__ == "__main__":
    main()
