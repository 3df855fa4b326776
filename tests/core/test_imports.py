"""Imports run one way: tools, then daemon, then core, which has no sockets and no logging."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOCKETS = {
    "socket",
    "socketserver",
    "ssl",
    "asyncio",
    "http",
    "zmq",
    "aiohttp",
    "paho",
    "pymodbus",
    "prometheus_client",
}
LOGGING = {"logging", "structlog", "syslog"}
EXCUSED = {("core/lineament/files/drawings/dxf.py", "logging")}  # only to silence ezdxf


def imported(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("layer", "barred"),
    [("core", {"lineament_daemon", "lineament_tools", *SOCKETS, *LOGGING}), ("daemon", {"lineament_tools"})],
    ids=["core", "daemon"],
)
def test_a_layer_imports_nothing_from_above(layer, barred):
    imports = {(str(file.relative_to(ROOT)), name) for file in (ROOT / layer).rglob("*.py") for name in imported(file)}
    assert "lineament" in {name for _, name in imports}
    assert {(file, name) for file, name in imports if name in barred} - EXCUSED == set()


# Each of the core's folders and top-level modules may import only those before it.
CORE_ORDER = """errors records layout options runtime geometry extract model refine edge_network verify propose unknown
    appearance learn indexed_models recogniser track calibration inspection picking line warm_up station files
    library explain""".split()  # noqa: SIM905


def core_imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way_between_the_cores_folders():
    core, backwards = ROOT / "core" / "lineament", set()
    for file in set(core.rglob("*.py")) - {core / "__init__.py"}:
        own = CORE_ORDER.index(file.relative_to(core).parts[0].removesuffix(".py"))
        for name in core_imports(file):
            if name.startswith("lineament.") and name.split(".")[1] not in CORE_ORDER[: own + 1]:
                backwards.add((str(file.relative_to(core)), name))
    assert backwards == set()
