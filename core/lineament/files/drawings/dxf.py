"""Reads the strokes of a DXF file's model space."""

from __future__ import annotations

import io
import logging
import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from ezdxf import filemanagement, recover
from ezdxf.lldxf.const import DXFError
from ezdxf.xclip import XClip

from lineament.errors import LineamentError
from lineament.files.drawings.dxf_curves import curve_points, entity_axes
from lineament.files.drawings.loops import clip_line
from lineament.files.drawings.sheet import Sheet, Stroke, check_size
from lineament.runtime.arrays import Floats

# The keys are the codes of $INSUNITS.
_MM_PER_UNIT = {1: 25.4, 2: 304.8, 4: 1.0, 5: 10.0, 6: 1e3, 7: 1e6, 8: 25.4e-6, 9: 0.0254, 10: 914.4, 12: 1e-6}
_MM_PER_UNIT |= {13: 1e-3, 14: 100.0, 15: 1e4, 16: 1e5, 21: 1.2e6 / 3937, 22: 1e5 / 3937}
_DASHED_NAMES = ("center", "centre", "dash", "hidden", "phantom", "dot", "divide", "acad_iso")
# These entities may show a part, but hold no curves that can be read. A POLYLINE is one of them if it is a mesh.
_UNREAD_KINDS = {"3DSOLID", "3DFACE", "BODY", "MESH", "POLYLINE", "MLINE", "HELIX", "ACAD_PROXY_ENTITY"}
_NO_POINTS = np.empty((0, 3))
_PADDED_SECTION = re.compile(rb"\nSECTION[ \t]")
_REAL_CODES = {*range(10, 60), *range(210, 240)}  # Tags with these group codes hold coordinates, sizes and angles.
DASH_LENGTH_CODE = 49  # This group code gives an element of a line type. A negative length is a gap.

# Without a handler, ezdxf's remarks on odd files would reach standard error.
logging.getLogger("ezdxf").addHandler(logging.NullHandler())


class _Context(NamedTuple):
    """What a block's entities inherit from the reference that places them."""

    matrix: Floats  # This 4×4 matrix maps to world coordinates.
    layer: str = "0"
    linetype: str = "continuous"
    hidden: bool = False
    clips: tuple[shapely.Polygon, ...] = ()  # These are the XCLIP boundaries, seen from above.


def read_dxf(path: Path) -> Sheet:
    """Read a DXF file's strokes, text positions and unit."""
    data = path.read_bytes()
    try:
        document = _load(path, data)
        sheet = _empty_sheet(document.header, data)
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


def _empty_sheet(header: Any, data: bytes) -> Sheet:
    """Return a sheet with the file's unit. $MEASUREMENT only chooses hatch patterns, so it is merely a hint."""
    # For a file without a header ezdxf makes one up, in metres.
    code, metric = (header.get(name) if name.encode() in data else None for name in ("$INSUNITS", "$MEASUREMENT"))
    millimetres = _MM_PER_UNIT.get(code) if code else {0: 25.4, 1: 1.0}.get(-1 if metric is None else metric)
    return Sheet(y_up=True, unit=(millimetres, millimetres) if millimetres else None, unit_is_guess=not code)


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
                position = np.array(tuple(entity.dxf.get("insert", (0, 0, 0))))
                position = position if kind == "MTEXT" else position @ entity_axes(entity)
                self._sheet.texts.append(outer.matrix[:3] @ (*position, 1))
            elif kind == "INSERT":
                self._insert(entity, self._inherit(entity, outer))
            elif (points := curve_points(entity)) is not None:
                self._add_curve(points, self._inherit(entity, outer))
            elif kind == "REGION":
                self._add_unread(
                    self._inherit(entity, outer), refusal="a REGION cannot be read: explode it into curves"
                )
            elif kind in _UNREAD_KINDS or kind.endswith("SURFACE"):
                warning = f"a {'mesh' if kind == 'POLYLINE' else kind} cannot be read, and was left out"
                self._add_unread(self._inherit(entity, outer), warning=warning)

    def _insert(self, insert: Any, context: _Context) -> None:
        """Add each copy of the block that a reference places, within the reference's clipping boundary."""
        block, clip = self._blocks[insert.dxf.name], XClip(insert)
        if (block.block.is_xref or block.block.is_xref_overlay) and not len(block):
            refusal = (
                f"the XREF {insert.dxf.name!r} is in another file, which is not loaded: bind it, or freeze its layer"
            )
            self._add_unread(context, refusal=refusal)
        for copy in insert.multi_insert() if insert.mcount > 1 else [insert]:
            inner = context._replace(matrix=context.matrix @ _placement(copy, block))
            if clip.has_clipping_path and clip.is_clipping_enabled:
                corners = np.array([(x, y, 0, 1) for x, y in clip.get_block_clipping_path().vertices])
                boundary = shapely.Polygon(corners @ inner.matrix[:2].T)
                if clip.is_inverted_clip or not boundary.is_valid:
                    self._add_unread(context, refusal="an inverted or upright XCLIP cannot be read: trim the block")
                    return
                inner = inner._replace(clips=(*inner.clips, boundary))
            self.walk(block, inner)

    def _add_curve(self, points: Floats, context: _Context) -> None:
        """Add what the clipping boundaries leave of a curve."""
        pieces: list[Floats] = [points @ context.matrix[:3, :3].T + context.matrix[:3, 3]]
        for boundary in context.clips:
            pieces = [piece for each in pieces for piece in clip_line(each, boundary)]
        dashed = self._dashed.get(context.linetype) or context.linetype.startswith(_DASHED_NAMES)
        for piece in pieces:
            self._sheet.add(Stroke(piece, (context.layer,), dashed, context.hidden))

    def _add_unread(self, context: _Context, refusal: str = "", warning: str = "") -> None:
        """Add a placeholder for an entity that cannot be read. It matters only if its layer is chosen."""
        self._sheet.add(Stroke(_NO_POINTS, (context.layer,), hidden=context.hidden, refusal=refusal, warning=warning))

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
        return _Context(outer.matrix, name, linetype, bool(outer.hidden or off or entity.dxf.invisible), outer.clips)


def _placement(insert: Any, block: Any) -> Floats:
    """Return a block reference's 4×4 transform. ezdxf's own divides by the z scale, which LibreCAD writes as 0."""
    dxf, axes = insert.dxf, entity_axes(insert).T
    cos, sin = math.cos(math.radians(dxf.rotation)), math.sin(math.radians(dxf.rotation))
    matrix = np.eye(4)
    matrix[:3, :3] = axes @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) * (dxf.xscale, dxf.yscale, dxf.zscale)
    matrix[:3, 3] = axes @ dxf.insert.xyz - matrix[:3, :3] @ block.block.dxf.base_point.xyz
    return matrix
