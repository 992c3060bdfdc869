"""The module pipeline of a sentence-transformers model, in its old and current save formats."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

# In the order of concatenation.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_TRANSFORMER_CONFIGS = [
    f"sentence_{family}_config.json"
    for family in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
]
_HEAD_MODULES = "Dense", "LayerNorm", "Normalize", "Dropout"
# Transformer options that change the embedding and are not implemented, with their defaults.
_UNSUPPORTED_OPTIONS = {
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    **dict.fromkeys(["processing_kwargs", "query_expansion", "tokenizer_name_or_path"]),
    **dict.fromkeys(["model_args", "tokenizer_args", "config_args"]),
    **dict.fromkeys(["model_kwargs", "processor_kwargs", "config_kwargs"]),
}
_UNLIMITED_LENGTH = 10**6  # transformers saves 1e30 for a tokenizer without a limit


class Module(NamedTuple):
    """An entry of modules.json."""

    class_name: str
    directory: Path


@dataclass(frozen=True)
class SentenceConfig:
    """What precedes and follows the transformer in ``SentenceTransformer.encode``."""

    pooling_modes: tuple[str, ...] = ("mean",)
    prompt: str = ""
    include_prompt: bool = True
    do_lower_case: bool = False
    max_seq_length: int | None = None
    head_modules: tuple[Module, ...] = ()
    truncate_dim: int | None = None


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object at `path`, or an empty one if there is no such file."""
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def read_modules(root: Path) -> list[Module]:
    """Return the modules of the model at `root`, none for a plain transformers model.

    Raises ValueError for a pipeline that is not implemented, FileNotFoundError for a partial one.
    """
    if not (root / "modules.json").is_file():
        if any((root / name).exists() for name in ("1_Pooling", *_TRANSFORMER_CONFIGS)):
            raise FileNotFoundError("modules.json is missing")
        return []
    modules: list[Module] = []
    for entry in json.loads((root / "modules.json").read_bytes()):
        class_name, path = entry["type"].rpartition(".")[2], Path(entry["path"])
        supported = _HEAD_MODULES if len(modules) > 1 else ["Pooling" if modules else "Transformer"]
        if not entry["type"].startswith("sentence_transformers.") or class_name not in supported:
            raise ValueError(f"module {len(modules)}, {entry['type']}, is not supported")
        if path.is_absolute() or ".." in path.parts:
            raise ValueError(f"the module path {entry['path']!r} is outside the model")
        if class_name in ("Pooling", "Dense", "LayerNorm"):
            _require_file(root, path / "config.json")
        if class_name in ("Dense", "LayerNorm"):
            _require_file(root, path / "model.safetensors")
        modules.append(Module(class_name, root / path))
    if len(modules) < 2:
        raise ValueError("modules.json has no Pooling module")
    return modules


def read_sentence_config(root: Path) -> SentenceConfig:
    """Return the pipeline of the model at `root`. Raises as `read_modules` does."""
    modules = read_modules(root)
    directory = modules[0].directory if modules else root
    if (directory / "adapter_config.json").is_file():
        raise ValueError("PEFT adapters are not supported; merge the adapter into the weights")
    tokenizer_config = read_json(directory / "tokenizer_config.json")
    max_length = tokenizer_config.get("model_max_length") or _UNLIMITED_LENGTH
    max_length = int(max_length) if max_length < _UNLIMITED_LENGTH else None
    if not modules:
        if tokenizer_config.get("chat_template") or (root / "chat_template.jinja").is_file():
            raise ValueError("chat templates are not supported")
        config = read_json(root / "config.json")
        architecture = (config.get("architectures") or [""])[0]
        is_causal = architecture.endswith("ForCausalLM") and config.get("is_causal", True)
        return SentenceConfig(("lasttoken" if is_causal else "mean",), max_seq_length=max_length)

    options = _read_transformer_options(directory)
    model_config = read_json(root / "config_sentence_transformers.json")
    if model_config.get("model_type", "SentenceTransformer") != "SentenceTransformer":
        raise ValueError(f"model_type {model_config['model_type']!r} is not supported")
    prompts = {"query": "", "document": ""} | model_config.get("prompts", {})
    prompt_name, truncate_dim = map(model_config.get, ("default_prompt_name", "truncate_dim"))
    if prompt_name is not None and prompt_name not in prompts:
        raise ValueError(f"default_prompt_name {prompt_name!r} is not among the prompts")
    if truncate_dim is not None and (not isinstance(truncate_dim, int) or truncate_dim < 1):
        raise ValueError(f"truncate_dim must be an integer >= 1, got {truncate_dim!r}")
    pooling_config = read_json(modules[1].directory / "config.json")
    return SentenceConfig(
        _parse_pooling_modes(pooling_config),
        prompts.get(prompt_name) or "",
        pooling_config.get("include_prompt", True),
        bool(options.get("do_lower_case")),
        int(options.get("max_seq_length") or 0) or max_length,
        _select_head_modules(modules[2:]),
        truncate_dim,
    )


def _require_file(root: Path, path: Path) -> None:
    if not (root / path).is_file():
        raise FileNotFoundError(f"{path.as_posix()} is missing")


def _read_transformer_options(directory: Path) -> dict[str, Any]:
    configs = (read_json(directory / name) for name in _TRANSFORMER_CONFIGS)
    options = next(filter(None, configs), {})
    for name, default in _UNSUPPORTED_OPTIONS.items():
        if options.get(name) and options[name] != default:
            raise ValueError(f"{name}={options[name]!r} is not supported")
    return options


def _parse_pooling_modes(config: dict[str, Any]) -> tuple[str, ...]:
    enabled_modes = [mode for flag, mode in _POOLING_FLAGS.items() if config.get(flag)]
    value = config.get("pooling_mode") or enabled_modes or "mean"
    modes = (value,) if isinstance(value, str) else tuple(value)
    if not set(modes) <= set(_POOLING_FLAGS.values()):
        raise ValueError(f"pooling_mode {value!r} is not supported")
    return modes


def _select_head_modules(modules: list[Module]) -> tuple[Module, ...]:
    """Drop what has no effect on a unit vector at inference: Dropout, and a final Normalize."""
    for module in modules:
        config = read_json(module.directory / "config.json")
        for name in ("module_input_name", "module_output_name"):
            if config.get(name) not in (None, "sentence_embedding"):
                raise ValueError(f"{module.class_name} with {name}={config[name]!r} is unsupported")
    head_modules = [module for module in modules if module.class_name != "Dropout"]
    while head_modules and head_modules[-1].class_name == "Normalize":
        head_modules.pop()
    return tuple(head_modules)
