"""Reads the strokes of a DXF file's model space, seen from above."""

from __future__ import annotations

import io
import logging
import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ezdxf import filemanagement, recover
from ezdxf.lldxf.const import DXFError
from ezdxf.math import OCS, bulge_center

from lineament.errors import LineamentError
from lineament.files.drawings.sheet import ARC_STEP_RAD, Sheet, Stroke, arc, check_size
from lineament.runtime.arrays import Floats

# The keys are the codes of $INSUNITS.
_MM_PER_UNIT = {1: 25.4, 2: 304.8, 4: 1.0, 5: 10.0, 6: 1e3, 7: 1e6, 8: 25.4e-6, 9: 0.0254, 10: 914.4, 12: 1e-6}
_MM_PER_UNIT |= {13: 1e-3, 14: 100.0, 15: 1e4, 16: 1e5, 21: 1.2e6 / 3937, 22: 1e5 / 3937}
_DASHED_NAMES = ("center", "centre", "dash", "hidden", "phantom", "dot", "divide", "acad_iso")
_PADDED_SECTION = re.compile(rb"\nSECTION[ \t]")
_REAL_CODES = {*range(10, 60), *range(210, 240)}  # Tags with these group codes hold coordinates, sizes and angles.
SPLINE_SAG_SHARE = 2e-5  # A chord may deviate from a spline by this share of the spline's extent.
SPLINE_BISECTIONS = 8  # A chord that deviates more is halved at most this many times.
STRAIGHT_BULGE = 1e-6  # A polyline segment with a smaller bulge is straight.
SPLINE_FRAME_VERTEX = 16  # This flag marks a smoothed polyline's control point, which is not on the curve.
DASH_LENGTH_CODE = 49  # This group code gives an element of a line type. A negative length is a gap.

# Without a handler, ezdxf's remarks on odd files would reach standard error.
logging.getLogger("ezdxf").addHandler(logging.NullHandler())


class _Context(NamedTuple):
    """What a block's entities inherit from the reference that places them."""

    matrix: Floats  # This 4×4 matrix maps to world coordinates.
    layer: str = "0"
    linetype: str = "continuous"
    hidden: bool = False


def read_dxf(path: Path) -> Sheet:
    """Read a DXF file's strokes, text positions and unit."""
    data = path.read_bytes()
    try:
        document = _load(path, data)
        sheet = Sheet(y_up=True, unit=_unit(document.header, data))
        reader = _Reader(document, sheet)
        reader.count(document.modelspace(), 0)
        reader.walk(document.modelspace(), _Context(np.eye(4)))
    except LineamentError:
        raise
    except Exception as error:  # ezdxf raises many kinds of error for damaged files.
        raise LineamentError(
            f"not a readable DXF file ({' '.join(str(error).split())[:120] or 'cut short'})"
        ) from error
    return sheet


def _load(path: Path, data: bytes) -> Any:
    """Parse a DXF document, with ezdxf's recovery mode if the normal reader cannot read it."""
    if not _PADDED_SECTION.search(data):
        with suppress(OSError, DXFError):
            return filemanagement.readfile(path)
    # Recovery is slower, but reads loosely written files. It would accept damaged numbers, so they are parsed here.
    lines = [line.rstrip() for line in data.removeprefix(BOM_UTF8).lstrip().splitlines()]
    for index in range(1, len(lines), 2):
        if int(lines[index - 1]) in _REAL_CODES:
            lines[index] = b"%r" % float(lines[index].replace(b",", b"."))
        elif lines[index] == b"EOF":
            break
    document = recover.read(io.BytesIO(b"\n".join(lines)))[0]
    if b"EOF" not in lines and not len(document.modelspace()):  # Recovery drops a section that lacks its end.
        raise LineamentError("not a readable DXF file (cut short)")
    return document


def _unit(header: Any, data: bytes) -> tuple[float, float] | None:
    """Return the millimetres per drawing unit along x and y, or None if the file states no unit."""
    # For a file without a header ezdxf makes one up, in metres.
    code, metric = (header.get(name) if name.encode() in data else None for name in ("$INSUNITS", "$MEASUREMENT"))
    millimetres = _MM_PER_UNIT.get(code) if code else {0: 25.4, 1: 1.0}.get(-1 if metric is None else metric)
    return (millimetres, millimetres) if millimetres else None


