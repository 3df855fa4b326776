"""How kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from lineament.runtime import kernel_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
_ARITHMETIC = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}
_INNER = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    return _outer(function, allocates=True)


def nonallocating_kernel(function: Function) -> Function:
    """A kernel that, like a step, cannot allocate: for loops that hand arrays to steps many times."""
    return _outer(function, allocates=False)


def _outer(function: Function, *, allocates: bool) -> Function:
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, _nrt=allocates, **_ARITHMETIC)
    compiled._cache = kernel_cache.KernelCache(compiled)
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate, and so spends no time counting references."""
    return _inner(function, forceinline=False)


def inline(function: Function) -> Function:
    """A step that runs for each point or pixel, and is therefore copied into its callers."""
    return _inner(function, forceinline=True)


def _inner(function: Function, *, forceinline: bool) -> Function:
    compiled = numba.njit(function, forceinline=forceinline, **_INNER, **_ARITHMETIC)
    # Numba would compile the function anew for each constant that it is called with.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda args, named: resolve(tuple(map(numba.types.unliteral, args)), named)
    return cast(Function, compiled)


def macro(function: Function) -> Function:
    """Like `inline`, for a function that returns a view of an array, which a step cannot."""
    return cast(Function, numba.njit(function, inline="always"))
