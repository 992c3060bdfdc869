"""The int8 CPU encoder, compared with transformers in float32."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from encoders.text.cpu import quantization
from encoders.text.cpu.encoder import CpuEncoder
from encoders.text.cpu.network import OnnxBert
from encoders.text.cpu.weights import QuantizedDenseWeights, is_plain_bert, load_bert
from encoders.text.encoder import TextEncoder
from encoders.text.models import find_model
from encoders.text.transformer import TorchEncoder
from encoders.text.windows import TokenBudget
from kg.errors import InputError

TEXTS = ["a vector is an arrow", "The SLOPE of a line is its rise over each step", "limit", ""]
BUDGET = TokenBudget(1, 64)


def write_model(
    directory, tokenizer_directory, class_name="BertModel", modify_weights=None, **settings
):
    """Save a model with weights large enough that each layer changes its input substantially."""
    shutil.copytree(tokenizer_directory, directory)
    vocabulary_size = json.loads((directory / "config.json").read_text())["vocab_size"]
    architecture = getattr(transformers, class_name)
    shape = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    torch.manual_seed(0)
    model = architecture(
        architecture.config_class(
            vocab_size=vocabulary_size,
            intermediate_size=96,
            initializer_range=0.1,
            **shape,
            **settings,
        )
    )
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter) * (parameter.ndim == 1)
        if modify_weights:
            modify_weights(model)
    model.save_pretrained(directory)
    return find_model(str(directory))


def encode_with_transformers(model, pooling="mean", texts=TEXTS):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.directory)
    network = transformers.AutoModel.from_pretrained(model.directory)
    with torch.no_grad():
        states = [network(torch.tensor([tokenizer.encode(text)]))[0][0] for text in texts]
    pooled = torch.stack([rows.mean(0) if pooling == "mean" else rows[0] for rows in states])
    return torch.nn.functional.normalize(pooled).numpy()


@pytest.mark.parametrize(
    ("class_name", "pooling"),
    [("BertModel", "mean"), ("BertForMaskedLM", "first"), ("RobertaModel", "mean")],
)
def test_cpu_encoder_matches_transformers_in_both_precisions(
    tmp_path, tiny_encoder, class_name, pooling
):
    model = write_model(tmp_path / "model", tiny_encoder, class_name, pad_token_id=0)
    assert is_plain_bert(model)
    expected = encode_with_transformers(model, pooling)
    float_encoder, quantized = (
        CpuEncoder(model, pooling, quantise=False),
        CpuEncoder(model, pooling),
    )
    np.testing.assert_allclose(float_encoder.encode(TEXTS, BUDGET), expected, atol=1e-5)
    assert quantized.is_quantized and not float_encoder.is_quantized
    assert np.vecdot(quantized.encode(TEXTS, BUDGET), expected).min() > 0.998


def test_cpu_encoder_stays_accurate_with_outlier_neurons(tmp_path, tiny_encoder):
    def modify_weights(model):
        for layer in model.encoder.layer:
            layer.intermediate.dense.bias[[5, 70]] = 3000
            layer.output.dense.weight[:, [5, 70]] /= 3000

    model = write_model(tmp_path / "model", tiny_encoder, modify_weights=modify_weights)
    quantized = CpuEncoder(model, "mean")
    assert quantized.is_quantized
    assert np.vecdot(quantized.encode(TEXTS, BUDGET), encode_with_transformers(model)).min() > 0.998


def test_cpu_encoder_falls_back_to_float32_if_int8_is_inaccurate(
    tmp_path, tiny_encoder, monkeypatch
):
    model = write_model(tmp_path / "model", tiny_encoder)
    monkeypatch.setattr(quantization, "MAX_WEIGHT_MAGNITUDE", 1)
    encoder = CpuEncoder(model, "mean")
    assert not encoder.is_quantized
    np.testing.assert_allclose(
        encoder.encode(TEXTS, BUDGET), encode_with_transformers(model), atol=1e-5
    )


def test_quantize_bert_avoids_int16_overflow(tmp_path, tiny_encoder):
    bert = load_bert(write_model(tmp_path / "model", tiny_encoder))
    quantized = quantization.quantize_bert(
        bert, OnnxBert(bert, output_activations=True), [[2, 9, 40, 3]]
    )
    weights = [
        part.weight
        for layer in quantized.layers
        for part in (*layer[:2], *(part for pair in layer.feed_forward for part in pair))
        if isinstance(part, QuantizedDenseWeights)
    ]
    assert len(weights) == 8
    assert all(2 * 255 * int(np.abs(weight).max()) < 2**15 for weight in weights)


def test_cpu_encoder_is_independent_of_batch_and_thread_count(tiny_encoder, monkeypatch):
    model = find_model(tiny_encoder)
    batch_vectors = CpuEncoder(model, "mean").encode(TEXTS * 20, BUDGET)
    monkeypatch.setattr("encoders.text.cpu.encoder.get_thread_count", lambda: 1)
    single_threaded = CpuEncoder(model, "mean")
    for text, vector in zip(TEXTS * 20, batch_vectors, strict=True):
        np.testing.assert_array_equal(single_threaded.encode([text], BUDGET)[0], vector)


def test_torch_encoder_matches_cpu_encoder_on_long_texts(tiny_encoder):
    model, budget = find_model(tiny_encoder), TokenBudget(3, 200, max_unsplit_length=254)
    texts = [" ".join(TEXTS) * count for count in (1, 6, 20, 400)]
    np.testing.assert_allclose(
        CpuEncoder(model, "mean").encode(texts, budget),
        TorchEncoder(model, "cpu", "mean").encode(texts, budget),
        atol=3e-3,
    )


@pytest.mark.parametrize("settings", [{"hidden_act": "relu"}, {"class_name": "MPNetModel"}])
def test_text_encoder_runs_other_architectures_in_torch(tmp_path, tiny_encoder, settings):
    model = write_model(tmp_path / "model", tiny_encoder, **settings)
    encoder = TextEncoder(model.name, "cpu")
    assert np.vecdot(encoder.encode(TEXTS, BUDGET), encode_with_transformers(model)).min() > 0.999
    assert isinstance(encoder.backend, TorchEncoder)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json"])
def test_text_encoder_names_a_truncated_model(tmp_path, tiny_encoder, name):
    directory = shutil.copytree(tiny_encoder, tmp_path / "model")
    os.truncate(directory / name, 200)
    with pytest.raises(InputError, match="model: cannot be loaded"):
        TextEncoder(str(directory), "cpu").encode(TEXTS, BUDGET)


def test_text_encoder_imports_no_torch_and_starts_no_telemetry(tmp_path, tiny_encoder):
    """With telemetry on, ONNX Runtime writes a device id and a queue to the home directory."""
    home = tmp_path / "home"
    home.mkdir()
    script = (
        "import sys; from encoders.text.encoder import *\n"
        "TextEncoder(sys.argv[1], 'cpu').encode(['limit'], TokenBudget(1, 8))\n"
        "print(*sorted({'onnxruntime', 'torch', 'transformers'} & set(sys.modules)))"
    )
    environment = {"HOME": str(home), "KG_CACHE_DIR": str(tmp_path)}
    stdout = subprocess.check_output([sys.executable, "-c", script, tiny_encoder], env=environment)
    assert stdout.split() == [b"onnxruntime"]
    assert not list(home.iterdir())
