import math
import random

import ezdxf
import numpy as np
import pytest
import shapely
from ezdxf.math import Matrix44
from ezdxf.xclip import XClip

from lineament.errors import LineamentError
from lineament.files.drawings import part_names, read_drawing

BRACKET = [(0, 0), (60, 0), (60, 15), (20, 15), (20, 40), (0, 40)]
BRACKET_AREA = 60 * 15 + 20 * 25 - math.pi * 16


@pytest.fixture
def document():
    return ezdxf.new(units=4)


@pytest.fixture
def space(document):
    return document.modelspace()


@pytest.fixture
def read(document, tmp_path):
    def read(**options):
        document.saveas(tmp_path / "part.dxf")
        return read_drawing(tmp_path / "part.dxf", **options)

    return read


def area(shape):
    return shapely.Polygon(shape.rings[0], shape.rings[1:]).area


def box(x, y, width, height):
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]


def add_loose_lines(space, corners, **attributes):
    for start, end in zip(corners, corners[1:] + corners[:1], strict=True):
        space.add_line(start, end, dxfattribs=attributes)


def bracket(space, x=0, y=0):
    add_loose_lines(space, [(x + a, y + b) for a, b in BRACKET])
    space.add_circle((x + 10, y + 30), 4)


def assert_bracket(shapes):
    [shape] = shapes
    assert shape.size == pytest.approx((60, 40), abs=0.05)
    assert len(shape.rings) == 2
    assert area(shape) == pytest.approx(BRACKET_AREA, rel=2e-3)


def test_the_origin_is_the_middle_of_the_box_and_up_stays_up(space, read):
    bracket(space, 100, 200)
    [shape] = read()
    assert shapely.Polygon(shape.rings[1]).centroid.coords[0] == pytest.approx((-20, -10), abs=1e-3)
    [moved] = read(origin=(110, 230))
    assert shapely.Polygon(moved.rings[1]).centroid.coords[0] == pytest.approx((0, 0), abs=1e-3)
    assert moved.locate((100, 200)) == pytest.approx((-10, 30))


@pytest.mark.parametrize("seed", range(12))
def test_strokes_join_in_any_order_with_gaps_overlaps_and_doubles(space, read, seed):
    rng = random.Random(seed)
    lines = []
    for start, end in zip(np.array(BRACKET), np.roll(BRACKET, -1, axis=0), strict=True):
        middle = (start + end) / 2
        pieces = rng.choice(
            [
                [(start, end)],
                [(start, end)] * 2,
                [(start, middle), (middle, end), (start, end)],
                [(start, (middle + end) / 2), (middle, end)],
            ]
        )
        lines += [
            np.array(piece) + np.reshape([rng.uniform(-0.01, 0.01) for _ in range(4)], (2, 2)) for piece in pieces
        ]
    for line in rng.sample(lines, len(lines)):
        space.add_line(*line[:: rng.choice([1, -1])])
    space.add_circle((10, 30), 4)
    space.add_circle((10, 30), 4.02)
    assert_bracket(read())


def test_every_kind_of_curve(space, read):
    space.add_lwpolyline([(0, 0, 0), (100, 0, 1), (100, 40, 0), (0, 40, 0)], "xyb", close=True)
    space.add_ellipse((15, 20), (0, 10), 0.5)
    space.add_polyline2d([(30, 20, -1), (40, 20, -1)], "xyb", close=True)
    space.add_arc((-55, 20), 5, 0, 180, dxfattribs={"extrusion": (0, 0, -1)})
    space.add_line((50, 20), (60, 20))
    space.add_spline().apply_construction_tool(ezdxf.math.rational_bspline_from_arc((80, 20), 6, 0, 360))
    [shape] = read()
    assert shape.size == pytest.approx((120, 40), abs=1e-3)
    holes = [shapely.Polygon(ring).area / math.pi for ring in shape.rings[1:]]
    assert holes == pytest.approx([50, 25, 12.5, 36], rel=1e-3)


