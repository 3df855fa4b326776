"""The course of a soak."""

from __future__ import annotations

import itertools
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from lineament.library.library import Library
from lineament_tools import simulation
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.soak.faults import CONFIG, NEWEST, QUEUED, Faults
from lineament_tools.soak.rig import PART_PX, Feed, Rig
from lineament_tools.soak.summary import SoakSummary

FRAME_SIZE = (128, 96)  # small, since it is the count of frames that wears a daemon
_TAUGHT, _STRANGERS = 8, 2
_SCENES = 200  # for each camera; they repeat
_FRAMES_PER_ROUND = 50_000  # in which every fault happens once
_MIN_ROUNDS = 2
_DEPTH = {NEWEST: 1, QUEUED: 8}  # frames under way: none is then dropped, except in a flood


def soak(frames: int, seed: int, flood_share: float) -> SoakSummary:
    rounds = max(frames // _FRAMES_PER_ROUND, _MIN_ROUNDS)
    parts = simulation.parts(_TAUGHT + _STRANGERS, seed, PART_PX)
    moving = list(itertools.islice(simulation.belt(parts, FRAME_SIZE, seed=seed, step_px=6), _SCENES))
    single = list(itertools.islice(_visits(parts, seed), _SCENES))
    with tempfile.TemporaryDirectory(prefix="lineament-") as name:
        folder = Path(name)
        library, config, second = folder / "library", folder / "config.toml", f"ipc://{folder}/second"
        config.write_text(CONFIG)
        with Library(library, create=True) as store:
            for part in parts[:_TAUGHT]:
                store.teach(part.name, simulation.teach_picture(part))
            taught = frozenset(store.names())
        with LaunchedDaemon(library, folder, "--config", config, "--frames", second) as daemon:
            feeds = [Feed(NEWEST, daemon.frames, moving), Feed(QUEUED, second, single)]
            with (
                closing(Rig(daemon, feeds, taught)) as rig,
                closing(Faults(rig, library, config, round(flood_share * frames / rounds))) as faults,
            ):
                _run(rig, faults, frames, rounds, 1 - flood_share)
            rig.findings.exit_code = daemon.stop()
    return rig.findings


def _visits(parts: list[simulation.Part], seed: int) -> Iterator[simulation.Scene]:
    """Each part is put down, lies still and is taken away."""
    for visit, part in enumerate(itertools.cycle(parts), seed * _SCENES):
        placed = simulation.separate([part], FRAME_SIZE, seed=visit).truth
        for exposure, shown in enumerate((placed, placed, placed, (), ())):
            yield simulation.scene_of(shown, FRAME_SIZE, seed=visit, exposure=exposure)


def _run(rig: Rig, faults: Faults, frames: int, rounds: int, paced_share: float) -> None:
    between_faults = int(paced_share * frames / rounds / len(faults.all)) + 1
    findings, process, start = rig.findings, Path(f"/proc/{rig.daemon.process.pid}"), time.monotonic()
    with tqdm(total=frames, unit="frame", disable=None) as progress:
        for _ in range(rounds):
            for fault in faults.all:
                fault()
                rig.settle()
                findings.faults += 1
                rig.stream(max(between_faults, sum(_DEPTH.values())), _DEPTH)
                progress.update(findings.sent - progress.n)
            resident_pages = int((process / "statm").read_text().split()[1])
            findings.memory_mb.append(round(resident_pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1))
            findings.handles.append(len(list((process / "fd").iterdir())))
    findings.seconds = round(time.monotonic() - start, 1)
