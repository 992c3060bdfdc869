"""Our int8 network against stock ONNX Runtime quantization: one-thread CPU time and accuracy.

python -m benchmarks.speed.quantization DATA

Every system gets the same token ids, without padding: up to 128 from the middle of a section.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from huggingface_hub import hf_hub_download

from benchmarks.harness import create_argument_parser, format_markdown_table, write_report
from encoders.text.cpu.encoder import CpuEncoder
from encoders.text.models import ENGLISH_MODEL, find_model
from encoders.text.windows import DEFINITION_TOKENS, TokenBudget

ONNX_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REFERENCE, OURS = "kg, float32", "kg, int8"
# Label -> whether to fuse SkipLayerNormalization, and the options of `quantize_dynamic`.
STOCK_SETTINGS = {
    "stock, per tensor": (False, {}),
    "stock, per channel": (False, {"per_channel": True}),
    "stock, per channel, 7 bits": (False, {"per_channel": True, "reduce_range": True}),
    "stock, per channel, fused LayerNorm": (True, {"per_channel": True}),
}


class StockNetwork:
    """An ONNX file behind the interface of `OnnxBert`."""

    def __init__(self, path: Path, fuse_layer_norm: bool) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        disabled = [] if fuse_layer_norm else ["SkipLayerNormFusion"]
        self._session = onnxruntime.InferenceSession(path, options, disabled_optimizers=disabled)

    def compute_states(self, windows: list[list[int]]) -> np.ndarray:
        token_ids = np.array(windows)
        inputs = {"input_ids": token_ids, "attention_mask": np.ones_like(token_ids)}
        return self._session.run(None, inputs | {"token_type_ids": 0 * token_ids})[0]


def create_stock_networks(directory: Path) -> Iterator[tuple[str, StockNetwork]]:
    """Yield the published export after the transformer optimizer and `quantize_dynamic`."""
    from onnx import TensorProto
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    source = hf_hub_download(ONNX_REPOSITORY, "onnx/model.onnx")
    quantized = directory / "quantized.onnx"
    for label, (fuse_layer_norm, options) in STOCK_SETTINGS.items():
        optimized = directory / f"optimized-{fuse_layer_norm}.onnx"
        if not optimized.exists():
            fusions = FusionOptions("bert")
            fusions.enable_skip_layer_norm = fuse_layer_norm
            model = optimize_model(source, "bert", optimization_options=fusions, opt_level=0)
            model.save_model_to_file(str(optimized))
        quantize_dynamic(
            optimized,
            quantized,
            ["MatMul", "Attention"],  # embeddings stay in float32, as ours do
            extra_options={"DefaultTensorType": TensorProto.FLOAT},
            **options,
        )
        yield label, StockNetwork(quantized, fuse_layer_norm)


def measure_cpu_time[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    return function(), time.process_time() - start


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--passages", type=int, default=200)
    arguments = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")
    lectures = pl.read_ndjson(arguments.data / "openstax" / "lectures.jsonl.gz")["text"]
    sections = lectures.filter(lectures.str.len_chars() > 2000).sample(arguments.passages, seed=0)
    texts = [section[len(section) // 2 :] for section in sections]
    model, budget = find_model(ENGLISH_MODEL), TokenBudget(1, DEFINITION_TOKENS)
    encoder = CpuEncoder(model, quantise=False)
    networks = {REFERENCE: encoder.network, OURS: CpuEncoder(model).network}
    with tempfile.TemporaryDirectory() as directory:
        networks.update(create_stock_networks(Path(directory)))

    # Systems alternate on each text, so that a change in the machine's load affects them alike.
    results = {name: [] for name in networks}
    for text, name in product(texts, networks):
        encoder.network = networks[name]
        results[name].append(measure_cpu_time(partial(encoder.encode, [text], budget)))
    vectors = {name: np.concatenate([run[0] for run in runs]) for name, runs in results.items()}
    records, rows = [], []
    for name, runs in results.items():
        seconds, cosines = sum(run[1] for run in runs), np.vecdot(vectors[name], vectors[REFERENCE])
        records.append({"system": name, "seconds": seconds, "cosines": cosines.tolist()})
        rows.append([name, f"{seconds:.2f}", f"{cosines.mean():.4f}", f"{cosines.min():.4f}"])
    table = format_markdown_table(["system", "CPU s", "mean cosine to float32", "minimum"], rows)
    title = f"{len(texts)} OpenStax passages, {ENGLISH_MODEL}, one thread"
    write_report(arguments.output / "quantization", f"{title}\n\n{table}", records)


if __name__ == "__main__":
    main()
