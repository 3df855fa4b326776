"""A simulated robot cell. It has a camera model of its own, and shares no geometry with the product."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from scipy.spatial.transform import Rotation
from shapely import affinity

from lineament_tools.simulation.camera import coverage


@dataclass(frozen=True)
class Cell:
    """The world's z points up from the table. The camera looks at `target`, and sees 400 mm across there."""

    size: tuple = (1280, 1024)
    tilt: float = 20.0
    barrel: float = -0.18
    target: tuple = (450.0, -120.0)
    distance: float = 600.0
    roll: float = 7.0

    @property
    def focal(self):
        return self.size[0] * self.distance / 400

    @property
    def axes(self):
        """The camera's right, down and forward, as columns."""
        return Rotation.from_euler("xz", [180 + self.tilt, self.roll], degrees=True).as_matrix()

    @property
    def eye(self):
        return np.array([*self.target, 0]) - self.distance * self.axes[:, 2]

    def project(self, points, z=0.0):
        points = np.asarray(points, float)
        points = np.column_stack([points, np.full(len(points), z)]) if points.shape[1] == 2 else points
        seen = (points - self.eye) @ self.axes
        rays = seen[:, :2] / seen[:, 2:]
        squared = (rays**2).sum(axis=1, keepdims=True)
        rays *= 1 + self.barrel * squared + self.barrel**2 * squared**2
        return rays * self.focal + np.array(self.size) * (0.505, 0.492)

    def _paint(self, image, shape, tone, over=None):
        """Where two edges fall on one pixel, it is exact only if the tone that is painted `over` is given."""
        left, top = (int(edge) - 3 for edge in shape.bounds[:2])
        right, bottom = (int(edge) + 4 for edge in shape.bounds[2:])
        window = np.s_[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
        share = coverage(shape, (left, top), (right - left, bottom - top))[max(-top, 0) :, max(-left, 0) :]
        tone, over = (np.broadcast_to(each, image.shape)[window] for each in (tone, image if over is None else over))
        image[window] += share[: tone.shape[0], : tone.shape[1]] * (tone - over)

    def _faces(self, shape, height):
        """The side walls that face the camera, the farthest first: their corners in the frame, and how they face x."""
        rings = shapely.get_rings(shapely.orient_polygons(shapely.segmentize(shape, 2)))
        starts, ends = np.concatenate([np.stack([ring.coords[:-1], ring.coords[1:]]) for ring in rings], axis=1)
        outwards, sights = (ends - starts) @ (-1j, 1), (self.eye[:2] - starts) @ (1, 1j)
        shown = [k for k in np.argsort(-abs(sights)) if (outwards[k].conj() * sights[k]).real > 1e-6]
        corners = [self.project(at, z) for at, z in ((starts, 0), (ends, 0), (ends, height), (starts, height))]
        return np.stack(corners, axis=1)[shown], np.cos(np.angle(outwards[shown]))

    def _silhouette(self, shape, height):
        walls = shapely.convex_hull(shapely.multipoints(self._faces(shape, height)[0]))
        return shapely.union_all([self.seen(shape, height), *shapely.buffer(walls, 1e-4, quad_segs=1)])

    def _shades(self, shape, height, wall):
        """The tone of the wall that each pixel shows, if it shows one."""
        if not np.ndim(wall):
            return wall
        shades, (faces, facings) = np.full(self.size[::-1], np.mean(wall), np.float32), self._faces(shape, height)
        for width in (3, 1):  # first with a margin, for the pixels that a wall only touches
            for face, tone in zip(
                np.rint(faces * 16).astype(np.int32), np.interp(-facings, (-1, 1), wall), strict=True
            ):
                cv2.fillConvexPoly(cv2.polylines(shades, [face], True, tone, width, shift=4), face, tone, shift=4)
        return shades

    def _exposed(self, image, seed):
        noise = np.random.default_rng(seed).standard_normal(image.shape, np.float32)
        return np.rint(cv2.GaussianBlur(image, (0, 0), 0.8) + 2 * noise).clip(0, 255).astype(np.uint8)

    def seen(self, shape, z):
        return shapely.transform(shapely.segmentize(shape, 2), lambda points: self.project(points, z))

    def picture(self, shapes, height=0.0, seed=0, ground=200, top=70, wall=110):
        """Upright prisms, given by their outlines in the world. Two `wall` tones are those that face +x and -x."""
        image = np.full(self.size[::-1], ground, np.float32)
        for shape in shapes:
            shades = self._shades(shape, height, wall) if height else None
            if height:
                self._paint(image, self._silhouette(shape, height), shades)
            self._paint(image, self.seen(shape, height), top, shades)
        return self._exposed(image, seed)

    def board(self, shift=(0, 0, 0), turn=(0, 0, 0), seed=0, bend=0.0):
        """A chessboard of 10×7 squares of 25 mm, whose centre is shifted from the target."""
        rotation = Rotation.from_euler("xyz", turn, degrees=True)

        def seen(points):
            x, y = (points - (125, 87.5)).T
            return self.project(rotation.apply(np.c_[x, y, bend * (x / 125) ** 2]) + shift + (*self.target, 0))

        dark = [shapely.box(x, y, x + 1, y + 1) for x in range(10) for y in range(7) if (x + y) % 2 == 0]
        squares = shapely.segmentize(affinity.scale(shapely.MultiPolygon(dark), 25, 25, origin=(0, 0)), 5)
        image = np.full(self.size[::-1], 215, np.float32)
        self._paint(image, shapely.transform(squares, seen), 35)
        return self._exposed(image, seed)

    def boards(self, count=10):
        """The first lies on the table, with its lower left corner at `board_origin`."""
        pictures = [self.board()]
        for k in range(1, count):
            x, y = np.cos(2.4 * k), np.sin(2.4 * k)
            turn = (self.tilt + 25 * np.cos(1.7 * k), 25 * np.sin(1.7 * k), self.roll + 8 * x)
            pictures.append(self.board((55 * x, 55 * y, 10), turn, seed=k))
        return pictures

    @property
    def board_origin(self):
        return np.subtract(self.target, (125, 87.5))

    def marks(self, across=3, down=3):
        """Pixels and millimetres of points all over the table."""
        grid = np.stack(np.meshgrid(np.linspace(-155, 155, across), np.linspace(-115, 125, down)), -1).reshape(-1, 2)
        return self.project(grid + self.target), grid + self.target


def laid(shape, x, y, angle):
    """A shape with y up, as CAD draws it, turned counter-clockwise and moved to its place in the world."""
    return affinity.translate(affinity.rotate(shape, angle, origin=(0, 0)), x, y)


def write_dxf(path, shape):
    import ezdxf

    drawing = ezdxf.new(units=4)
    for ring in shapely.get_rings(shape):
        drawing.modelspace().add_lwpolyline(ring.coords[:-1], close=True)
    drawing.saveas(path)
    return path


def write_points(path, pixels, world):
    np.savetxt(path, np.c_[pixels, world], "%.4f", ",", header="x_px,y_px,x_mm,y_mm", comments="")
    return path
