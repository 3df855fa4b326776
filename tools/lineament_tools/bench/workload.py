"""The library and frames that a benchmark searches. They are files, so that a fresh process can load them."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from lineament import Lesson, Library, Optics, PictureSource, Pose, SearchOptions
from lineament.files.pictures import read_picture, write_picture
from lineament.library.derivation import MODELS_WORTH_PROCESSES
from lineament.runtime.arrays import Grey
from lineament_tools import simulation
from lineament_tools.terminal import console

MODELS_IN_VIEW = 10  # Built-in frames show only this many models, so small libraries and slow matchers can search them.
STEP_PX = 2.0  # The parts in a built-in sequence move this far in each frame.


class ModelPose(NamedTuple):
    """A model's name and pose, either true or reported by a matcher."""

    model: str
    pose: Pose


@dataclass(frozen=True, slots=True)
class Workload:
    library: Path
    frames: Sequence[Path]  # Each of these is searched without tracking.
    sequence: Sequence[Path]  # These are searched in order with tracking, like one camera's frames.
    options: SearchOptions
    optics: Optics
    # This holds the true parts in each of `frames`, if they are known.
    truth: Sequence[Sequence[ModelPose]] | None = None
    colour: bool = False  # The library uses colour.

    def read(self, file: Path) -> Grey:
        """Read a frame as `lineament find` would."""
        return read_picture(file, self.colour, upright=not self.optics.rectifier)


def built_in_workload(
    folder: Path, options: SearchOptions, *, models: int, size: tuple[int, int], parts: int, frames: int, seed: int
) -> Workload:
    """Teach built-in parts, render frames in which some of them lie apart, and write both into `folder`."""
    rng = random.Random(seed)
    in_view = simulation.parts(min(models, MODELS_IN_VIEW), seed)
    files = []
    truth = []
    for number in console.progress(range(frames), frames, "Rendering", "frames"):
        scene = simulation.separate(rng.choices(in_view, k=parts), size, seed=rng.getrandbits(32))
        files += _write_frames(folder / f"frame-{number}", [scene.image])
        truth.append([ModelPose(one.part.name, one.pose) for one in scene.truth])

    def moving_frame(number: int) -> Grey:
        shift = STEP_PX * (number - frames // 2)
        placed = [replace(one, pose=replace(one.pose, x=one.pose.x + shift)) for one in scene.truth]
        return simulation.photograph(placed, size, seed=seed, exposure=number)

    library = teach_built_in(folder / "parts.db", models, seed)
    sequence = _write_frames(folder / "moving", map(moving_frame, range(frames)))
    return Workload(library, files, sequence, options, Optics(), truth)


def teach_built_in(path: Path, models: int, seed: int) -> Path:
    """Write a library of the first built-in parts with its index, and return its path."""

    def lesson(number: int) -> Lesson:
        part = simulation.part(number, seed)
        return Lesson(part.name, PictureSource.framed(simulation.teach_picture(part)))

    with Library(path, create=True) as library:
        lessons = console.progress(map(lesson, range(models)), models, "Teaching", "models")
        library.teach_all(lessons, processes=models >= MODELS_WORTH_PROCESSES)
        library.store_index()
    return path


def _write_frames(stem: Path, images: Iterable[Grey]) -> list[Path]:
    """Write the images as numbered BMP files, and return their paths."""
    files = []
    for number, image in enumerate(images):
        files.append(Path(f"{stem}-{number}.bmp"))
        write_picture(files[-1], image)
    return files
