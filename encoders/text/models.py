"""Selection, download and location of text models."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from encoders.text.sentence_config import (
    SentenceConfig,
    read_json,
    read_modules,
    read_sentence_config,
)
from encoders.text.windows import Pooling
from kg.errors import InputError
from kg.io.files import get_cache_directory
from kg.utils.language import classify_language

ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Weights in safetensors only: the other formats are pickles.
_FILE_PATTERNS = ("*.json", "*.txt", "*.model", "model*.safetensors")
_MODULE_WEIGHT_PATTERN = "[0-9]*_*/model*.safetensors"
_MAX_REASON_LENGTH = 240
_IGNORED_PATTERNS = ("onnx/*", "openvino/*", "coreml/*")


@dataclass(frozen=True)
class TextModel:
    """A model whose files are on this machine."""

    name: str
    root: Path
    directory: Path  # of the transformer: `root`, or in early sentence-transformers a subdirectory
    sentence_config: SentenceConfig

    def compute_identity(self) -> str:
        """Return a digest of the paths, sizes and modification times of the model's files."""
        directories = {self.root, *(module.directory for module in read_modules(self.root))}
        paths = sorted(
            path
            for directory in directories
            for name in _FILE_PATTERNS
            for path in directory.glob(name)
        )
        file_stats = [
            (str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            for path, status in zip(paths, map(Path.stat, paths), strict=True)
        ]
        return hashlib.sha256(json.dumps(file_stats).encode()).hexdigest()

    def get_config(self, pooling: Pooling | None) -> SentenceConfig:
        """Return the model's own pipeline, or with `pooling` that of its bare transformer."""
        if pooling is None:
            return self.sentence_config
        modes = ("cls",) if pooling in ("first", "chained") else ("mean",)
        return SentenceConfig(modes, do_lower_case=self.sentence_config.do_lower_case)

    def get_trained_length(self) -> int:
        """Return the model's training sequence length, without its two special tokens."""
        return (self.sentence_config.max_seq_length or 256) - 2

    def read_config(self, name: str) -> dict[str, Any]:
        """Return the transformer's JSON file `name`, or an empty dict if there is no such file."""
        with translate_load_errors(self.name):
            return read_json(self.directory / name)


def select_default_text_model(texts: Sequence[str], as_in_paper: bool = False) -> str:
    """Return the name of the English model if it suits all of `texts`, else a multilingual one."""
    from encoders.text.languages import is_english, sample_passages

    is_all_english = is_english(texts)
    if not as_in_paper:
        return ENGLISH_MODEL if is_all_english else MULTILINGUAL_MODEL
    language, _ = classify_language(" ".join(sample_passages(texts)).lower())
    variant = "chinese" if language == "zh" else "multilingual-cased"
    return f"google-bert/bert-base-{'uncased' if is_all_english else variant}"


def find_model(name: str) -> TextModel:
    """Return the model in the directory `name`, or the hub's, downloaded unless it is cached."""
    root = Path(name) if Path(name).is_dir() else _fetch_snapshot(name)
    with translate_load_errors(name):
        directory, config = _get_transformer_directory(root), read_sentence_config(root)
    if not _has_weights(directory):
        raise InputError(
            f"{name}: has no config.json and model.safetensors. The encoder must be a model "
            "saved by save_pretrained(), which writes both."
        )
    return TextModel(name, root, directory, config)


def is_model_available(name: str) -> bool:
    """Return whether `find_model` finds `name` without a download."""
    return Path(name).is_dir() or any(
        _find_cached_snapshot(name, cache) for cache in _get_hub_caches()
    )


@contextmanager
def translate_load_errors(name: str) -> Iterator[None]:
    """Raise any failure to load the model `name` as an InputError that names it."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the libraries have no error type for a bad model
        reason = " ".join(str(error).split())[:_MAX_REASON_LENGTH]
        raise InputError(
            f"{name}: cannot be loaded ({reason}). The encoder must be a complete BERT-family "
            "model with safetensors weights."
        ) from error


def _get_hub_caches() -> tuple[Path, Path]:
    """Return the hub client's cache, and the one that is used if that is read-only."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE), get_cache_directory() / "hub"


def _fetch_snapshot(name: str) -> Path:
    hub_cache, fallback_cache = _get_hub_caches()
    for cache_directory in (hub_cache, fallback_cache):
        if root := _find_cached_snapshot(name, cache_directory):
            return root
    existing_directory = next(filter(os.path.exists, (hub_cache, *hub_cache.absolute().parents)))
    cache_directory = hub_cache if os.access(existing_directory, os.W_OK) else fallback_cache
    try:
        root = _download_snapshot(name, cache_directory, offline=False)
        # If the hub is unreachable, the client returns whatever is cached.
        if not _is_snapshot_complete(name, root, cache_directory):
            raise ConnectionError(f"{root} may lack files")
    except Exception as error:  # the hub's client raises the errors of its HTTP library too
        raise InputError(
            f"The text model {name!r} is not on this machine, or only in part, and could not be "
            f"downloaded ({type(error).__name__}). Check the name and the network, set the encoder "
            "option to the directory of a copy, or disable the text option.",
            options={"encoder": "DIRECTORY", "text": False},
        ) from error
    return root


def _find_cached_snapshot(name: str, cache_directory: Path) -> Path | None:
    with suppress(OSError, ValueError):
        root = _download_snapshot(name, cache_directory, offline=True)
        if _is_snapshot_complete(name, root, cache_directory):
            return root
    return None


def _download_snapshot(name: str, cache_directory: Path, offline: bool) -> Path:
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            name,
            allow_patterns=[*_FILE_PATTERNS, _MODULE_WEIGHT_PATTERN],
            ignore_patterns=list(_IGNORED_PATTERNS),
            cache_dir=cache_directory,
            local_files_only=offline,
        )
    )


def _is_snapshot_complete(name: str, root: Path, cache_directory: Path) -> bool:
    """Return whether the snapshot at `root` has every file that determines the embedding.

    transformers caches a model without its sentence-transformers files, so their absence from the
    cache does not show that the repository has none.
    """
    from huggingface_hub import get_cached_repo_tree, try_to_load_from_cache
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    with suppress(CachedRepoTreeNotFoundError):
        get_cached_repo_tree(name, cache_dir=cache_directory)
        return True  # snapshot_download has compared the snapshot with this listing
    file_names = ["modules.json", "tokenizer_config.json"]
    if (root / "modules.json").is_file():
        file_names += ["config_sentence_transformers.json", "sentence_bert_config.json"]
    # The result is None only if a file is neither cached nor known to be absent.
    if any(
        try_to_load_from_cache(name, file_name, cache_directory) is None for file_name in file_names
    ):
        return False
    try:
        return _has_weights(_get_transformer_directory(root))
    except FileNotFoundError:
        return False
    except ValueError:  # an unsupported module, which find_model reports
        return True


def _get_transformer_directory(root: Path) -> Path:
    modules = read_modules(root)
    return modules[0].directory if modules else root


def _has_weights(directory: Path) -> bool:
    return (directory / "config.json").is_file() and any(directory.glob("model*.safetensors"))
