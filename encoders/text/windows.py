"""Token windows: their selection from a long text, their special tokens, and their pooling."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal

# Overrides of a model's own pooling. "mean" and "first" ([CLS]) are averaged over windows.
# "chained" is the paper's: each window's [CLS] state is the first input of the next window, and
# the last state is the result. "penultimate" is bert-as-service's: the second-to-last layer's mean.
type Pooling = Literal["mean", "first", "chained", "penultimate"]
type Windows = list[Sequence[int]]  # the token ids of each window of one text

DEFINITION_TOKENS = 128
_MAX_CHARACTERS_PER_TOKEN = 8  # prose averages about five


@dataclass(frozen=True)
class TokenBudget:
    """A limit of `window_count` windows of `length` tokens for each text."""

    window_count: int
    length: int
    spread: bool = True  # space the windows evenly over the text, else take its prefix
    max_unsplit_length: int = 0  # a text within the budget may have windows of this length

    def limit_length(self, max_length: int) -> TokenBudget:
        """Return the budget for a model whose windows hold at most `max_length` tokens."""
        length = min(self.length, max_length)
        count = self.window_count * self.length // length if self.spread else self.window_count
        return TokenBudget(count, length, self.spread, min(self.max_unsplit_length, max_length))

    def select_segments(self, text: str) -> list[str]:
        """Return the substrings to tokenize: `text`, or for a long one a segment per window."""
        size = _MAX_CHARACTERS_PER_TOKEN * self.length
        if len(text) > self.window_count * size:
            text = " ".join(text.split())
        if len(text) <= self.window_count * size or self.window_count == 1 or not self.spread:
            return [text[: self.window_count * size]]
        starts = [
            (len(text) - size) * i // (self.window_count - 1) for i in range(self.window_count)
        ]
        # Each segment is extended back to a word boundary, if the script has spaces.
        return [text[text.rfind(" ", i - 20, i) + 1 or i : i + size] for i in starts]

    def select_windows(self, segments: Sequence[Sequence[int]]) -> Windows:
        """Return a text's windows from the token ids of its segments."""
        *leading, last = segments
        if not leading:
            return self.split_tokens(last)
        return [*(tokens[: self.length] for tokens in leading), last[-self.length :]]

    def split_tokens(self, tokens: Sequence[int]) -> Windows:
        """Split `tokens` evenly if they fit the budget, else return evenly spaced windows."""
        total = len(tokens)
        starts: Sequence[int]
        if not self.spread:
            starts = range(0, min(total, self.window_count * self.length) or 1, self.length)
        elif total <= self.window_count * self.length:
            count = max(1, -(-total // max(self.length, self.max_unsplit_length)))
            return [tokens[total * i // count : total * (i + 1) // count] for i in range(count)]
        else:
            gap_count = max(1, self.window_count - 1)
            starts = [(total - self.length) * i // gap_count for i in range(self.window_count)]
        return [tokens[start : start + self.length] for start in starts]


@dataclass(frozen=True)
class SpecialTokens:
    """The token ids that a model expects around a window, and the window's maximum length."""

    prefix: list[int]
    suffix: list[int]
    max_window_length: int

    @classmethod
    def from_encoding(
        cls, token_ids: list[int], special_mask: list[int], position_count: int
    ) -> SpecialTokens:
        """Infer them from any encoded text. `special_mask` is 1 for each special token."""
        prefix = token_ids[: special_mask.index(0)]
        suffix = token_ids[len(token_ids) - special_mask[::-1].index(0) :]
        return cls(prefix, suffix, position_count - len(prefix) - len(suffix))

    def wrap_window(self, window: Sequence[int]) -> list[int]:
        """Return `window` with the special tokens around it."""
        return [*self.prefix, *window, *self.suffix]


def pool_states(xp: ModuleType, states: Any, mask: Any, modes: Sequence[str]) -> Any:
    """Return one row per window: the concatenation of its pooled `states` for each of `modes`.

    `xp` is numpy or torch. `states` has the shape (windows, tokens, dim), and `mask` the shape
    (windows, tokens, 1), with 1.0 for each token to pool and 0.0 for the others.
    """
    token_count = mask.sum(1)

    def pool_mode(mode: str) -> Any:
        match mode:
            case "mean":
                return (states * mask).sum(1) / token_count
            case "mean_sqrt_len_tokens":
                return (states * mask).sum(1) / token_count**0.5
            case "max":
                return xp.amax(xp.where(mask > 0, states, -xp.inf), 1)
            case "weightedmean":
                weights = mask * xp.ones_like(mask).cumsum(1)
                return (states * weights).sum(1) / weights.sum(1)
            case _:
                rank = 1 if mode == "cls" else token_count[:, None]
                return (states * (mask * (mask.cumsum(1) == rank))).sum(1)

    return xp.concatenate([pool_mode(mode) for mode in modes], 1)
