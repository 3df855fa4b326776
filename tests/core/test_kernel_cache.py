"""The cache of compiled kernels, on a small kernel of its own."""

import importlib
import inspect
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.extending import is_jitted

import lineament
from lineament.runtime import jit, kernel_cache

CALLER = """
from lineament.runtime.jit import kernel
from lineament.factor import FACTOR

@kernel
def scaled(values):
    return FACTOR * values[0]
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return kernel_cache.folder()


def first(values):
    return values[0]


def was_cached(dtype=np.int32):
    kernel = jit.kernel(first)
    assert kernel(np.array([7, 1], dtype)) == 7
    return bool(kernel.stats.cache_hits)


def test_each_signature_is_compiled_once(folder):
    assert [was_cached(kind) for kind in (np.int32, np.float32, np.int32, np.float32)] == [False, False, True, True]


def test_a_damaged_file_is_compiled_again(folder):
    was_cached()
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    for damaged in (whole[:-9], whole[:2000] + bytes(500) + whole[2500:], b""):
        file.write_bytes(damaged)
        assert not was_cached()
    assert was_cached()


def test_kernels_run_without_a_cache_and_compile_says_so(folder, run):
    folder.parent.write_text("a file in the folder's way")
    assert not was_cached()
    assert "NUMBA_CACHE_DIR" in run("compile").refusal


def test_the_files_used_longest_ago_go_and_strangers_stay(folder, monkeypatch):
    was_cached(np.int32), was_cached(np.int64)
    (stranger := folder / "notes.txt").write_bytes(bytes(1 << 20))
    for file in folder.iterdir():
        os.utime(file, (1, 1))
    assert was_cached(np.int32)
    monkeypatch.setattr(kernel_cache, "MAX_BYTES", 2.5 * next(folder.glob("*.kernel")).stat().st_size)
    was_cached(np.int16)
    assert was_cached(np.int32) and was_cached(np.int16) and not was_cached(np.int64)
    assert stranger.exists()


def test_processes_compile_at_once_and_notice_a_change_in_an_imported_file(folder, tmp_path):
    (package := tmp_path / "lineament").mkdir()
    for module in (jit, kernel_cache):
        (package / Path(module.__file__).name).write_text(inspect.getsource(module))
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)

    def answers(*orders):
        code = """import sys, numpy; from lineament.caller import scaled
print(*(int(scaled(numpy.array([7], kind))) for kind in sys.argv[1:]), len(scaled.stats.cache_hits))"""
        started = [
            subprocess.Popen([sys.executable, "-B", "-c", code, *kinds], cwd=tmp_path, stdout=subprocess.PIPE)
            for kinds in orders
        ]
        return [[int(word) for word in process.communicate()[0].split()] for process in started]

    (package / "factor.py").write_text("FACTOR = 2")
    assert [answer[:2] for answer in answers("if", "fi", "df")] == [[14, 14]] * 3
    assert answers("ifd") == [[14, 14, 14, 3]]
    (package / "factor.py").write_text("FACTOR = 3")
    assert answers("i") == [[21, 0]]


def test_every_kernel_is_keyed_by_the_files_of_its_callees():
    checked = 0
    for found in pkgutil.walk_packages(lineament.__path__, "lineament."):
        names = vars(importlib.import_module(found.name))
        for function in (each.py_func for each in names.values() if is_jitted(each)):
            sources = kernel_cache.sources(Path(inspect.getfile(function)))
            for used in map(function.__globals__.get, function.__code__.co_names):
                if is_jitted(used) or (inspect.ismodule(used) and used.__name__.startswith("lineament")):
                    assert Path(inspect.getfile(getattr(used, "py_func", used))) in sources, function
                    checked += 1
    assert checked > 100
