"""Both text runtimes, compared with sentence-transformers on tiny models."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import constants
from safetensors.numpy import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tokenizers import ByteLevelBPETokenizer

from encoders.text.cpu.encoder import CpuEncoder
from encoders.text.encoder import TextEncoder
from encoders.text.models import find_model
from encoders.text.transformer import TorchEncoder
from encoders.text.windows import TokenBudget
from kg.errors import InputError

TEXTS = ["a vector is an arrow", " The SLOPE of a line is its rise over each step ", "Limit"]
BUDGET = TokenBudget(1, 64, spread=False)
MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
PROMPT = {"prompts": {"query": "find a line: "}, "default_prompt_name": "query"}


@pytest.fixture(autouse=True)
def use_float32(monkeypatch):
    monkeypatch.setattr("encoders.text.transformer.has_bfloat16", lambda _: False)


@pytest.fixture
def save_model(tiny_encoder, tmp_path):
    def save(mode="mean", head=(), include_prompt=True, source=tiny_encoder, **options):
        layers = [modules.Transformer(str(source)), modules.Pooling(32, mode, include_prompt)]
        model = SentenceTransformer(modules=[*layers, *head], device="cpu", **options)
        model.save(str(tmp_path / "model"), create_model_card=False)
        return tmp_path / "model"

    return save


def update_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def assert_matches_reference(directory):
    reference = SentenceTransformer(str(directory), device="cpu")
    expected = reference.encode(TEXTS, normalize_embeddings=True)
    model = find_model(str(directory))
    for backend in (CpuEncoder(model, quantise=False), TorchEncoder(model, "cpu")):
        np.testing.assert_allclose(backend.encode(TEXTS, BUDGET), expected, atol=1e-5)
    vectors = TextEncoder(str(directory), "cpu").encode(TEXTS, BUDGET)
    assert np.vecdot(vectors, expected).min() > 0.995


@pytest.mark.parametrize("mode", ["cls", "lasttoken", MODES[::-1]])
def test_encode_applies_pooling_modes(save_model, mode):
    assert_matches_reference(save_model(mode))


@pytest.mark.parametrize("include_prompt", [True, False])
def test_encode_applies_default_prompt(save_model, include_prompt):
    assert_matches_reference(save_model(MODES, include_prompt=include_prompt, **PROMPT))


def test_encode_applies_head_and_truncate_dim(save_model):
    torch.manual_seed(0)
    norm = modules.LayerNorm(24)
    torch.nn.init.normal_(norm.norm.bias)
    head = [
        modules.Dense(32, 24),
        norm,
        modules.Normalize(),
        modules.Dropout(),
        modules.Dense(24, 16, False, torch.nn.GELU(), use_residual=True),
        modules.Dense(16, 16, activation_function=None, use_residual=True),
        modules.Normalize(),
    ]
    assert_matches_reference(save_model(head=head, truncate_dim=12))


def test_encode_reads_old_format(save_model):
    root = save_model(**PROMPT)
    (root / "0_Transformer").mkdir()
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        (root / name).rename(root / "0_Transformer" / name)
    (root / "sentence_bert_config.json").unlink()
    files = {
        "0_Transformer/sentence_roberta_config.json": {"max_seq_length": 16, "do_lower_case": True},
        "1_Pooling/config.json": {
            "word_embedding_dimension": 32,
            "pooling_mode_mean_tokens": True,
            "pooling_mode_max_tokens": True,
            "pooling_mode_cls_token": False,
        },
        "modules.json": [
            {"name": name, "path": f"{i}_{name}", "type": f"sentence_transformers.models.{name}"}
            for i, name in enumerate(["Transformer", "Pooling"])
        ],
    }
    for name, content in files.items():
        (root / name).write_text(json.dumps(content))
    update_json(root / "0_Transformer/tokenizer_config.json", do_lower_case=False)
    assert_matches_reference(root)


def test_encode_merges_prompt_with_text_under_byte_level_bpe(save_model, tmp_path):
    source, bpe = tmp_path / "roberta", ByteLevelBPETokenizer()
    special_tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    bpe.train_from_iterator(TEXTS, min_frequency=1, special_tokens=special_tokens)
    merges = list(map(tuple, json.loads(bpe.to_str())["model"]["merges"]))
    tokenizer = transformers.RobertaTokenizer(bpe.get_vocab(), merges, model_max_length=16)
    tokenizer.save_pretrained(source)
    shape = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.RobertaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **shape)
    transformers.RobertaModel(config).save_pretrained(source)
    assert_matches_reference(save_model(MODES, include_prompt=False, source=source, **PROMPT))


def test_encode_applies_head_to_mean_of_windows(save_model):
    model = find_model(str(save_model(head=[modules.Dense(32, 8)], **PROMPT)))
    for backend in (CpuEncoder(model, quantise=False), TorchEncoder(model, "cpu")):
        repeated = backend.encode(["limit slope " * 3], TokenBudget(3, 2))
        np.testing.assert_allclose(repeated, backend.encode(["limit slope"], BUDGET), atol=1e-5)


@pytest.mark.parametrize("create_backend", [CpuEncoder, lambda model: TorchEncoder(model, "cpu")])
def test_backend_refuses_missing_weights_except_pooler(tiny_encoder, tmp_path, create_backend):
    path = shutil.copytree(tiny_encoder, tmp_path / "model") / "model.safetensors"
    weights = {name: array for name, array in load_file(path).items() if "pooler" not in name}
    save_file(weights, path)
    assert create_backend(find_model(str(path.parent))).encode(TEXTS, BUDGET).shape == (3, 32)
    del weights["encoder.layer.0.attention.self.key.weight"]
    save_file(weights, path)
    with pytest.raises(InputError, match=r"lacks the weight.*self\.key\.weight"):
        create_backend(find_model(str(path.parent)))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("modules.json", None, "modules.json is missing"),
        ("1_Pooling/config.json", None, "1_Pooling/config.json is missing"),
        ("2_Dense/model.safetensors", None, "2_Dense/model.safetensors is missing"),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "median"),
        ("2_Dense/config.json", {"activation_function": "custom.Tanh"}, "custom.Tanh"),
        ("2_Dense/config.json", {"module_input_name": "token_embeddings"}, "module_input_name"),
        ("2_Dense/config.json", {"in_features": 5}, "size mismatch"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "fill-mask"),
        ("config_sentence_transformers.json", {"default_prompt_name": "absent"}, "absent"),
    ],
)
def test_encode_refuses_partial_or_unsupported_model(save_model, name, values, message):
    root = save_model(head=[modules.Dense(32, 8)])
    if values is None:
        (root / name).unlink()
    else:
        update_json(root / name, **values)
    with pytest.raises(InputError, match=message):
        TextEncoder(str(root), "cpu").encode(TEXTS, BUDGET)


def test_find_model_refuses_unsupported_module(save_model):
    with pytest.raises(InputError, match="CNN, is not supported"):
        find_model(str(save_model(head=[modules.CNN(32, 4)])))


@pytest.mark.parametrize("name", ["modules.json", "1_Pooling/config.json", "tokenizer_config.json"])
def test_find_model_refuses_partly_cached_model_offline(save_model, tmp_path, monkeypatch, name):
    repository, commit = tmp_path / "hub/models--owner--model", "0" * 40
    snapshot = shutil.copytree(save_model("cls"), repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert find_model("owner/model").sentence_config.pooling_modes == ("cls",)
    (snapshot / name).unlink()
    with pytest.raises(InputError, match="only in part"):
        find_model("owner/model")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("1_Pooling/config.json", {"include_prompt": False}),
        ("2_Dense/config.json", {"activation_function": "torch.nn.Sigmoid"}),
        ("tokenizer_config.json", {"do_lower_case": False}),
        ("config_sentence_transformers.json", {"prompts": {"query": "limit "}}),
    ],
)
def test_cache_key_and_checksum_cover_module_files(save_model, name, values):
    root = save_model(head=[modules.Dense(32, 8)], **PROMPT)
    original = TextEncoder(str(root), "cpu")
    vectors, checksum = original.encode(TEXTS, BUDGET), original.checksum
    update_json(root / name, **values)
    changed = TextEncoder(str(root), "cpu")
    assert not np.allclose(changed.encode(TEXTS, BUDGET), vectors, atol=1e-3)
    assert changed.checksum != checksum


def test_checksum_ignores_save_format_precision_and_runtime(save_model, tiny_encoder):
    root = save_model(head=[modules.Normalize()])
    transformers.AutoModel.from_pretrained(root).half().save_pretrained(root)
    in_torch = TextEncoder(str(root), "cpu", as_in_paper=True)
    assert in_torch.checksum == TextEncoder(tiny_encoder, "cpu").checksum
