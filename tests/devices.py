"""Comparisons that are exact on the CPU, and within a tolerance under ``pytest --gpu``."""

import numpy as np

from encoders.hardware import get_requested_device

# CUDA's atomic additions run in a varying order, and bfloat16 and Adagrad amplify the rounding.
_MAX_RELATIVE_ERROR = 0.02


def is_gpu_run():
    return get_requested_device("auto") not in ("auto", "cpu")


def assert_reproduced(actual, expected, cpu_atol=0):
    """Assert that two runs of one job gave the same array, or that both gave None."""
    if actual is None or expected is None:
        assert actual is expected
    elif is_gpu_run():
        assert actual.shape == expected.shape
        assert np.linalg.norm(actual - expected) <= _MAX_RELATIVE_ERROR * np.linalg.norm(expected)
    else:
        np.testing.assert_allclose(actual, expected, rtol=0, atol=cpu_atol, strict=True)


def assert_settings_reproduced(actual, expected):
    """Assert that two runs of one job recorded the same settings, except for their duration."""
    assert_reproduced(*(np.array(item.get("valid_mrr") or 0.0) for item in (actual, expected)))
    ignored = {"training_seconds": 0, "valid_mrr": 0}
    assert actual | ignored == expected | ignored
