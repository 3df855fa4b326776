"""Fixtures that many tests share: a few built-in parts, their pictures, a library of them and the command line."""

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from lineament import Lesson, Library, PictureSource
from lineament.files.pictures import write_picture
from lineament_tools import cli, simulation


@pytest.fixture(scope="session")
def parts():
    return simulation.parts(6, size=120)


@pytest.fixture(scope="session")
def pictures(parts, tmp_path_factory):
    """Return the path of a teach picture for each of `parts`, named after it, in a folder of their own."""
    folder = tmp_path_factory.mktemp("pictures")
    for part in parts:
        write_picture(folder / f"{part.name}.png", simulation.teach_picture(part))
    return [folder / f"{part.name}.png" for part in parts]


@pytest.fixture(scope="session")
def shared_library(pictures, tmp_path_factory):
    """Return the path of a library of `parts`. Tests must leave it unchanged."""
    with Library(tmp_path_factory.mktemp("library") / "parts.db", create=True) as library:
        library.teach_all(Lesson(file.stem, PictureSource.framed(file)) for file in pictures)
    return library.path


@pytest.fixture
def own_library(shared_library, tmp_path):
    """Return the path of a copy of `shared_library` that the test may change."""
    return Path(shutil.copy(shared_library, tmp_path))


@pytest.fixture(scope="session")
def scene(parts):
    """Return a 640×480 scene with the first four of `parts`."""
    return simulation.separate(parts[:4], seed=1)


@pytest.fixture(scope="session")
def program():
    """Return the installed command's path, for tests that need a process of their own."""
    return str(Path(sys.executable).with_name("lineament"))


class Outcome(NamedTuple):
    """A command's exit code, standard output and standard error."""

    code: int
    out: str
    err: str

    @property
    def refusal(self):
        """Assert that the command failed with a one-line message, and return that line."""
        assert self.code != 0, self
        assert len(self.err.splitlines()) == 1, self.err
        return self.err


@pytest.fixture
def run(monkeypatch, capfd):
    """Run `lineament ARGUMENTS...` in this process, which saves a second of imports."""
    monkeypatch.setattr("lineament_tools.terminal.console.QUIET_S", 600)
    monkeypatch.setattr("faulthandler.enable", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["lineament", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return Outcome(stop.value.code or 0, *capfd.readouterr())

    return run
