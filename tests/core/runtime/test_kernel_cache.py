"""The cache of compiled kernels, on a small kernel of its own."""

import os
import subprocess
import sys
from collections import namedtuple

import numba
import numpy as np
import pytest

from lineament.runtime import jit, kernel_cache
from lineament.runtime.fingerprint import kernel_digest

CALLER = """
import factor
from lineament.runtime.jit import kernel
from callee import shifted

@kernel
def scaled(values):
    return factor.FACTOR * shifted(values[0])
"""
CALLEE = """
import numpy
from lineament.runtime.jit import subroutine

TABLE = numpy.array([0, {entry}])

@subroutine
def shifted(value):
    "{docstring}"
    return value + TABLE[1] + {literal}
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


def test_the_files_used_longest_ago_go_and_other_files_stay(folder, monkeypatch):
    was_cached(np.int32), was_cached(np.int64)
    (other_file := folder / "notes.txt").write_bytes(bytes(1 << 20))
    for file in folder.iterdir():
        os.utime(file, (1, 1))
    assert was_cached(np.int32)
    monkeypatch.setattr(kernel_cache, "MAX_BYTES", 2.5 * next(folder.glob("*.kernel")).stat().st_size)
    was_cached(np.int16)
    assert was_cached(np.int32) and was_cached(np.int16) and not was_cached(np.int64)
    assert other_file.exists()


@pytest.fixture
def write(folder, tmp_path):
    def write(factor=2, entry=0, literal=0, docstring="Add two numbers."):
        (tmp_path / "caller.py").write_text(CALLER)
        (tmp_path / "factor.py").write_text(f"FACTOR = {factor}")
        (tmp_path / "callee.py").write_text(CALLEE.format(entry=entry, literal=literal, docstring=docstring))

    write()
    return write


def answers(folder, *orders, after_import="pass"):
    """Run one process for each order of dtypes, and return each one's values followed by its cache hits."""
    code = f"""import sys, numpy, pathlib; from caller import scaled; {after_import}
print(*(int(scaled(numpy.array([7], kind))) for kind in sys.argv[1:]), len(scaled.stats.cache_hits))"""
    started = [
        subprocess.Popen([sys.executable, "-B", "-c", code, *kinds], cwd=folder, stdout=subprocess.PIPE)
        for kinds in orders
    ]
    return [[int(word) for word in process.communicate()[0].split()] for process in started]


def test_processes_compile_at_once(write, tmp_path):
    assert [answer[:2] for answer in answers(tmp_path, "if", "fi", "df")] == [[14, 14]] * 3
    assert answers(tmp_path, "ifd") == [[14, 14, 14, 3]]


def test_a_change_in_a_callee_or_constant_is_compiled_and_one_in_a_docstring_is_not(write, tmp_path):
    assert answers(tmp_path, "i") == [[14, 0]]
    for change, expected in [({"factor": 3}, [21, 0]), ({"entry": 1}, [16, 0]), ({"literal": 2}, [18, 0])]:
        write(**change)
        assert answers(tmp_path, "i") == [expected]
    write(docstring="Other words.")
    assert answers(tmp_path, "i") == [[14, 1]]


def test_a_new_kernel_that_calls_a_cached_one_holds_all_of_its_code(folder, tmp_path):
    (tmp_path / "pair.py").write_text(
        "from lineament.runtime.jit import kernel\n"
        "@kernel\ndef inner(x): return 3 * x\n"
        "@kernel\ndef outer(x): return inner(x) + 1\n"
    )
    for call, expected in [("inner(2)", "6 0"), ("outer(2)", "7 1"), ("outer(2)", "7 0")]:
        code = f"from pair import *; print({call}, len(inner.stats.cache_hits))"
        assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == expected


def test_an_upgrade_under_a_running_process_stores_no_old_code_for_the_new_files(write, tmp_path):
    upgrade = "pathlib.Path('factor.py').write_text('FACTOR = 5')"
    assert answers(tmp_path, "i", after_import=upgrade) == [[14, 0]]
    assert answers(tmp_path, "i") == [[35, 0]]


def test_the_order_of_a_named_tuples_fields_counts():
    kernel = jit.kernel(first)
    types = [numba.typeof(namedtuple("Pair", fields)(1, 2)) for fields in ("left right", "right left")]
    assert kernel_digest(kernel, types[:1]) != kernel_digest(kernel, types[1:])


def test_a_kernel_that_uses_a_value_of_an_unforeseen_kind_is_refused():
    unforeseen = object()
    with pytest.raises(TypeError, match="cannot tell"):
        kernel_digest(jit.kernel(lambda: unforeseen), ())