def test_nested_rotated_mirrored_and_arrayed_blocks(document, space, read):
    document.blocks.new("hole", base_point=(1, 1)).add_circle((1, 1), 1)
    plate = document.blocks.new("plate")
    add_loose_lines(plate, box(0, 0, 30, 10))
    plate.add_blockref("hole", (5, 3), {"xscale": 2, "yscale": 2}).grid((1, 2), (0, 6))
    space.add_blockref("plate", (7, 7), {"rotation": 90, "xscale": -1}).dxf.unprotected_set("zscale", 0)
    [shape] = read()
    assert shape.size == pytest.approx((10, 30))
    centres = sorted(shapely.Polygon(ring).centroid.coords[0][::-1] for ring in shape.rings[1:])
    assert np.allclose(centres, [(-10, 2), (-4, 2)], atol=1e-3)


def test_annotation_is_no_part_of_the_shape(document, space, read):
    bracket(space)
    document.layers.add("old").off()
    document.layers.add("cold").freeze()
    document.linetypes.add("mine", [3, 2, -1])
    for attributes in [{"layer": "old"}, {"layer": "cold"}, {"layer": "Etch"}, {"linetype": "mine"}, {"invisible": 1}]:
        space.add_circle((40, 7), 3, dxfattribs=attributes)
    space.add_linear_dim((0, -10), (0, 0), (60, 0)).render()
    space.add_hatch().paths.add_polyline_path(box(2, 2, 5, 5))
    space.add_text("BRACKET").set_placement((25, 5))
    space.add_point((500, 500))
    for line in [((-5, 30), (25, 30)), ((10, 22), (10, 45)), ((0, 40), (0, 52)), ((20, 40), (20, 52))]:
        space.add_line(*line)
    space.add_line((0, 50), (20, 50))
    space.add_lwpolyline([(0, 50), (2, 50.5), (2, 49.5)], close=True)
    assert_bracket(read())


@pytest.mark.parametrize(
    "bends",
    [
        [((30, 0), (30, 15))],
        [((20, 15), (0, 15)), ((20, 15), (20, 0))],
        [((20, 15), (0, 0))],
        [((0, 30), (6, 30)), ((14, 30), (20, 30))],
        [((0, 30), (20, 30))],
        list(zip(box(30, 0, 4, 15), [*box(30, 0, 4, 15)[1:], (30, 0)], strict=True)),
    ],
)
def test_solid_bend_lines_do_not_cut_a_bracket(space, read, bends):
    bracket(space)
    for bend in bends:
        space.add_line(*bend)
    space.add_text("UP 90 R1").set_placement((31, 5))
    assert_bracket(read())


def test_a_flange_with_a_bend_note_is_no_title_block(space, read):
    add_loose_lines(space, box(0, 0, 100, 60))
    space.add_circle((50, 30), 5)
    for line in [((10, 0), (10, 60)), ((0, 10), (100, 10))]:
        space.add_line(*line)
    space.add_text("DOWN 90").set_placement((30, 5))
    [shape] = read()
    assert (shape.size, len(shape.rings)) == (pytest.approx((100, 60)), 2)


def test_pitch_circles_and_counterbores(space, read):
    for radius in (40, 30, 10, 6):
        space.add_circle((0, 0), radius)
    for quadrant in range(4):
        space.add_circle(ezdxf.math.Vec2.from_deg_angle(90 * quadrant, 30), 3)
    [shape] = read()
    assert area(shape) == pytest.approx(math.pi * (1600 - 36 - 4 * 9), rel=1e-3)


@pytest.mark.parametrize("holes", [True, False])
@pytest.mark.parametrize("borders", [1, 2])
def test_a_frame_and_its_title_block(space, read, holes, borders):
    for border in range(borders):
        add_loose_lines(space, box(10 - 5 * border, 10 - 5 * border, 250 + 10 * border, 170 + 10 * border))
    space.add_lwpolyline([(160, 10), (160, 40), (260, 40)])
    space.add_line((160, 25), (260, 25))
    space.add_circle((250, 32), 4)
    space.add_text("TITLE").set_placement((165, 30))
    space.add_text("SCALE").set_placement((165, 15))
    add_loose_lines(space, [(80 + x, 90 + y) for x, y in BRACKET])
    if holes:
        space.add_circle((90, 120), 4)
    [shape] = read()
    assert (shape.size, len(shape.rings)) == (pytest.approx((60, 40)), 1 + holes)


