"""Measure a real daemon's accuracy and time on several kinds of simulated scene, with libraries of several sizes.

python -m lineament_tools.studies.scenes [--models 1 100 10000] [--frames 100] [--seed 1]
"""

from __future__ import annotations

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from pathlib import Path

from lineament import Library, Pose
from lineament_tools import simulation
from lineament_tools.bench.comparison import score_detections
from lineament_tools.bench.workload import ModelPose, teach_built_in
from lineament_tools.driver.daemon_process import LaunchedDaemon
from lineament_tools.driver.frame_player import FramePlayer, open_player
from lineament_tools.simulation import Look, Part, Scene
from lineament_tools.terminal import console

SIZE = (1280, 1024)
PARTS_DRAWN = 200  # The scenes show parts from a sample of this many taught and this many untaught ones.
POOR_LIGHT = Look(background=140, part=105, uneven=0.25, shadow=0.08, blur_px=1.6, noise=5)
BELT_STEP_PX = 17.0
MIN_VISIBLE = 0.5  # A part must be found when this share of its outline shows. Finding any other is right too.


def scenes_by_kind(models: int, seed: int) -> dict[str, Iterator[Scene]]:
    """Return endless scenes of each kind, for a library of the first built-in parts."""
    rng = random.Random(seed)
    taught = [simulation.part(number, seed) for number in rng.sample(range(models), min(models, PARTS_DRAWN))]
    untaught = simulation.parts(PARTS_DRAWN, seed, first=models)

    def unrelated(arrange: Callable[..., Scene], taught_count: int, untaught_count: int) -> Iterator[Scene]:
        for number in count(seed):
            parts: list[Part] = rng.choices(taught, k=taught_count) + rng.choices(untaught, k=untaught_count)
            yield arrange(rng.sample(parts, len(parts)), SIZE, seed=number)

    return {
        "separate": unrelated(simulation.separate, 6, 2),
        "poor light": unrelated(partial(simulation.separate, look=POOR_LIGHT), 6, 2),
        "pile": unrelated(simulation.pile, 8, 2),
        "untaught pile": unrelated(simulation.pile, 0, 10),
        "moving belt": simulation.belt(taught, SIZE, seed=seed, step_px=BELT_STEP_PX),
        "stopped belt": simulation.belt(taught, SIZE, seed=seed, step_px=0),
    }


def measure(player: FramePlayer, scenes: Sequence[Scene], names: frozenset[str]) -> list[str]:
    """Send each frame when the last one has its result. Return the counts of parts, the error and the median time."""
    reported, seconds = [], []
    for scene in scenes:
        start = time.perf_counter()
        result = player.wait_for_result("scenes", player.camera.publish_frame(scene.image), None) or {}
        seconds.append(time.perf_counter() - start)
        parts = result["detections"]
        reported.append([ModelPose(each["model"], Pose(each["x"], each["y"], each["angle"])) for each in parts])

    def truth(min_visible: float) -> list[list[ModelPose]]:
        shown = ([each for each in scene.truth if each.visible >= min_visible] for scene in scenes)
        return [[ModelPose(each.part.name, each.pose) for each in own if each.part.name in names] for own in shown]

    due, wrong = score_detections(reported, truth(MIN_VISIBLE)), score_detections(reported, truth(0)).wrong
    error = f"{due.error_px:.3f}" if due.error_px is not None else ""
    return [str(due.parts), str(due.found), str(wrong), error, f"{1000 * statistics.median(seconds):.1f}"]


def rows_for(models: int, frames: int, seed: int) -> Iterator[list[str]]:
    """Teach and serve one library, and yield a row for each kind of scene."""
    with tempfile.TemporaryDirectory(prefix="lineament-") as folder:
        library = teach_built_in(Path(folder, "parts.db"), models, seed)
        with (
            LaunchedDaemon(library, Path(folder)) as daemon,
            open_player("scenes", daemon.frames, daemon.results, None) as player,
        ):
            names = frozenset(Library(library).names())
            for kind, scenes in scenes_by_kind(models, seed).items():
                yield [kind, f"{models:,}", *measure(player, list(islice(scenes, frames)), names)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, nargs="+", default=[1, 100, 10_000], help="the sizes of the libraries")
    parser.add_argument("--frames", type=int, default=100, help="the number of frames of each kind")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    rows = [row for models in arguments.models for row in rows_for(models, arguments.frames, arguments.seed)]
    console.print_table(("scene", "models", "parts", "found", "wrong", "error px", "ms"), rows, "<>>>>>>")


if __name__ == "__main__":
    main()
