"""What a benchmark searches. It is all in files, so that a fresh process can take it up."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from lineament import Lesson, Library, Optics, PictureSource, Pose, SearchOptions
from lineament.files.pictures import write_picture
from lineament.library.loading import MODELS_WORTH_PROCESSES
from lineament.runtime.arrays import Grey
from lineament_tools import simulation
from lineament_tools.terminal import console

MODELS_IN_VIEW = 10  # built-in frames show only these, so that small libraries and slow matchers can search them too
STEP_PX = 2.0  # of the parts in a built-in sequence, from frame to frame


class Sighting(NamedTuple):
    model: str
    pose: Pose


@dataclass(frozen=True, slots=True)
class Workload:
    library: Path
    frames: Sequence[Path]  # each is searched afresh
    sequence: Sequence[Path]  # searched in turn, as one camera's
    options: SearchOptions
    optics: Optics
    truth: Sequence[Sequence[Sighting]] | None = None  # of each of `frames`


def built_in(
    folder: Path, options: SearchOptions, *, models: int, size: tuple[int, int], parts: int, frames: int, seed: int
) -> Workload:
    """Teach built-in parts, and photograph some of them lying apart."""
    rng, in_view = random.Random(seed), simulation.parts(min(models, MODELS_IN_VIEW), seed)
    files, truth = [], []
    for number in console.progress(range(frames), frames, "Photographing", "frames"):
        scene = simulation.separate(rng.choices(in_view, k=parts), size, seed=rng.getrandbits(32))
        files += _written(folder / f"frame-{number}", [scene.image])
        truth.append([Sighting(one.part.name, one.pose) for one in scene.truth])

    def moved(number: int) -> Grey:
        shift = STEP_PX * (number - frames // 2)
        placed = [replace(one, pose=replace(one.pose, x=one.pose.x + shift)) for one in scene.truth]
        return simulation.photograph(placed, size, seed=seed, exposure=number)

    def lesson(number: int) -> Lesson:
        part = simulation.part(number, seed)
        return Lesson(part.name, PictureSource.framed(simulation.teach_picture(part)))

    with Library(folder / "parts.db", create=True) as library:
        lessons = console.progress(map(lesson, range(models)), models, "Teaching", "models")
        library.teach_all(lessons, processes=models >= MODELS_WORTH_PROCESSES)
    return Workload(
        library.path, files, _written(folder / "moving", map(moved, range(frames))), options, Optics(), truth
    )


def _written(stem: Path, images: Iterable[Grey]) -> list[Path]:
    files = []
    for number, image in enumerate(images):
        files.append(Path(f"{stem}-{number}.bmp"))
        write_picture(files[-1], image)
    return files
