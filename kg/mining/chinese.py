"""Chinese word segmentation by backward maximum matching on jieba's dictionary.

jieba itself is never imported: it is too slow for a large catalogue, and it writes a cache.
"""

import gzip
import re
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import polars as pl
from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

WORD_BREAK = "\x1f"
_HAN_RANGE = (0x3400, 0x9FFF)
_MAX_WORD_LENGTH = 4  # longer entries are phrases, which `find_mentions` generates itself
# Conjunctions, adverbs, particles, pronouns, numerals, measures, and words of place and time.
_FUNCTION_TAG = re.compile(r"[cdefopqrtuy].?|mq?")


class ChineseDictionary:
    """Simplified Chinese words with their part-of-speech tags."""

    def __init__(self, extra_words: Iterable[str]) -> None:
        import msgpack

        entries = pl.read_csv(
            _locate_package_file("jieba", "dict.txt"),
            separator=" ",
            has_header=False,
            new_columns=["word", "count", "tag"],
        ).filter(pl.col("word").str.contains(rf"^\p{{Han}}{{1,{_MAX_WORD_LENGTH}}}$"))
        self._tags = dict(zip(entries["word"].to_list(), entries["tag"].to_list(), strict=True))
        mapping_path = _locate_package_file("wordfreq", "data/_chinese_mapping.msgpack.gz")
        self._simplification_table = msgpack.unpackb(
            gzip.decompress(mapping_path.read_bytes()), strict_map_key=False
        )
        # Backward matching makes fewer segmentation errors than forward matching.
        self._reverse_matcher = AhoCorasick(
            [word[::-1] for word in (*self._tags, *extra_words) if len(word) > 1],
            matchkind=MatchKind.LeftmostLongest,
            implementation=Implementation.ContiguousNFA,
        )

    def simplify_text(self, text: str) -> str:
        return text.translate(self._simplification_table)

    def is_function_word(self, word: str) -> bool:
        return bool(_FUNCTION_TAG.fullmatch(self._tags.get(word, "")))

    def is_noun(self, word: str) -> bool:
        return "n" in self._tags.get(word, "n") or self._tags[word] in ("l", "j")

    def segment_text(self, text: str) -> str:
        """Insert a `WORD_BREAK` before each Chinese word of `text`."""
        matches = self._reverse_matcher.find_matches_as_indexes(self.simplify_text(text)[::-1])
        spans = len(text) - np.array(matches, np.int64).reshape(-1, 3)[:, 1:]
        depth = np.zeros(len(text) + 1, np.int8)
        depth[spans[:, 1] + 1] += 1
        depth[spans[:, 0]] -= 1
        code_points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
        is_word_start = (
            (code_points >= _HAN_RANGE[0])
            & (code_points <= _HAN_RANGE[1])
            & (depth.cumsum()[:-1] == 0)
        )
        segmented = np.insert(code_points, np.flatnonzero(is_word_start), ord(WORD_BREAK))
        return segmented.tobytes().decode("utf-32-le")


def _locate_package_file(package: str, name: str) -> Path:
    return Path(str(distribution(package).locate_file(f"{package}/{name}")))
