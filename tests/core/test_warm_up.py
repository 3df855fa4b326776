"""Compiling the kernels ahead of the first frame."""

import subprocess
import sys

CHECK = """
import gc, numba
from lineament import warm_up

def signatures():
    return sum(len(each.signatures) for each in gc.get_objects() if isinstance(each, numba.core.dispatcher.Dispatcher))

warm_up.load_kernels(inspection=True)
before = signatures()
warm_up.compile_later_stages()
print(before, signatures())
"""


def test_the_second_process_compiles_only_what_the_first_would():
    before, after = map(int, subprocess.check_output([sys.executable, "-c", CHECK]).split())
    assert before == after > 50
