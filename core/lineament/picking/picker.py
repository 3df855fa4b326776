"""The pick points of one frame's parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lineament.calibration.optics import Optics
from lineament.calibration.reporting import angle_of, heading_of, in_frame, in_world
from lineament.extract.image_sampler import ImageSampler
from lineament.geometry.plane import Plane
from lineament.geometry.side_walls import SideWalls
from lineament.options import Job
from lineament.picking.clearance import Clearance, PlacedParts
from lineament.picking.grips import Grip, PartGeometry
from lineament.picking.placed_part import PlacedPart
from lineament.records import Detection, Pick, Unknown
from lineament.runtime.arrays import ComplexArray, Grey


class Picker:
    def __init__(self, image: Grey, plane: Plane, optics: Optics, unknown: Sequence[Unknown], job: Job) -> None:
        self._view, self._rectifier = ImageSampler(image, plane), optics.rectifier
        self._boxes = np.array([each.box for each in unknown]).T[..., None]
        self._all = job.order == "pick"
        self._wrist = heading_of(job.wrist_deg)
        if self._rectifier:
            step = self._rectifier.plane_step(self._wrist.conjugate())
            self._wrist = step / abs(step)

    def with_picks(
        self,
        parts: Sequence[Detection],
        workpiece_of: Callable[[str], PartGeometry],
        centre_of: Callable[[Detection], complex],
    ) -> tuple[Detection, ...]:
        """The parts, whose poses are in the plane, with `on_top` and their picks, which are in the raw frame."""
        foot = self._rectifier.foot if self._rectifier else 0j
        pieces = [workpiece_of(part.model) for part in parts]
        lying = [
            PlacedPart(self._view, part, piece.reference, SideWalls(foot, piece.magnification))
            for part, piece in zip(parts, pieces, strict=True)
        ]
        crowd = PlacedParts(lying)

        def described(own: PlacedPart, piece: PartGeometry) -> Detection:
            if not piece.grips and not self._all:
                return own.part
            room = Clearance(own, crowd)
            picks = tuple(self._pick(grip, room, centre_of(own.part)) for grip in piece.grips)
            return replace(own.part, on_top=room.on_top, picks=picks or None)

        return tuple(map(described, lying, pieces))

    def _pick(self, grip: Grip, room: Clearance, centre: complex) -> Pick:
        """Of the equal places that have room, the one with the smallest turn of the wrist."""
        own = room.own
        choices = grip.choices(own.pose, centre, own.part.symmetry, self._wrist)
        footprints = (place + heading * grip.footprint for place, heading in choices)
        free = next((k for k, each in enumerate(footprints) if room.is_free(each) and self._clear(each)), None)
        (place, heading), world = choices[free or 0], None
        if self._rectifier:
            world = in_world(self._rectifier, place, heading, own.walls.magnification)
            place, heading = in_frame(self._rectifier.plane, place, heading)
        return Pick(grip.name, place.real, place.imag, angle_of(heading), free is not None, world)

    def _clear(self, footprint: ComplexArray) -> bool:
        """Of the boxes of unknown objects."""
        if not self._boxes.size:
            return True
        raw = self._rectifier.to_frame(footprint) if self._rectifier else footprint
        x, y, width, height = self._boxes
        return not ((x <= raw.real) & (raw.real <= x + width) & (y <= raw.imag) & (raw.imag <= y + height)).any()
