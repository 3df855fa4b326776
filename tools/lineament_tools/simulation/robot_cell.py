"""A simulated robot cell: a table seen by a tilted camera with barrel distortion.

It has a camera model of its own and shares no geometry with the product, so it can test calibration.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lineament.runtime.arrays import Floats, Grey
from lineament_tools.simulation.camera import coverage

FIELD_WIDTH_MM = 400  # The camera sees this width at its target.
PRINCIPAL_POINT = (0.505, 0.492)  # The optical axis meets the frame at these shares of its width and height.
BOARD_CENTRE_MM = (125, 87.5)  # The chessboard's centre lies this far from its lower left corner.

# One grey level for all side walls, or those of the walls that face +x and -x.
WallIntensity: TypeAlias = float | tuple[float, float]
# These are the grey levels of the background, the top face and the side walls.
LOOKS: dict[str, tuple[float, float, WallIntensity]] = {
    "backlit": (200, 70, 70),
    "dark": (200, 70, 40),
    "light": (200, 70, 150),
    "unseen": (40, 190, 40),
    "shaded": (200, 70, (30, 130)),
    "bright": (40, 190, (50, 150)),
}


@dataclass(frozen=True)
class RobotCell:
    """A camera above a table. World coordinates are in millimetres, and z points up from the table."""

    size: tuple[int, int] = (1280, 1024)  # The frame's width and height in pixels.
    tilt: float = 20.0  # The angle between the optical axis and the vertical, in degrees.
    barrel: float = -0.18  # The first radial distortion coefficient. The second is its square.
    target: tuple[float, float] = (450.0, -120.0)  # The point of the table that the camera looks at.
    distance: float = 600.0  # The distance from the camera to the target.
    roll: float = 7.0  # The camera's rotation about the vertical, in degrees.

    @property
    def focal_length_px(self) -> float:
        return self.size[0] * self.distance / FIELD_WIDTH_MM

    @property
    def axes(self) -> Floats:
        """Return the camera's right, down and forward directions as the columns of a matrix."""
        return np.asarray(Rotation.from_euler("xz", [180 + self.tilt, self.roll], degrees=True).as_matrix())

    @property
    def eye(self) -> Floats:
        """Return the camera's position in the world."""
        return np.asarray(np.array([*self.target, 0]) - self.distance * self.axes[:, 2])

    def project(self, points: ArrayLike, z: float = 0.0) -> NDArray[np.float64]:
        """Return the pixels that show world points. Points with two coordinates lie at height `z`."""
        world = np.asarray(points, float)
        if world.shape[1] == 2:
            world = np.column_stack([world, np.full(len(world), z)])
        in_camera = (world - self.eye) @ self.axes
        rays = in_camera[:, :2] / in_camera[:, 2:]
        squared = (rays**2).sum(axis=1, keepdims=True)
        rays *= 1 + self.barrel * squared + self.barrel**2 * squared**2
        return np.asarray(rays * self.focal_length_px + np.array(self.size) * PRINCIPAL_POINT)

    def project_shape(self, shape: BaseGeometry, z: float) -> BaseGeometry:
        """Return a flat shape at height `z`, projected into the frame."""
        return shapely.transform(shapely.segmentize(shape, 2), lambda points: self.project(points, z))

    def picture(
        self,
        shapes: Iterable[BaseGeometry],
        height: float = 0.0,
        seed: int = 0,
        background: float = 200,
        top: float = 70,
        wall: WallIntensity = 110,
    ) -> Grey:
        """Render upright prisms from their outlines in the world. The last three arguments are grey levels."""
        image: Floats = np.full(self.size[::-1], background, np.float32)
        for shape in shapes:
            walls = None
            if height:
                walls = self._wall_intensities(shape, height, wall)
                _paint(image, self._silhouette(shape, height), walls)
            _paint(image, self.project_shape(shape, height), top, walls)
        return _expose(image, seed)

    def board(self, shift: ArrayLike = (0, 0, 0), turn: ArrayLike = (0, 0, 0), seed: int = 0, bend: float = 0) -> Grey:
        """Render a chessboard of 10×7 squares of 25 mm.

        Its centre lies `shift` from the target, it is rotated by the Euler angles `turn` in degrees, and its left and
        right ends are raised by `bend`.
        """
        rotation = Rotation.from_euler("xyz", np.asarray(turn, float), degrees=True)

        def project_board_points(points: Floats) -> NDArray[np.float64]:
            x, y = (points - BOARD_CENTRE_MM).T
            bent = np.c_[x, y, bend * (x / BOARD_CENTRE_MM[0]) ** 2]
            return self.project(rotation.apply(bent) + np.asarray(shift) + (*self.target, 0))

        dark = [shapely.box(x, y, x + 1, y + 1) for x in range(10) for y in range(7) if (x + y) % 2 == 0]
        squares = shapely.segmentize(affinity.scale(shapely.MultiPolygon(dark), 25, 25, origin=(0, 0)), 5)
        image = np.full(self.size[::-1], 215, np.float32)
        _paint(image, shapely.transform(squares, project_board_points), 35)
        return _expose(image, seed)

    def boards(self, count: int = 10) -> list[Grey]:
        """Render the chessboard in several poses. In the first, it lies flat on the table at `board_origin`."""
        pictures = [self.board()]
        for k in range(1, count):
            x, y = np.cos(2.4 * k), np.sin(2.4 * k)
            angles = (self.tilt + 25 * np.cos(1.7 * k), 25 * np.sin(1.7 * k), self.roll + 8 * x)
            pictures.append(self.board((55 * x, 55 * y, 10), angles, seed=k))
        return pictures

    @property
    def board_origin(self) -> Floats:
        """Return the world position of the lower left corner of the chessboard that lies on the table."""
        return np.subtract(self.target, BOARD_CENTRE_MM)

    def calibration_points(self, columns: int = 3, rows: int = 3) -> tuple[Floats, Floats]:
        """Return the pixels and the world positions of a grid of calibration points that spans the table."""
        grid = np.stack(np.meshgrid(np.linspace(-155, 155, columns), np.linspace(-115, 125, rows)), -1).reshape(-1, 2)
        world = grid + self.target
        return self.project(world), world

    def _visible_walls(self, shape: BaseGeometry, height: float) -> tuple[Floats, Floats]:
        """Return the corner pixels and the normal's x of each side wall that faces the camera, the farthest first."""
        rings = shapely.get_rings(shapely.orient_polygons(shapely.segmentize(shape, 2)))
        starts, ends = np.concatenate([np.stack([ring.coords[:-1], ring.coords[1:]]) for ring in rings], axis=1)
        normals = (ends - starts) @ (-1j, 1)
        to_camera = (self.eye[:2] - starts) @ (1, 1j)
        visible = [k for k in np.argsort(-abs(to_camera)) if (normals[k].conj() * to_camera[k]).real > 1e-6]
        corners = [self.project(xy, z) for xy, z in ((starts, 0), (ends, 0), (ends, height), (starts, height))]
        return np.stack(corners, axis=1)[visible], np.cos(np.angle(normals[visible]))

    def _silhouette(self, shape: BaseGeometry, height: float) -> BaseGeometry:
        """Return the region of the frame that a prism's top face and side walls fill."""
        walls = shapely.convex_hull(shapely.multipoints(self._visible_walls(shape, height)[0]))
        return shapely.union_all(
            [self.project_shape(shape, height), *np.asarray(shapely.buffer(walls, 1e-4, quad_segs=1))]
        )

    def _wall_intensities(self, shape: BaseGeometry, height: float, wall: WallIntensity) -> Floats | float:
        """Return the intensity of the side wall at each pixel that shows one."""
        if not isinstance(wall, tuple):
            return wall
        image = np.full(self.size[::-1], np.mean(wall), np.float32)
        corners, normal_x = self._visible_walls(shape, height)
        quads = np.rint(corners * 16).astype(np.int32)
        intensities = np.interp(-normal_x, (-1, 1), wall)
        for width in (3, 1):  # The wide pass adds a margin for the pixels that a wall only touches.
            for quad, intensity in zip(quads, intensities, strict=True):
                cv2.polylines(image, [quad], True, intensity, width, shift=4)
                cv2.fillConvexPoly(image, quad, intensity, shift=4)
        return image


