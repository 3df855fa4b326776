"""The decorators that compile functions with Numba. Python calls kernels, and only kernels call subroutines."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from lineament.runtime import kernel_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
_ARITHMETIC_OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}
_SUBROUTINE_OPTIONS = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    return _compile_kernel(function, allocates=True)


def nonallocating_kernel(function: Function) -> Function:
    """Compile a kernel that cannot allocate. It counts no references, which speeds up calls that pass arrays."""
    return _compile_kernel(function, allocates=False)


def _compile_kernel(function: Function, *, allocates: bool) -> Function:
    """Compile a function for calls from Python, and attach the disk cache to it."""
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, _nrt=allocates, **_ARITHMETIC_OPTIONS)
    compiled._cache = kernel_cache.KernelCache(compiled)
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate, and so spends no time counting references."""
    return _compile_subroutine(function, forceinline=False)


def inline(function: Function) -> Function:
    """Compile a subroutine that is copied into its callers, because it runs for each point or pixel."""
    return _compile_subroutine(function, forceinline=True)


def _compile_subroutine(function: Function, *, forceinline: bool) -> Function:
    """Compile a function without reference counting and without a wrapper for Python."""
    compiled = numba.njit(function, forceinline=forceinline, **_SUBROUTINE_OPTIONS, **_ARITHMETIC_OPTIONS)
    # Numba would compile the function anew for each constant that it is called with.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda args, named: resolve(tuple(map(numba.types.unliteral, args)), named)
    return cast(Function, compiled)


def macro(function: Function) -> Function:
    """Inline a function before its types are inferred, so that it can return an array view, unlike a subroutine."""
    return cast(Function, numba.njit(function, inline="always"))
