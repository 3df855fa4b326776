"""Compiled kernels on disk: one file for each, named by a digest of all that its machine code depends on.

Numba's own cache misses a change in a callee's file, never shrinks, cannot be used read-only, and can pair a
signature with another's code when two processes write its index at once. This one has no index.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
import uuid
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, runtime, serialize, sigutils

from lineament.runtime.fingerprint import kernel_digest

MAX_BYTES = 128 << 20  # This holds about ten releases. Beyond it, the least recently used files are deleted.

_FORMAT = 2  # Raise this when the contents of a file change their layout.
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = 4


def folder() -> Path:
    """Return the folder that holds the compiled kernels."""
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("lineament"), "kernels")


def writable() -> bool:
    """Create the cache's folder if necessary, and return whether files can be written to it."""
    with suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
    return os.access(folder(), os.W_OK | os.X_OK)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """A Numba dispatcher asks this cache before it compiles. A file that cannot be used only costs time."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def _file(self, signature: Any, context: Any) -> Path:
        """Return the path for this kernel's machine code, for one signature on this processor."""
        function, config = self._kernel.py_func, numba.config
        key = (
            _FORMAT,
            kernel_digest(self._kernel, sigutils.normalize_signature(signature)[0]),
            context.codegen().magic_tuple(),  # This names the processor and its features.
            (sys.version, numba.__version__, llvmlite.__version__, np.__version__),
            (config.BOUNDSCHECK, int(config.OPT), config.DEBUGINFO_DEFAULT),
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        return folder() / f"{function.__module__}.{function.__name__}-{digest}{_SUFFIX}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the stored machine code for a signature, or None if it is missing or damaged."""
        try:
            stored = (file := self._file(signature, context)).read_bytes()
        except OSError:
            return None
        data = stored[_CHECKSUM_BYTES:]
        if stored[:_CHECKSUM_BYTES] != _checksum(data):  # A power cut can leave a damaged file.
            return None
        with suppress(OSError):
            os.utime(file)
        # Running needs only the allocator. Numba's cache would load the whole compiler here, and SciPy with it.
        runtime.rtsys.initialize(context)
        reduced, bitcode = pickle.loads(data)
        compiled = compiler.CompileResult._rebuild(context, *reduced)
        # Parsed bitcode takes ten times the memory of the machine code, and only a new caller's compilation needs it.
        compiled.library._get_module_for_linking = partial(llvm.parse_bitcode, bitcode)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store the machine code for a signature. The file appears whole or not at all."""
        if compiled.library.has_dynamic_globals or not writable():  # Dynamic globals are addresses in this process.
            return
        (name, kind, (machine_code, bitcode)), *rest = compiled._reduce()
        library = name, kind, (machine_code, _empty_functions_of(compiled.library._get_module_for_linking()))
        data = serialize.dumps(((library, *rest), bitcode))
        with suppress(OSError):
            file = self._file(signature, compiled.target_context)
            temporary = file.with_stem(f"draft-{uuid.uuid4().hex}")
            try:
                temporary.write_bytes(_checksum(data) + data)
                temporary.replace(file)
            finally:
                temporary.unlink(missing_ok=True)
            _trim()


def _empty_functions_of(module: Any) -> bytes:
    """Return the bitcode of a module that only names another's functions. Numba reads their names from it."""
    names = (each.name for each in module.functions if not each.is_declaration)
    source = "\n".join(f'define void @"{name}"() {{ unreachable }}' for name in names)
    return bytes(llvm.parse_assembly(source).as_bitcode())


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


def _trim() -> None:
    """Delete the least recently used kernels until the rest fit in `MAX_BYTES`."""
    files = [(file.stat(), file) for file in folder().glob(f"*{_SUFFIX}")]
    total = 0
    for status, file in sorted(files, key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            file.unlink(missing_ok=True)
