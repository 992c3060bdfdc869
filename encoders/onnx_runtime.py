"""Import ONNX Runtime with its telemetry off."""

import os
from typing import Any


def import_onnx_runtime() -> Any:
    """Return the module. It sends telemetry unless a variable is set before it is imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
