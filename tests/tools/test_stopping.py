"""SIGTERM lets a command stop the daemon that it has started."""

import pkgutil
import re
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from lineament_tools import commands


@pytest.mark.parametrize(("arguments", "child"), [("soak", "serve"), ("bench --models 2 --seconds 60", "spawn_main")])
def test_sigterm_leaves_no_process_and_no_folder(program, arguments, child, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are too long for a socket's path.
        monkeypatch.setenv("TMPDIR", folder)
        command = psutil.Popen([program, *arguments.split()], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            children = []
            while not any(child in " ".join(each.cmdline()) and each.cpu_times().user > 1 for each in children):
                assert command.poll() is None
                time.sleep(0.05)
                children = command.children(recursive=True)
        finally:
            command.terminate()
        assert command.wait(60) == 130
        left = [each for each in psutil.wait_procs(children, 5)[1] if each.status() != psutil.STATUS_ZOMBIE]
        for each in left:
            each.kill()
        assert (left, list(Path(folder).iterdir())) == ([], [])


def test_help_lists_each_command_under_a_job(run):
    text = run("--help").out
    assert text.index("  teach ") < text.index("Research and stress tools:") < text.index("  soak ")
    listed = re.findall(r"^  (\w+) ", text, re.MULTILINE)[1:]  # The first match is in the program's description.
    assert sorted(listed) == [module.name for module in pkgutil.iter_modules(commands.__path__)]
    assert not re.search(r"^ {3,}\w", text, re.MULTILINE), "each command's summary fits one line"
