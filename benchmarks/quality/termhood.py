"""Fit the miner's classifier: which candidate phrases of a course does the ontology list?

The courses that mining is scored on (mooc-ml, NYU, Hugging Face) are not among those used here.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from benchmarks.harness import create_argument_parser, format_markdown_table, write_report
from kg.graph import OntologySelection
from kg.mining.classifier import compute_word_features
from kg.mining.corpus import TokenizedCorpus
from kg.mining.definitions import DefinitionIndex
from kg.mining.known import find_known_concepts
from kg.mining.lexicon import get_lexicon
from kg.mining.phrases import find_mentions
from kg.mining.scoring import score_phrases
from kg.mining.step import group_lectures_by_course
from kg.ontology.loading import load_ontology
from kg.ontology.senses import SenseResolver
from kg.readers.assembly import assemble_catalogue
from kg.readers.discovery import discover_sources

SOURCES = ("openstax", "lecturebank-nlp", "mars", "exports/subtitles/cucumber-school-vtt.tar.gz")
MIN_COURSE_CHARACTERS, MIN_RELEVANCE = 50_000, 0.25


def collect_examples(lectures, resolver):
    """Return the features, the label and the hand-weighted score of each attested phrase."""
    corpus = TokenizedCorpus(lectures, get_lexicon("en"))
    mentions, known = find_mentions(corpus), find_known_concepts(corpus, resolver)
    known_stops = np.zeros(len(corpus), int)
    is_taught = known.relevances[known.mentions.phrase_ids] > MIN_RELEVANCE
    known_stops[known.mentions.start[is_taught]] = known.mentions.stop[is_taught]
    is_listed = mentions.sum_by_phrase(known_stops[mentions.start] == mentions.stop) > 0
    scores, features = score_phrases(corpus, mentions, DefinitionIndex(corpus, mentions).strengths)
    features |= compute_word_features(corpus, mentions, resolver.ontology, is_listed)
    rows = scores > 0
    return (
        list(features),
        np.column_stack([*features.values()])[rows],
        is_listed[rows],
        scores[rows],
    )


def fit_classifier(examples):
    """Fit on a list of (features, labels, scores), each with the same total weight."""
    weights = np.concatenate([np.full(len(labels), 1e4 / len(labels)) for _, labels, _ in examples])
    features, labels, _ = map(np.concatenate, zip(*examples, strict=True))
    return LogisticRegression(max_iter=1000).fit(features, labels, sample_weight=weights)


def main() -> None:
    arguments = create_argument_parser(__doc__).parse_args()
    resolver, examples = SenseResolver(load_ontology(OntologySelection())), {}
    for source in SOURCES:
        with discover_sources([arguments.data / source]) as discovered:
            catalogue = assemble_catalogue(discovered.read_sources(()))
        parts = [
            collect_examples(lectures, resolver)
            for lectures in group_lectures_by_course(catalogue, range(len(catalogue.lectures)))
            if sum(len(lecture.text) for lecture in lectures) >= MIN_COURSE_CHARACTERS
        ]
        names, *columns = zip(*parts, strict=True)
        examples[source] = tuple(map(np.concatenate, columns))
    rows = []
    for source, (features, labels, scores) in examples.items():
        model = fit_classifier([examples[other] for other in examples if other != source])
        values = model.decision_function(features), scores
        rows.append([source, *(f"{average_precision_score(labels, v):.3f}" for v in values)])
    model = fit_classifier(list(examples.values()))
    values = np.append(model.coef_, model.intercept_).round(2).tolist()
    coefficients = dict(zip([*names[0], "constant"], values, strict=True))
    table = format_markdown_table(["left out", "classifier", "termhood score"], rows)
    write_report(arguments.output / "termhood", f"{table}\n\n{coefficients}", coefficients)


if __name__ == "__main__":
    main()
