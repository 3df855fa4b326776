"""What an installation offers beside the recogniser. `.ci/wheel` tries a real one."""

import subprocess
from pathlib import Path

from lineament.runtime import kernel_cache
from lineament_tools.commands.config import SAMPLES

SYSTEMD = Path(__file__).parents[2] / "systemd"


def test_every_unit_and_sample_can_be_printed(run):
    assert sorted(SAMPLES) == sorted(file.name for file in SYSTEMD.iterdir())
    for name in SAMPLES:
        assert run("config", "sample", name).out == (SYSTEMD / name).read_text()
    assert run("config", "sample").out == (SYSTEMD / "station.toml").read_text()
    assert "station.toml" in run("config", "sample", "other").refusal


def test_compile_leaves_no_kernel_out(program):
    code = """
import importlib, pkgutil, lineament, lineament.runtime.kernel_cache as cache
from lineament_tools.commands.compile import command
command.callback()
for found in pkgutil.walk_packages(lineament.__path__, "lineament."):
    for each in vars(importlib.import_module(found.name)).values():
        if isinstance(getattr(each, "_cache", None), cache.KernelCache) and not each.signatures:
            print(each.py_func.__module__, each.__name__)
"""
    done = subprocess.run([Path(program).with_name("python"), "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == ""
    assert str(kernel_cache.folder()) in done.stderr
