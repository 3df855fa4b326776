"""The decorators that compile functions with Numba. Python calls kernels, and only kernels call subroutines."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.core import codegen, compiler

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
    compiled.compile = _without_garbage_collection()(compiled.compile)
    return cast(Function, compiled)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the cycle collector, which would spend a sixth of the compilation on objects that are still in use."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate, and so spends no time counting references."""
    return _compile_subroutine(function, forceinline=False)


def inline(function: Function) -> Function:
    """Compile a subroutine that is copied into its callers, because it runs for each point or pixel."""
    return _compile_subroutine(function, forceinline=True)


class _LinkedOnlyLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A subroutine's code, which is optimised and turned into machine code only as a part of each kernel.

    Numba would do both for the subroutine by itself too, and again for each subroutine that calls it.
    """

    # Numba would store the address of a Python object in the machine code, which a subroutine never reads.
    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_functions(self, _: object) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _SubroutineCompiler(compiler.Compiler):  # type: ignore[misc]
    """Numba's usual compiler, which writes to a `_LinkedOnlyLibrary`."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _LinkedOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def _compile_subroutine(function: Function, *, forceinline: bool) -> Function:
    """Compile a function without reference counting and without a wrapper for Python."""
    options = _SUBROUTINE_OPTIONS | _ARITHMETIC_OPTIONS
    compiled = numba.njit(function, forceinline=forceinline, pipeline_class=_SubroutineCompiler, **options)
    # Numba would compile the function anew for each constant that it is called with.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda args, named: resolve(tuple(map(numba.types.unliteral, args)), named)
    return cast(Function, compiled)


def macro(function: Function) -> Function:
    """Inline a function before its types are inferred, so that it can return an array view, unlike a subroutine."""
    return cast(Function, numba.njit(function, inline="always"))
