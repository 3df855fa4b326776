"""The daemon's imports keep to its design."""

import ast
import subprocess
import sys
from pathlib import Path

import lineament
from lineament_daemon import core_adapter

DAEMON = Path(__file__).parents[2] / "daemon" / "lineament_daemon"

# Each of the daemon's folders and top-level modules may import only those before it.
ORDER = """protocol reports core_adapter allocator config keys transport client workers pipeline monitoring control
    recording history gateways web service""".split()  # noqa: SIM905


def imports():
    """Yield each of the daemon's files with the dotted name of each thing that it imports."""
    for file in DAEMON.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((file.relative_to(DAEMON), alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import"
                yield from ((file.relative_to(DAEMON), f"{node.module}.{alias.name}") for alias in node.names)


def test_only_the_adapter_imports_the_cores_internal_modules():
    allowed = {"errors", "records", "layout", *lineament.__all__}
    internal = {
        str(file) for file, name in imports() if name.startswith("lineament.") and name.split(".")[1] not in allowed
    }
    assert internal == {"core_adapter.py"}


def test_the_adapter_has_every_name_that_it_lists():
    assert [name for name in core_adapter.__all__ if not hasattr(core_adapter, name)] == []


def test_reading_a_recording_does_not_load_numba():
    code = "import sys, lineament_daemon.recording.file; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_imports_run_one_way_between_the_daemons_folders():
    backwards = set()
    for file, name in imports():
        if name.startswith("lineament_daemon."):
            importer, imported = file.parts[0].removesuffix(".py"), name.split(".")[1]
            if ORDER.index(imported) > ORDER.index(importer):
                backwards.add((str(file), name))
    assert backwards == set()
