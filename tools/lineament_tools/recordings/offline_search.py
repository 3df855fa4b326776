"""Search recorded frames with the daemon's own pipeline code, but with no socket that could reach a robot.

The tracker makes a frame's result depend on the frames before it. A recording is therefore cut into segments, and each
is searched from a few frames before its start. The cuts depend only on the recording, and not on who searches it.
"""

from __future__ import annotations

import copy
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

from lineament.errors import LineamentError
from lineament.files.bit_depth import DepthMemory
from lineament_daemon.config.settings import Config
from lineament_daemon.pipeline.answers import error_message, result_message
from lineament_daemon.pipeline.camera_line import CameraLine
from lineament_daemon.pipeline.cameras import CameraState
from lineament_daemon.pipeline.live_library import LiveLibrary
from lineament_daemon.protocol import Map
from lineament_daemon.recording.file import Entry
from lineament_daemon.transport.frames import Frame
from lineament_tools.batch.workers import Workers
from lineament_tools.batch.workspace import Workspace

LEAD_IN_FRAMES = 3  # Before a segment, this many earlier frames of each camera are searched for the tracker's sake.
SEGMENT_FRAMES = 100  # A segment ends after this many frames for each of its cameras.
SEGMENT_BYTES = 64 << 20  # It ends earlier when it is this large, unless it would be short.
MIN_SEGMENT_FRAMES = 12  # A segment is short with fewer frames than this for each camera.


class _Recorded(NamedTuple):
    """A frame that can be sent to a worker. If its bit depth must be estimated, earlier frames give the memory."""

    frame: Frame
    recipe: str | None  # The frame was searched under this recipe.
    depth_memory: DepthMemory | None


class _Segment(NamedTuple):
    lead_in: list[_Recorded]
    frames: list[_Recorded]


def files_of(config: Config) -> list[Path]:
    """Return the files that a search with this configuration reads."""
    calibrations = (camera.calibration for camera in (config.defaults, *config.cameras.values()))
    return [config.library, *dict.fromkeys(filter(None, calibrations))]


def search_frames(workers: Workers, config: Config, entries: Iterable[Entry], total: int | None) -> Iterator[Map]:
    """Yield the message that a daemon with this configuration would publish for each of about `total` frames."""
    segments = _segments(_with_depth_memories(entries))
    for messages in workers.map(partial(_search_segment, config), segments, total and total // SEGMENT_FRAMES):
        yield from messages


class _WatchedMemory(DepthMemory):
    """A depth memory that tells whether it has been used."""

    used = False

    def white_level(self, shown: float) -> float:
        self.used = True
        return super().white_level(shown)


def _with_depth_memories(entries: Iterable[Entry]) -> Iterator[_Recorded]:
    """Follow each camera's bit depth through the whole recording, because it is remembered far beyond a segment."""
    memories: dict[str | None, _WatchedMemory] = defaultdict(_WatchedMemory)
    has_known_depth = set()
    for entry in entries:
        frame = entry.frame
        kind, memory = (frame.camera, frame.encoding, frame.bit_depth), memories[frame.camera]
        before = None
        if kind not in has_known_depth:
            before, memory.used = copy.deepcopy(memory), False
            try:
                frame.image(memory)
            except LineamentError:
                pass  # The search reports this error.
            else:
                has_known_depth.update([] if memory.used else [kind])
        picklable = replace(frame, payload=cast(memoryview, bytes(frame.payload)))
        yield _Recorded(picklable, (entry.result or {}).get("recipe"), before)


def _segments(frames: Iterable[_Recorded]) -> Iterator[_Segment]:
    """Cut the frames into segments. Each gets the last earlier frames of its cameras as its lead-in."""
    latest: dict[str | None, deque[_Recorded]] = defaultdict(lambda: deque(maxlen=LEAD_IN_FRAMES))
    segment, cameras, size = _Segment([], []), set(), 0
    for recorded in frames:
        if (camera := recorded.frame.camera) not in cameras:
            cameras.add(camera)
            segment.lead_in.extend(latest[camera])
        latest[camera].append(recorded)
        segment.frames.append(recorded)
        size += len(recorded.frame.payload)
        if len(segment.frames) >= len(cameras) * (MIN_SEGMENT_FRAMES if size >= SEGMENT_BYTES else SEGMENT_FRAMES):
            yield segment
            segment, cameras, size = _Segment([], []), set(), 0
    if segment.frames:
        yield segment


def _search_segment(config: Config, workspace: Workspace, segment: _Segment) -> list[Map]:
    """Return the messages for a segment's frames, without those for its lead-in."""
    cameras: dict[str, CameraState] = {}
    messages = []
    for recorded, recipe_name, depth_memory in (*segment.lead_in, *segment.frames):
        name = recorded.camera or ""
        library = workspace.cached(("camera", name), partial(_load_library, config, name, workspace))
        recipe = library.recipes.named(recipe_name or config.camera(name).recipe)
        if name not in cameras:
            cameras[name] = CameraState(CameraLine(name, config.camera(name), recipe))
        elif recipe != cameras[name].line.recipe:
            cameras[name].line.switch(recipe)
        camera, frame = cameras[name], replace(recorded, arrived=time.monotonic(), payload=memoryview(recorded.payload))
        try:
            # The frame may also be another segment's lead-in, so its memory must stay as it is.
            image = frame.image(copy.deepcopy(depth_memory), colour=library.snapshot.uses_colour)
            result = camera.finder.find(library.snapshot, image, camera.line.setup, frame.time_ns)
        except LineamentError as error:
            messages.append(error_message(frame, str(error), camera.options.method, 0, camera.line.recipe.name))
        else:
            messages.append(result_message(frame, result, 0, camera.line.recipe.name))
    # The time that a search takes here says nothing of a station, and would make the output differ from run to run.
    return [message | {"latency_ms": 0.0} for message in messages[len(segment.lead_in) :]]


def _load_library(config: Config, camera: str, workspace: Workspace) -> LiveLibrary:
    """Load the models for one camera from the worker's files, reusing those that are loaded for others."""
    defaults, settings = (
        replace(each, calibration=each.calibration and workspace.path(each.calibration))
        for each in (config.defaults, config.camera(camera))
    )
    own = replace(config, library=workspace.path(config.library), defaults=defaults, cameras={camera: settings})
    if own.library.exists():  # The daemon's code would otherwise use an index file that depends on earlier changes.
        workspace.library(config.library).store_index(own.optics()[camera])
    loaded: list[LiveLibrary] = workspace.cached("live libraries", list)
    loaded.append(LiveLibrary(own, loaded[-1] if loaded else None))
    return loaded[-1]