def test_a_bare_frame_around_a_part_with_a_hole(space, read):
    add_loose_lines(space, box(-50, -50, 200, 150))
    bracket(space)
    assert_bracket(read())


def test_a_gasket_is_no_frame(space, read):
    add_loose_lines(space, box(0, 0, 100, 60))
    add_loose_lines(space, box(4, 4, 92, 52))
    assert [area(shape) for shape in read()] == pytest.approx([6000 - 92 * 52])


@pytest.mark.parametrize("seed", range(3))
def test_a_sheet_reads_in_rows_whatever_the_order_of_its_entities(space, read, seed):
    discs = [((0, 100), 10), ((50, 103), 11), ((100, 98), 12), ((0, 0), 30), ((0, 0), 20), ((3, 0), 9)]
    for centre, radius in random.Random(seed).sample(discs, len(discs)):
        space.add_circle(centre, radius)
    assert [round(shape.size[0] / 2) for shape in read()] == [10, 11, 12, 30, 9]
    assert part_names("a", 2) + part_names("b", 1) == ["a-1", "a-2", "b"]
    with pytest.raises(LineamentError, match="holds 5"):
        read(origin=(0, 0))


def test_strokes_are_chosen_by_layer(document, space, read):
    document.layers.add("Spare").off()
    space.add_circle((0, 0), 10, dxfattribs={"layer": "Cut Outer"})
    space.add_circle((0, 0), 5, dxfattribs={"layer": "pocket"})
    space.add_circle((50, 0), 7, dxfattribs={"layer": "Spare"})
    assert [len(shape.rings) for shape in read() + read(layers=["cut*"])] == [2, 1]
    assert read(layers=["SPARE"])[0].size == pytest.approx((14, 14))
    with pytest.raises(LineamentError, match=r"no layer 'x'.*'Cut Outer'"):
        read(layers=["x"])


@pytest.mark.parametrize(("code", "metric", "width"), [(1, 1, 50.8), (5, 0, 20), (0, 1, 2), (0, 0, 50.8)])
def test_the_unit_comes_from_the_file(document, space, read, code, metric, width):
    document.header["$INSUNITS"], document.header["$MEASUREMENT"] = code, metric
    space.add_circle((0, 0), 1)
    warnings = []
    assert read(on_warning=warnings.append)[0].size[0] == pytest.approx(width)
    assert len(warnings) == (code == 0)
    assert read(units="m")[0].size[0] == pytest.approx(width if code else 2000)
    assert read(units="M", force_units=True)[0].size[0] == pytest.approx(2000)


def test_a_file_without_a_header_states_no_unit(tmp_path):
    path = tmp_path / "BARE.DXF"
    path.write_text("0\nSECTION\n2\nENTITIES\n0\nCIRCLE\n8\n0\n10\n0\n20\n0\n40\n1\n0\nENDSEC\n0\nEOF\n")
    with pytest.raises(LineamentError, match="--units"):
        read_drawing(path)
    assert read_drawing(path, units="inch")[0].size == pytest.approx((50.8, 50.8))


def test_a_file_that_is_cut_short_is_not_called_empty_nor_read_in_part(document, space, tmp_path):
    bracket(space)
    document.saveas(path := tmp_path / "part.dxf")
    whole = path.read_bytes()
    for end in (whole.index(b"TABLES"), whole.index(b"ENDSEC", whole.index(b"ENTITIES")) - 4):
        path.write_bytes(whole[:end])
        with pytest.raises(LineamentError, match="cut short"):
            read_drawing(path)


def test_a_binary_file(document, space, tmp_path):
    bracket(space)
    document.saveas(tmp_path / "part.dxf", fmt="bin")
    assert_bracket(read_drawing(tmp_path / "part.dxf"))