class _Reader:
    """Adds a document's entities to a sheet, and expands block references on the way."""

    def __init__(self, document: Any, sheet: Sheet) -> None:
        self._blocks, self._sheet = document.blocks, sheet
        self._counts: dict[str, int] = {}
        self._layers = {layer.dxf.name.casefold(): layer for layer in document.layers}
        self._dashed = {
            linetype.dxf.name.casefold(): any(
                tag.code == DASH_LENGTH_CODE and tag.value < 0 for tag in linetype.pattern_tags.tags
            )
            for linetype in document.linetypes
        }

    def count(self, entities: Iterable[Any], depth: int) -> int:
        """Return how many entities these expand into, and refuse a drawing with too many."""
        total = 0
        for entity in entities:
            total += 1
            if entity.dxftype() == "INSERT":
                check_size(total, depth + 1)
                if (name := entity.dxf.name) not in self._counts:
                    if name not in self._blocks:
                        raise LineamentError(f"the drawing uses a block {name!r} that it does not hold")
                    self._counts[name] = self.count(self._blocks[name], depth + 1)
                total += (1 + self._counts[name]) * max(entity.dxf.row_count, 1) * max(entity.dxf.column_count, 1)
        check_size(total, depth)
        return total

    def walk(self, entities: Iterable[Any], outer: _Context) -> None:
        """Add the entities' strokes and text positions to the sheet, including those in blocks."""
        for entity in entities:
            kind = entity.dxftype()
            if kind in ("TEXT", "MTEXT", "ATTDEF"):
                x, y = outer.matrix[:2] @ (*entity.dxf.get("insert", (0, 0, 0)), 1)
                self._sheet.texts.append((x, y))
            elif kind == "INSERT":
                context, block = self._inherit(entity, outer), self._blocks[entity.dxf.name]
                for copy in entity.multi_insert() if entity.mcount > 1 else [entity]:
                    self.walk(block, context._replace(matrix=outer.matrix @ _placement(copy, block)))
            elif (points := _curve_points(entity)) is not None:
                matrix, layer, linetype, hidden = self._inherit(entity, outer)
                dashed = self._dashed.get(linetype) or linetype.startswith(_DASHED_NAMES)
                self._sheet.add(Stroke(points @ matrix[:2, :3].T + matrix[:2, 3], (layer,), dashed, hidden))

    def _inherit(self, entity: Any, outer: _Context) -> _Context:
        """Resolve an entity's layer, line type and visibility within the block reference that places it."""
        name = outer.layer if entity.dxf.layer == "0" else entity.dxf.layer
        layer = self._layers.get(name.casefold())
        linetype = entity.dxf.linetype.casefold()
        if linetype == "bylayer":
            linetype = layer.dxf.linetype.casefold() if layer else "continuous"
        elif linetype == "byblock":
            linetype = outer.linetype
        # Switching a reference's layer off leaves the block's other layers in view. Freezing it does not.
        off = layer is not None and (layer.is_frozen() or (layer.is_off() and entity.dxftype() != "INSERT"))
        return _Context(outer.matrix, name, linetype, bool(outer.hidden or off or entity.dxf.invisible))


def _axes(entity: Any) -> Floats:
    """Return the entity's own x, y and z directions as rows. A mirrored entity's z is reversed."""
    system = OCS(entity.dxf.extrusion)
    return np.array([system.ux.xyz, system.uy.xyz, system.uz.xyz])


def _placement(insert: Any, block: Any) -> Floats:
    """Return a block reference's 4×4 transform. ezdxf's own divides by the z scale, which LibreCAD writes as 0."""
    dxf, axes = insert.dxf, _axes(insert).T
    cos, sin = math.cos(math.radians(dxf.rotation)), math.sin(math.radians(dxf.rotation))
    matrix = np.eye(4)
    matrix[:3, :3] = axes @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) * (dxf.xscale, dxf.yscale, dxf.zscale)
    matrix[:3, 3] = axes @ dxf.insert.xyz - matrix[:3, :3] @ block.block.dxf.base_point.xyz
    return matrix


