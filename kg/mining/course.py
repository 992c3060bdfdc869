"""Mining of one course: the ontology's concepts that it uses, and the phrases that it lacks."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from kg.mining.classifier import compute_concept_logits, compute_word_features
from kg.mining.concept import MinedConcept
from kg.mining.corpus import Lecture, TokenizedCorpus
from kg.mining.definitions import DefinitionIndex
from kg.mining.known import KnownConcepts, find_known_concepts, merge_mentions
from kg.mining.lexicon import get_lexicon
from kg.mining.naming import select_top_concepts
from kg.mining.phrases import PhraseMentions, find_mentions
from kg.mining.scoring import score_phrases
from kg.mining.variants import add_acronyms, merge_redundant_names
from kg.ontology.model import Ontology
from kg.ontology.senses import SenseResolver
from kg.ontology.spellings import compute_phrase_key, split_words
from kg.utils.arrays import Bools, Floats
from kg.utils.inflection import generate_plural_variants

_MIN_LEXICON_WORDS = 1000  # a smaller ontology says too little about words for the classifier
_RARE_FREQUENCY = 1e-5  # a rarer spelling is a term, whatever its grammatical role
# A confident concept of the course's own subject and level is a term even if it is a common word.
_CORE_RANGE, _CORE_PROBABILITY = (0.6, 0.85), 0.7
_ADJECTIVE_ENDINGS = ("al", "ic", "ant", "ive")
_NOVEL_FACTOR, _STRESS_WEIGHT = 0.65, 0.7
_EVERYDAY_RARITY, _EVERYDAY_KEYNESS = 1.9, (4.3, 6.3)
_MIN_DEFINITION_STRENGTH = 2  # a weaker pattern is worse than the ontology's definition


def mine_course(
    lectures: Sequence[Lecture], language: str, resolver: SenseResolver, max_count: int
) -> list[MinedConcept]:
    """Return the best `max_count` concepts of `lectures`, plus 25% for later merges."""
    corpus, ontology = TokenizedCorpus(lectures, get_lexicon(language)), resolver.ontology
    known = find_known_concepts(corpus, resolver)
    mentions = merge_mentions(known.mentions, find_mentions(corpus), len(corpus))
    definitions = DefinitionIndex(corpus, mentions)
    scores, features = score_phrases(corpus, mentions, definitions.strengths)
    is_known = np.arange(mentions.phrase_count) < len(known.concepts)
    if language == "en" and len(ontology.word_keys) >= _MIN_LEXICON_WORDS:
        word_features = compute_word_features(corpus, mentions, ontology, is_known)
        probabilities = expit(compute_concept_logits(features | word_features))
        scores = _score_novel_phrases(features, word_features, probabilities) * (scores > 0)
        scores *= ~_detect_incidental_words(corpus, mentions, features | word_features)
        scores[is_known] = _score_known_concepts(known, features, probabilities[is_known])
    else:
        scores[is_known] += scores.max(initial=1)
    concepts = select_top_concepts(corpus, mentions, definitions, scores, max_count)
    for phrase, concept in concepts.items():
        if is_known[phrase]:
            _adopt_ontology_entry(concept, ontology, known.concepts[phrase])
    add_acronyms(list(concepts.values()), corpus)
    return merge_redundant_names(list(concepts.values()))


def _detect_incidental_words(
    corpus: TokenizedCorpus, mentions: PhraseMentions, features: dict[str, Floats]
) -> Bools:
    """Mark the unstressed single words that are adjectives, or that only one lecture uses."""
    lectures, example_lectures = (
        corpus.lecture_indices[mentions.start],
        np.zeros(mentions.phrase_count),
    )
    example_lectures[mentions.phrase_ids] = lectures
    is_confined = mentions.sum_by_phrase(lectures != example_lectures[mentions.phrase_ids]) == 0
    stress = sum(features[name] for name in ("defined", "heading", "title", "acronym", "multiword"))
    is_adjective = np.array([word.endswith(_ADJECTIVE_ENDINGS) for word in corpus.vocabulary])
    is_doubtful = is_confined & (corpus.lecture_count > 1)
    is_doubtful |= mentions.sum_by_phrase(is_adjective[corpus.word_ids[mentions.start]]) > 0
    return np.asarray(is_doubtful & (stress == 0))


def _score_novel_phrases(
    features: dict[str, Floats], word_features: dict[str, Floats], probabilities: Floats
) -> Floats:
    """Score by use and by the classifier. An everyday word must be far more frequent than usual."""
    is_everyday = ~word_features["multiword"].astype(bool) & (
        word_features["rare word"] < _EVERYDAY_RARITY
    )
    keyness = np.interp(np.exp(features["keyness"]), _EVERYDAY_KEYNESS, (0.1, 1))
    usage = features["count"] + features["title"] + features["defined"] / 2
    scores: Floats = _NOVEL_FACTOR * usage * probabilities**1.5 * np.where(is_everyday, keyness, 1)
    scores *= (1 - features["generic"]) ** 2
    return scores


def _score_known_concepts(
    known: KnownConcepts, features: dict[str, Floats], probabilities: Floats
) -> Floats:
    """Score by use. A frequent word must also read like a term, which `probabilities` measures."""
    commonness = known.frequencies / (known.frequencies + _RARE_FREQUENCY)
    counts, titles = known.mentions.sum_by_phrase(), features["title"][: len(probabilities)]
    floor = np.interp(known.confidences * known.relevances, _CORE_RANGE, (0, _CORE_PROBABILITY))
    termhood = 1 - commonness * (1 - np.maximum(probabilities, floor))
    usage = (np.log(counts + 0.3) + titles) * ((counts > 1) | (titles > 0) | (commonness < 0.5))
    usage *= 1 + _STRESS_WEIGHT * (features["defined"] + features["heading"])[: len(usage)]
    scores: Floats = usage * known.confidences**2 * termhood**2 * known.relevances
    return scores


def _adopt_ontology_entry(concept: MinedConcept, ontology: Ontology, index: int) -> None:
    """Add the ontology's spellings, and its definition if there is no other.

    The name is the first of the ontology's spellings that the course uses, so "GPU" stays "GPU".
    """
    spoken, listed = concept.spellings, [ontology.names[index], *ontology.get_aliases(index)]
    spoken_keys = {
        compute_phrase_key(form)
        for words in map(split_words, spoken)
        for form in (words, *generate_plural_variants(words))
    }
    used = (name for name in listed if compute_phrase_key(split_words(name)) in spoken_keys)
    concept.name, concept.aliases = next(used, concept.name), []
    concept.ontology_id, concept.ontology_definition = (
        ontology.ids[index],
        ontology.definitions[index],
    )
    # A one-word spelling that the course does not use may have another sense in other courses.
    concept.merge_concept(MinedConcept(concept.name, [*spoken, *(s for s in listed if " " in s)]))
    is_weak = concept.definition_strength < _MIN_DEFINITION_STRENGTH or "…" in concept.definition
    if is_weak and concept.ontology_definition:
        concept.definition, concept.definition_strength = concept.ontology_definition, 1.5
