"""A digest of everything in this process that a kernel's machine code depends on.

The digest is taken from the loaded bytecode and values, and never from source files. It therefore describes the code
that Numba really compiles, even when the files are upgraded under a running process.

A changed comment, docstring, local name or style of import compiles nothing again, and a change to the code of either
SIMD module compiles everything again. A kernel may use only globals that can be described here, such as numbers,
tuples, arrays, enums and compiled functions.
"""

from __future__ import annotations

import enum
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from lineament.runtime import simd, simd_memory

_VERSIONED_PACKAGES = {"numpy", "numba", *sys.stdlib_module_names}  # The cache's key holds the versions of these.
_SIMD_MODULES = (simd, simd_memory)
_PLAIN_VALUES = (type(None), type(...), bool, int, float, complex, str, bytes, slice, range, np.generic)


def kernel_digest(kernel: Any, argument_types: tuple[Any, ...]) -> bytes:
    """Return a digest of a compiled function, of all that it refers to, and of the types that it is called with."""
    return _digest(_describe(kernel, ()), _SIMD_DIGESTS, [_describe_type(each) for each in argument_types])


def _digest(*parts: object) -> bytes:
    """Return the SHA-256 digest of some plain data."""
    return hashlib.sha256(repr(parts).encode()).digest()


def _code_digest(code: CodeType, docstring: str | None = None) -> bytes:
    """Return a digest of bytecode. Docstrings, line numbers and the names of local variables are left out."""
    constants = [None if each is docstring else _describe(each, ()) for each in code.co_consts]
    return _digest(code.co_code, constants, code.co_names, code.co_argcount, code.co_kwonlyargcount)


def _names_in(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in some code and in the functions nested in it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


@cache
def _function_digest(function: FunctionType) -> bytes:
    """Return a digest of a function and of the global, enclosed and default values that it uses."""
    names = tuple(dict.fromkeys(_names_in(function.__code__)))
    values: list[object] = [function.__globals__[name] for name in names if name in function.__globals__]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    code = _code_digest(function.__code__, function.__doc__)
    return _digest(code, _describe((values, function.__defaults__), names))


def _describe(value: Any, attributes: tuple[str, ...]) -> object:
    """Return plain data that changes whenever the value does. Of a module, only the named `attributes` count."""
    if isinstance(value, _PLAIN_VALUES):
        return repr(value)
    if isinstance(value, tuple | list):
        return _describe(type(value), ()), [_describe(item, attributes) for item in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, np.dtype):
        return str(value)
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, CodeType):
        return _code_digest(value)
    if is_jitted(value):
        options = sorted((name, _describe_option(option)) for name, option in value.targetoptions.items())
        return _function_digest(value.py_func), options
    if isinstance(value, ModuleType):
        own = {} if value.__name__.partition(".")[0] in _VERSIONED_PACKAGES else vars(value)
        return value.__name__, [_describe(own[name], attributes) for name in attributes if name in own]
    if isinstance(value, enum.EnumMeta):
        return repr(dict(value.__members__))
    if isinstance(value, type):
        return (
            value.__module__,
            value.__qualname__,
            getattr(value, "_fields", ()),
            getattr(value, "_field_defaults", ()),
        )
    if names := [name for module in _SIMD_MODULES for name, each in vars(module).items() if each is value]:
        return names  # This is one of the SIMD intrinsics, whose code is in `_SIMD_DIGESTS`.
    raise TypeError(f"the kernel cache cannot tell when a {type(value).__name__} changes, so a kernel must not use one")


def _describe_option(option: Any) -> object:
    """Return one of Numba's compile options in a form that is the same in every process."""
    return sorted(option) if isinstance(option, set) else option


def _describe_type(numba_type: Any) -> object:
    """Describe an argument's type. Numba's own name for a named tuple leaves out the names of its fields."""
    if isinstance(numba_type, numba.types.BaseTuple):
        return _describe(getattr(numba_type, "instance_class", tuple), ()), [*map(_describe_type, numba_type)]
    return str(numba_type)


# Kernels use the SIMD modules' operators without naming them, so the whole code of those modules counts.
_SIMD_DIGESTS = [_code_digest(module.MODULE_CODE) for module in _SIMD_MODULES]
