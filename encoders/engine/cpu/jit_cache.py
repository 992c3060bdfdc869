"""numba's on-disk cache, made optional: a cache that is unusable only costs a compilation."""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any, cast

import numba
from llvmlite.binding import Linkage
from numba.core import caching, codegen, compiler
from numba.core.runtime import rtsys

from kg.io.files import get_cache_directory

_CACHE_ERRORS = (OSError, EOFError, UnpicklingError)  # a full disk, or a truncated cache file


class _KgCacheLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """Locates compiled functions under ``KG_CACHE_DIR``."""

    def __init__(self, function: Callable[..., Any], source_path: str) -> None:
        super().__init__(function, source_path)
        subdirectory = self.get_suitable_cache_subpath(source_path)
        self._cache_path = str(get_cache_directory().absolute() / "kernels" / subdirectory)


class _CacheImplementation(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (  # numba uses the first whose directory is writable
        caching.UserProvidedCacheLocator,
        caching.InTreeCacheLocator,
        _KgCacheLocator,
        caching.UserWideCacheLocator,
    )


class _OptionalCache(caching.FunctionCache):  # type: ignore[misc]
    """Treats a failed read as a cache miss, and ignores a failed write."""

    _impl_class = _CacheImplementation

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        with suppress(*_CACHE_ERRORS):
            # The base method first imports all of the compiler, which takes longer than loading.
            rtsys.initialize(target_context)
            return self._load_overload(signature, target_context)
        self._clear_index()
        return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        try:
            super().save_overload(signature, compile_result)
        except _CACHE_ERRORS:
            self._clear_index()  # it is written first, and may now refer to a stale data file

    def _clear_index(self) -> None:
        with suppress(OSError):
            self.flush()


class _SelfContainedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Makes a function call its own copies of its helpers, as it does when loaded from the cache.

    With weak linkage, a freshly compiled function calls the separately optimized helpers instead.
    Under fast math those round differently, so the first run would differ from all later ones.
    """

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal


class _SelfContainedCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        target_codegen = self.state.targetctx.codegen()
        self.state.library = _SelfContainedLibrary(target_codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def compile_cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Apply ``numba.njit(nogil=True, **options)``, with a cache if any directory is writable."""
    dispatcher = numba.njit(nogil=True, pipeline_class=_SelfContainedCompiler, **options)(function)
    with suppress(RuntimeError):  # numba's "no locator available"
        dispatcher._cache = _OptionalCache(function)
    return cast(Function, dispatcher)