@pytest.mark.parametrize("absent", [[0], [2], [3], [0, 3]])
@pytest.mark.parametrize("bent", [False, True])
def test_the_holes_of_an_open_outline_are_not_taught_as_parts(space, read, absent, bent):
    bracket(space)
    lines = list(space.query("LINE"))
    for index in absent:
        if len(absent) == 1:
            space.delete_entity(lines[index])
        else:
            lines[index].dxf.end = lines[index].dxf.end.lerp(lines[index].dxf.start, 0.02)
    if bent:
        space.add_line((20, 15), (0, 15))
    with pytest.raises(LineamentError, match="open near"):
        read()


def test_an_open_hole_is_refused(space, read):
    bracket(space)
    space.add_arc((40, 7), 4, 0, 355)
    with pytest.raises(LineamentError, match=r"open near \(4[34]"):
        read()


def test_crossing_outlines_are_refused(space, read):
    add_loose_lines(space, box(0, 0, 10, 10))
    add_loose_lines(space, box(5, 5, 10, 10))
    with pytest.raises(LineamentError, match="cross"):
        read()


def test_an_empty_drawing_is_refused(space, read):
    space.add_text("nothing")
    with pytest.raises(LineamentError, match="empty"):
        read()


@pytest.mark.parametrize(("last", "message"), [("b0", "refers to itself"), (None, "expands into")])
def test_endless_blocks_are_refused(document, space, read, last, message):
    for level in range(30):
        block = document.blocks.new(f"b{level}")
        for _ in range(2):
            block.add_blockref(f"b{level + 1}", (0, 0))
    block = document.blocks.new("b30")
    block.add_blockref(last, (0, 0)) if last else block.add_circle((0, 0), 1)
    space.add_blockref("b0", (0, 0))
    with pytest.raises(LineamentError, match=message):
        read()


def test_damaged_files_are_refused_in_one_line(document, space, tmp_path):
    bracket(space)
    path = tmp_path / "part.dxf"
    document.saveas(path)
    whole = path.read_bytes()
    cut = whole.index(b"CIRCLE", whole.index(b"ENTITIES"))
    for data in [b"", b"hello", bytes(range(256)), whole[:500], whole[: cut - 4], whole.replace(b"\n60.0", b"\nnan")]:
        path.write_bytes(data)
        with pytest.raises(LineamentError, match=r"^[^\n]*part\.dxf: [^\n]*$"):
            read_drawing(path)


def test_loosely_written_files(document, space, tmp_path):
    bracket(space, 0.25, 0.5)
    path = tmp_path / "part.dxf"
    document.saveas(path)
    whole = path.read_bytes()
    for data in [
        whole.replace(b"\n", b"  \r\n"),
        whole.replace(b".25\n", b",25\n"),
        b"\xef\xbb\xbf" + whole,
        whole[:-8],
    ]:
        path.write_bytes(data)
        assert_bracket(shapes := read_drawing(path))
        assert shapes[0].anchor == pytest.approx((30.25, 20.5))
    path.write_bytes(whole.replace(b"\n60.25\n", b"\n6#.25\n"))
    with pytest.raises(LineamentError, match="not a readable"):
        read_drawing(path)


def test_a_table_beside_labelled_blanks(space, read):
    for x in (0, 100):
        add_loose_lines(space, box(x, 0, 50, 30))
        space.add_text("BLANK").set_placement((x + 5, 5))
    space.add_line((100, 15), (150, 15))
    space.add_text("QTY").set_placement((105, 20))
    assert [shape.anchor for shape in read()] == [pytest.approx((25, 15))]


@pytest.mark.parametrize(
    "rotation",
    [
        Matrix44.x_rotate(math.pi / 2),
        Matrix44.x_rotate(math.pi / 2) @ Matrix44.z_rotate(math.pi / 2),
        Matrix44.x_rotate(0.5),
        Matrix44.x_rotate(-0.5),
        Matrix44.y_rotate(0.1),
        Matrix44.axis_rotate((1, 2, 0), 1),
    ],
)
@pytest.mark.parametrize("outline", ["lines", "lwpolyline", "polyline2d", "polyline3d", "thick"])
def test_a_tilted_drawing_is_laid_flat_and_not_mirrored(space, read, rotation, outline):
    if outline in ("lines", "thick"):
        add_loose_lines(space, BRACKET)
    else:
        getattr(space, f"add_{outline}")(BRACKET, close=True)
    space.add_circle((10, 30), 4)
    if outline == "thick":
        for entity in list(space):
            space.add_entity(entity.copy().translate(0, 0, 5))
        for corner in BRACKET:
            space.add_line(corner, (*corner, 5))
    for entity in space:
        entity.transform(rotation @ Matrix44.translate(7, 8, 9))
    warnings = []
    assert_bracket(shapes := read(on_warning=warnings.append))
    assert shapely.Polygon(shapes[0].rings[1]).centroid.coords[0] == pytest.approx((-20, -10), abs=1e-3)
    assert len(warnings) == 1