def _paint(image: Floats, shape: BaseGeometry, intensity: Floats | float, below: Floats | float | None = None) -> None:
    """Paint a shape with antialiasing. A pixel with two edges is exact only if the intensity `below` is given."""
    left, top = (int(edge) - 3 for edge in shape.bounds[:2])
    right, bottom = (int(edge) + 4 for edge in shape.bounds[2:])
    window = np.s_[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    share = coverage(shape, (left, top), (right - left, bottom - top))[max(-top, 0) :, max(-left, 0) :]
    new = np.broadcast_to(intensity, image.shape)[window]
    old = np.broadcast_to(image if below is None else below, image.shape)[window]
    image[window] += share[: new.shape[0], : new.shape[1]] * (new - old)


def _expose(image: Floats, seed: int) -> Grey:
    """Return the image with lens blur and sensor noise, in 8 bits."""
    noise = np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    return np.asarray(np.rint(cv2.GaussianBlur(image, (0, 0), 0.8) + 2 * noise).clip(0, 255), np.uint8)


def place_in_world(shape: BaseGeometry, x: float, y: float, angle: float) -> BaseGeometry:
    """Return a shape with y up, as CAD draws it, rotated counter-clockwise and moved to a position in the world."""
    return affinity.translate(affinity.rotate(shape, angle, origin=(0, 0)), x, y)


def write_dxf(path: Path, shape: BaseGeometry) -> Path:
    """Write a polygon as a DXF drawing in millimetres, and return the path."""
    from ezdxf.filemanagement import new
    from ezdxf.units import MM

    drawing = new(units=MM)
    for ring in shapely.get_rings(shape):
        drawing.modelspace().add_lwpolyline(ring.coords[:-1], close=True)
    drawing.saveas(path)
    return path


def write_points(path: Path, pixels: Floats, world: Floats) -> Path:
    """Write calibration points as the CSV file that `lineament calibrate` reads, and return the path."""
    np.savetxt(path, np.c_[pixels, world], "%.4f", ",", header="x_px,y_px,x_mm,y_mm", comments="")
    return path
