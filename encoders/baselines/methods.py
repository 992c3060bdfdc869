"""The methods that read no edges: ``bert``, ``random``, ``word2vec`` and ``doc2vec``."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from encoders.base import EmbeddingMethod, TrainingResult
from encoders.options import (
    Dim,
    EncoderName,
    Epochs,
    Hyperparameter,
    MaxTokens,
    OptionError,
    Quantise,
)
from kg.errors import InputError

if TYPE_CHECKING:
    from encoders.context import FoldInContext, TrainingContext
    from kg.table import EmbeddingTable
    from kg.utils.arrays import Floats


@dataclass(frozen=True)
class BertConfig:
    """The fields of `InitializationConfig` that apply without training; the defaults are there."""

    encoder: EncoderName
    tokens: MaxTokens
    quantise: Quantise
    dim: Dim


class BertMethod(EmbeddingMethod):
    """The text embeddings, without training."""

    config_classes = (BertConfig,)
    has_exact_text_vectors = True

    def fit(self, context: TrainingContext) -> TrainingResult:
        return TrainingResult(*context.encode_nodes(context.initialization.dim))

    def get_min_text_cosine(self, table: EmbeddingTable) -> float:
        return 0.98


class RandomMethod(EmbeddingMethod):
    """Random unit vectors. It accepts the options of ``bert``, of which only `dim` has effect."""

    config_classes = (BertConfig,)

    def fit(self, context: TrainingContext) -> TrainingResult:
        return TrainingResult(context.sample_random_vectors(context.initialization.dim), {})

    def fold_in(self, context: FoldInContext) -> tuple[Floats, None]:
        import numpy as np

        from kg.utils.arrays import normalize_rows

        shape = len(context.stale_nodes), context.vectors.shape[1]
        return normalize_rows(np.random.default_rng(context.seed).normal(size=shape)), None


@dataclass(frozen=True)
class WordModelConfig:
    """The hyperparameters of ``word2vec`` and ``doc2vec``."""

    epochs: Epochs  # the default depends on the corpus size
    dim: Dim = 128
    word_vectors: (
        Annotated[Path, Hyperparameter("For word2vec: pretrained word2vec or GloVe vectors.")]
        | None
    ) = None


class _WordModelMethod(EmbeddingMethod):
    config_classes = (WordModelConfig,)
    is_distributed = False

    def fold_in(self, context: FoldInContext) -> tuple[Floats, None]:
        # The word model is not stored, so the default text encoder is mapped to its space.
        return context.project_nodes(context.stale_nodes), None

    def _tokenize_nodes(self, context: TrainingContext) -> tuple[list[list[str]], WordModelConfig]:
        """Return each node's words, and the config for that corpus."""
        from encoders.baselines.word_models import get_default_epochs, tokenize_words

        texts = [tokenize_words(document) for document in context.graph.get_documents()]
        if not any(texts):
            raise InputError(
                f"{context.graph_name}: has no text for {self.name}. Choose another method."
            )
        return texts, context.override_config(WordModelConfig(get_default_epochs(texts)))


class Doc2VecMethod(_WordModelMethod):
    """A paragraph vector for each node's text."""

    def fit(self, context: TrainingContext) -> TrainingResult:
        from encoders.baselines.word_models import train_doc2vec

        texts, config = self._tokenize_nodes(context)
        if config.word_vectors:
            raise OptionError("word_vectors", f"is not supported by {self.name}. Omit it.")
        vectors = train_doc2vec(texts, config.dim, config.epochs, context.seed)
        return TrainingResult(vectors, {"epochs": config.epochs})


class Word2VecMethod(_WordModelMethod):
    """An LSTM over trained or pretrained word vectors."""

    def fit(self, context: TrainingContext) -> TrainingResult:
        from encoders.baselines.word_models import encode_with_lstm, train_word2vec
        from encoders.baselines.word_vectors import read_word_vectors

        texts, config = self._tokenize_nodes(context)
        if path := config.word_vectors:
            word_vectors = read_word_vectors(Path(path))
        else:
            word_vectors = train_word2vec(texts, config.dim, config.epochs, context.seed)
        if not any(word in word_vectors for text in texts for word in text):
            raise InputError(
                f"{path}: has none of the catalogue's words. Use vectors for its language."
            )
        vectors = encode_with_lstm(texts, word_vectors, config.dim, context.seed, context.progress)
        return TrainingResult(vectors, {} if path else {"epochs": config.epochs})