def test_stray_heights_leave_the_view_from_above(space, read):
    bracket(space)
    space[0].dxf.end = (60, 0, 25)
    space[-1].dxf.center = (10, 30, -3)
    assert_bracket(read())


@pytest.mark.parametrize("repeated", [0, 1])
def test_a_closed_spline_through_fit_points_is_smooth_all_round(space, read, repeated):
    points = [ezdxf.math.Vec3.from_deg_angle(45 * index, 20) for index in range(8 + repeated)]
    space.add_spline(points).closed = True
    assert np.hypot(*read()[0].rings[0].T) == pytest.approx(20, abs=0.03)
    assert area(read()[0]) == pytest.approx(math.pi * 400, rel=3e-3)


def test_a_clipped_block_shows_only_what_is_within_its_boundary(document, space, read):
    block = document.blocks.new("two", base_point=(5, 5))
    bracket(block)
    block.add_circle((100, 20), 15)
    clip = XClip(space.add_blockref("two", (300, 0), {"rotation": 180}))
    clip.set_block_clipping_path([(-1, -1), (61, 41)])
    assert_bracket(read())
    clip.disable_clipping()
    assert len(read()) == 2


@pytest.mark.parametrize("kind", ["XREF", "REGION"])
def test_what_cannot_be_read_is_refused_unless_its_layer_is_left_out(document, space, read, kind):
    bracket(space)
    if kind == "XREF":
        document.add_xref_def("other.dxf", "other")
        space.add_blockref("other", (0, 0), {"layer": "more"})
    else:
        space.add_region({"layer": "more"}).sat = ["400 0 1 0"]
    document.dxfversion = "AC1024"
    with pytest.raises(LineamentError, match=rf"{kind}.*'more'"):
        read()
    assert_bracket(read(layers=["0"]))
    document.layers.add("more").freeze()
    assert_bracket(read())


def test_a_face_is_left_out_with_a_warning(space, read):
    bracket(space)
    space.add_3dface(box(2, 2, 5, 5))
    warnings = []
    assert_bracket(read(on_warning=warnings.append))
    assert warnings == ["a 3DFACE cannot be read, and was left out"]


def test_a_tiny_gap_is_closed_with_a_warning(space, read):
    add_loose_lines(space, BRACKET)
    space.add_arc((10, 30), 4, 0, 358.5)
    warnings = []
    assert_bracket(read(on_warning=warnings.append))
    assert ["small gap near (1" in warning for warning in warnings] == [True]


def test_one_marker_on_the_outline_is_left_out_but_several_are_refused(space, read):
    bracket(space)
    space.add_circle((0, 0), 1)
    warnings = []
    assert_bracket(read(on_warning=warnings.append))
    assert ["small loop" in warning for warning in warnings] == [True]
    space.add_circle((30, 0), 1)
    with pytest.raises(LineamentError, match="cross"):
        read()


@pytest.mark.parametrize("holes", [True, False])
def test_two_versions_of_an_outline_are_refused(space, read, holes):
    space.add_lwpolyline([(0, 0), (60, 0), (60, 30), (50, 40), (0, 40)], close=True)
    space.add_lwpolyline(BRACKET, close=True)
    if holes:
        space.add_circle((10, 30), 4)
    with pytest.raises(LineamentError, match="two outlines overlap"):
        read()


def test_a_rectangle_against_the_outline_is_a_notch(space, read):
    space.add_lwpolyline(box(0, 0, 60, 40), close=True)
    space.add_lwpolyline(box(20, 15, 40, 25), close=True)
    space.add_circle((10, 30), 4)
    assert_bracket(read())
