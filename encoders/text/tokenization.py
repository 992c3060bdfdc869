"""Conversion of texts to windows of token ids, with a model's prompt and length limit."""

from collections.abc import Callable, Sequence
from itertools import chain, islice, takewhile

from tokenizers import Tokenizer, normalizers

from encoders.text.sentence_config import SentenceConfig
from encoders.text.windows import DEFINITION_TOKENS, SpecialTokens, TokenBudget, Windows


def enable_lowercasing(tokenizer: Tokenizer) -> None:
    """Make `tokenizer` lowercase its input before any other normalization."""
    steps = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *steps])


class WindowTokenizer:
    """Splits texts into windows, each of which starts with the prompt."""

    def __init__(
        self,
        tokenize: Callable[[list[str]], list[list[int]]],
        special_tokens: SpecialTokens,
        config: SentenceConfig,
    ) -> None:
        """`tokenize` returns the token ids of each text, without special tokens."""
        self.tokenize, self._prompt = tokenize, config.prompt
        [self._prompt_ids] = tokenize([config.prompt]) if config.prompt else [[]]
        special_count = len(special_tokens.prefix) + len(special_tokens.suffix)
        max_length = special_tokens.max_window_length
        if config.max_seq_length:
            # At this limit a definition is encoded in full, though its special tokens exceed it.
            is_tolerated = config.max_seq_length == DEFINITION_TOKENS and not config.prompt
            max_length = min(max_length, config.max_seq_length - special_count * (not is_tolerated))
        self._max_length = max_length
        if max_length <= len(self._prompt_ids):
            raise ValueError(f"max_seq_length={config.max_seq_length} leaves no token for the text")
        self._excluded_count = 0
        if config.prompt and not config.include_prompt:
            self._excluded_count = (
                len(self._prompt_ids) + special_count - bool(special_tokens.suffix)
            )

    def split_texts(self, texts: Sequence[str], budget: TokenBudget) -> list[Windows]:
        """Return the windows of each text, without special tokens."""
        budget = budget.limit_length(self._max_length)
        segments = [budget.select_segments(text) for text in texts]
        token_ids = iter(self.tokenize([self._prompt + text for text in chain(*segments)]))
        return [self._split_tokens([*islice(token_ids, len(part))], budget) for part in segments]

    def get_pooling_start(self, input_length: int) -> int:
        """Return the index of the first token to pool in an input of `input_length` tokens."""
        return min(self._excluded_count, input_length - 1)

    def _split_tokens(self, segments: list[list[int]], budget: TokenBudget) -> Windows:
        # The end of the prompt, such as a space, can merge with the first token of the text.
        columns = zip(self._prompt_ids, *segments, strict=False)
        prefix = [column[0] for column in takewhile(lambda ids: len(set(ids)) == 1, columns)]
        budget = budget.limit_length(self._max_length - len(prefix))
        windows = budget.select_windows([tokens[len(prefix) :] for tokens in segments])
        return [[*prefix, *window] for window in windows]
