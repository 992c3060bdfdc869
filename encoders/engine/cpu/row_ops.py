"""Compiled arithmetic on single rows."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from encoders.engine.config import ACCUMULATOR
from encoders.engine.cpu.jit import jit_helper
from kg.utils.arrays import Floats, Ints

# numba promotes float32 with a Python float to float64, which halves the speed of a loop.
f32 = np.float32
ZERO, ONE, EPSILON = f32(0), f32(1), f32(1e-12)


@jit_helper
def dot(left: Floats, right: Floats, size: int) -> Any:
    total = ZERO
    for k in range(size):
        total += left[k] * right[k]
    return total


@jit_helper
def assign(target: Floats, source: Floats, factor: Any, size: int) -> None:
    for k in range(size):
        target[k] = factor * source[k]


@jit_helper
def add(target: Floats, source: Floats, factor: Any, size: int) -> None:
    for k in range(size):
        target[k] += factor * source[k]


@jit_helper
def fill(target: Floats | Ints, value: Any, size: int) -> None:
    for k in range(size):
        target[k] = value


@jit_helper
def apply_adagrad(
    values: Floats, state: Floats, row: int, gradient: Floats, learning_rate: float
) -> None:
    """Apply row-wise Adagrad, which has one accumulator per row, to ``values[row]``."""
    size = values.shape[1]
    state[row, ACCUMULATOR] += dot(gradient, gradient, size) / f32(size)
    add(
        values[row],
        gradient,
        -f32(learning_rate) / np.sqrt(state[row, ACCUMULATOR] + EPSILON),
        size,
    )


@jit_helper
def lower_bound(sorted_values: Ints, start: int, stop: int, value: int) -> int:
    """Return the first index in ``[start, stop)`` whose value is >= `value`, or `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        is_below = sorted_values[np.uint64(middle)] < value
        start, stop = (middle + 1 if is_below else start), (stop if is_below else middle)
    return start


@intrinsic
def compute_max(_: Any, left: Any, right: Any) -> Any:
    """Return the larger float32. ``x[i] = max(x[i], y)`` would compile to a slow masked store."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = ir.FunctionType(ir.FloatType(), [ir.FloatType()] * 2)
        maximum = builder.module.declare_intrinsic("llvm.maxnum", [ir.FloatType()], function_type)
        return builder.call(maximum, values)

    return types.float32(types.float32, types.float32), generate_code


@intrinsic
def _compute_exp2(_: Any, exponent: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        int32 = ir.IntType(32)
        biased_exponent = builder.add(builder.fptosi(values[0], int32), int32(127))
        return builder.bitcast(builder.shl(biased_exponent, int32(23)), ir.FloatType())

    return types.float32(types.float32), generate_code


@jit_helper
def compute_fast_exp(x: Any) -> Any:
    """Approximate exp(x) for x <= 0 to 4e-6, in a form that vectorizes. Below -30, return 0."""
    exponent = max(x, f32(-30)) * f32(1.442695041)
    integer_part = np.floor(exponent + f32(0.5))
    remainder = (exponent - integer_part) * f32(0.693147181)
    series = f32(1 / 6) + remainder * (f32(1 / 24) + remainder * f32(1 / 120))
    series = ONE + remainder * (ONE + remainder * (f32(0.5) + remainder * series))
    return ZERO if x < f32(-30) else series * _compute_exp2(integer_part)