def _curve_points(entity: Any) -> Floats | None:
    """Return an entity's curve as (n, 3) points, or None for dimensions, hatches, images and the like."""
    dxf = entity.dxf
    match entity.dxftype():
        case "LINE":
            return np.array([dxf.start.xyz, dxf.end.xyz])
        case "CIRCLE":
            flat = arc((dxf.center.x, dxf.center.y), abs(dxf.radius), 0, math.tau)
        case "ARC" if dxf.start_angle != dxf.end_angle:
            sweep = math.radians((dxf.end_angle - dxf.start_angle) % 360 or 360)
            flat = arc((dxf.center.x, dxf.center.y), abs(dxf.radius), math.radians(dxf.start_angle), sweep)
        case "LWPOLYLINE":
            flat = _flatten_polyline(entity.get_points("xyb"), entity.closed)
        case "POLYLINE" if entity.is_2d_polyline or entity.is_3d_polyline:
            vertices = [vertex.dxf for vertex in entity.vertices if not vertex.dxf.flags & SPLINE_FRAME_VERTEX]
            flat = _flatten_polyline(
                [(each.location.x, each.location.y, each.bulge) for each in vertices], entity.is_closed
            )
        case "ELLIPSE":
            sweep = (dxf.end_param - dxf.start_param) % math.tau
            circle = arc((0, 0), 1, dxf.start_param, sweep if sweep > ARC_STEP_RAD / 100 else math.tau)
            return np.asarray(circle @ np.array([dxf.major_axis.xyz, entity.minor_axis.xyz]) + dxf.center.xyz)
        case "SPLINE":
            return _flatten_spline(entity)
        case _:
            return None
    return flat @ _axes(entity)[:2]


def _flatten_polyline(vertices: list[tuple[float, float, float]], closed: bool) -> Floats:
    """Flatten a polyline whose vertices are (x, y, bulge) into points."""
    points: list[Any] = [vertex[:2] for vertex in vertices[:1]]
    pieces = []
    for (*start, bulge), (*end, _) in pairwise(vertices + vertices[:1] if closed else vertices):
        if abs(bulge) > STRAIGHT_BULGE and start != end:
            x, y = bulge_center(start, end, bulge)
            begin = math.atan2(start[1] - y, start[0] - x)
            pieces += [np.array(points), arc((x, y), math.dist(start, (x, y)), begin, 4 * math.atan(bulge))[1:-1]]
            points = []
        points.append(end)
    return np.concatenate([*pieces, np.array(points, float).reshape(-1, 2)])


def _flatten_spline(entity: Any) -> Floats:
    """Flatten a spline into (n, 3) points."""
    from scipy.interpolate import BSpline  # It evaluates all points at once, but is slow to import.

    tool = entity.construction_tool()
    controls, knots = np.array([point.xyz for point in tool.control_points]), np.array(tool.knots())
    weights = np.array(tool.weights() or np.ones(len(controls)))[:, None]
    curve = BSpline(knots, np.hstack([controls * weights, weights]), tool.degree)
    parameters = np.unique(knots[tool.degree : len(controls) + 1])
    parameters = np.interp(np.arange(4 * len(parameters) - 3) / 4, np.arange(len(parameters)), parameters)
    max_sag = SPLINE_SAG_SHARE * np.ptp(controls, axis=0).max()
    for _ in range(SPLINE_BISECTIONS):
        middles = (parameters[1:] + parameters[:-1]) / 2
        points, between = (each[:, :3] / each[:, 3:] for each in (curve(parameters), curve(middles)))
        sagging = np.linalg.norm((points[1:] + points[:-1]) / 2 - between, axis=1) > max_sag
        if not sagging.any():
            break
        parameters = np.union1d(parameters, middles[sagging])
    return np.vstack([points, points[:1]]) if entity.closed else points
