"""Choosing the picks of one frame's parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lineament.calibration.optics import Optics
from lineament.calibration.reporting import angle_to_direction, direction_to_angle, map_to_frame, world_pose_of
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
    """Adds picks and the `on_top` flag to the detections of one frame."""

    def __init__(self, image: Grey, plane: Plane, optics: Optics, unknown: Sequence[Unknown], job: Job) -> None:
        self._image = ImageSampler(image, plane)
        self._rectifier = optics.rectifier
        self._unknown_boxes = np.array([each.box for each in unknown]).T[..., None]
        self._pick_order = job.order == "pick"  # That order needs `on_top` even for parts without pick points.
        self._wanted_pick = job.pick
        self._wrist = angle_to_direction(job.wrist_deg)
        if self._rectifier:
            step = self._rectifier.plane_step(self._wrist.conjugate())
            self._wrist = step / abs(step)

    def with_picks(
        self,
        detections: Sequence[Detection],
        geometry_of: Callable[[Detection], PartGeometry],
        centre_of: Callable[[Detection], complex],
    ) -> tuple[Detection, ...]:
        """Return the detections with `on_top` and `picks`. Their poses are in the plane, and picks in the raw frame."""
        foot = self._rectifier.foot if self._rectifier else 0j
        geometries = [geometry_of(detection) for detection in detections]
        placed_parts = [
            PlacedPart(self._image, detection, geometry.reference, SideWalls(foot, geometry.magnification))
            for detection, geometry in zip(detections, geometries, strict=True)
        ]
        all_parts = PlacedParts(placed_parts)

        def add_picks(placed: PlacedPart, geometry: PartGeometry) -> Detection:
            needs_pick = geometry.needs_pick or self._wanted_pick is not None
            if not (needs_pick or self._pick_order):
                return placed.detection
            clearance, centre = Clearance(placed, all_parts), centre_of(placed.detection)
            # A pick carries its number only where its place in the list does not give it.
            is_numbered = self._wanted_pick is not None or geometry.first_pick_number > 1
            picks = tuple(
                replace(self._best_pick(grip, clearance, centre), number=number if is_numbered else None)
                for number, grip in enumerate(geometry.grips, geometry.first_pick_number)
                if self._wanted_pick in (None, grip.name)
            )
            return replace(placed.detection, on_top=clearance.on_top, picks=picks if needs_pick else None)

        return tuple(map(add_picks, placed_parts, geometries))

    def _best_pick(self, grip: Grip, clearance: Clearance, centre: complex) -> Pick:
        """Return the free equivalent pick that rotates the wrist least. If none is free, return the nearest one."""
        placed = clearance.placed
        poses = grip.equivalent_poses(placed.pose, centre, placed.detection.symmetry, self._wrist)
        for position, heading in poses:
            footprint = position + heading * grip.footprint
            # The box of a pile or a fixture also covers the part that lies on it.
            free = clearance.is_free(footprint) and (
                self._avoids_unknown_objects(footprint) or clearance.is_on_uncovered_face(footprint)
            )
            if free:
                break
        else:
            position, heading = poses[0]
        world = None
        if self._rectifier:
            world = world_pose_of(self._rectifier, position, heading, placed.walls.magnification)
            position, heading = map_to_frame(self._rectifier.plane, position, heading)
        return Pick(grip.name, position.real, position.imag, direction_to_angle(heading), free, world)

    def _avoids_unknown_objects(self, footprint: ComplexArray) -> bool:
        """Return whether a footprint lies outside the bounding box of every unknown object."""
        if not self._unknown_boxes.size:
            return True
        raw = self._rectifier.to_frame(footprint) if self._rectifier else footprint
        x, y, width, height = self._unknown_boxes
        return not ((x <= raw.real) & (raw.real <= x + width) & (y <= raw.imag) & (raw.imag <= y + height)).any()
