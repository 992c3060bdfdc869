"""Decorators that compile the kernels with numba."""

from collections.abc import Callable
from typing import Any, cast

import numba

from encoders.engine.cpu.jit_cache import compile_cached
from encoders.source_digest import hash_sources

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # The kernels allocate nothing, and reference counts of shared arrays cause contention.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

# Fast math without the flags that assume no NaN or infinity: divergence must stay visible.
_FASTMATH_FLAGS = {"reassoc", "contract", "arcp", "nsz", "afn"}

_SOURCE_DIGEST = hash_sources("encoders/engine")[:12]


def jit_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call, with fast-math reassociation."""
    return cast(
        Function,
        numba.njit(no_cpython_wrapper=True, fastmath=_FASTMATH_FLAGS, **_OPTIONS)(function),
    )


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that threads call from Python, and cache it on disk."""
    # numba invalidates its cache when the kernel's own file changes, but not when a helper's does.
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    return compile_cached(function, **_OPTIONS)
