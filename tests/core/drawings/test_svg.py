import math

import pytest
import shapely

from lineament.errors import LineamentError
from lineament.files.drawings import read_drawing

NAMESPACES = (
    'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
    'xmlns:inkscape="http://www.inkscape.org/namespaces/inkscape"'
)
PLATE = '<rect x="10" y="10" width="60" height="40"/><circle cx="20" cy="20" r="4"/>'


@pytest.fixture
def read(tmp_path):
    def read(body, size='width="100mm" height="100mm" viewBox="0 0 100 100"', head="", **options):
        path = tmp_path / "part.svg"
        path.write_text(f'{head}<svg {NAMESPACES} {size} fill="none" stroke="black">{body}</svg>')
        return read_drawing(path, **options)

    return read


def hole(shape, index=1):
    return shapely.Polygon(shape.rings[index])


def test_down_stays_down_and_the_origin_is_in_user_units(read):
    size = 'width="20cm" height="20cm" viewBox="-5 -5 100 100"'
    [shape] = read(PLATE, size)
    assert shape.size == pytest.approx((120, 80))
    assert hole(shape).centroid.coords[0] == pytest.approx((-40, -20), abs=1e-3)
    assert hole(read(PLATE, size, origin=(20, 20))[0]).centroid.coords[0] == pytest.approx((0, 0), abs=1e-3)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ('width="1in" height="1in"', (60 * 25.4 / 96, 40 * 25.4 / 96)),
        ('width="72pt" viewBox="0,0,254,254"', (6, 4)),
        ('width="200mm" height="100mm" viewBox="0 0 100 100"', (60, 40)),
        ('width="200mm" height="100mm" viewBox="0 0 100 100" preserveAspectRatio="none"', (120, 40)),
    ],
)
def test_sizes(read, size, expected):
    assert read(PLATE, size)[0].size == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("size", ["", 'viewBox="0 0 100 100"', 'width="100px" height="100px"'])
def test_pixels_are_no_unit(read, size):
    with pytest.raises(LineamentError, match="--units"):
        read(PLATE, size)
    assert read(PLATE, size, units="mm")[0].size == pytest.approx((60, 40))


def test_curves_transforms_and_copies(read):
    [shape] = read("""
        <symbol id="dot" overflow="visible"><circle r="2"/></symbol>
        <g transform="translate(50 50) rotate(90)">
          <path d="M-40-20h80v40h-80z M-20 0a8 4 30 1 0 0 .001z M0 0q6 12 12 0z"/>
          <use xlink:href="#dot" x="25" transform="matrix(1 0 .5 2 0 0)"/>
        </g>""")
    assert shape.size == pytest.approx((40, 80))
    areas = sorted(hole(shape, index).area for index in range(1, len(shape.rings)))
    assert areas == pytest.approx([8 * math.pi, 48, 32 * math.pi], rel=1e-3)


def test_a_filled_path_closes_itself(read):
    assert read('<path d="M0 0H30V20" stroke="none" fill="red"/>')[0].size == pytest.approx((30, 20))


def test_what_is_no_part_of_the_shape(read):
    dot = '<circle cx="50" cy="30" r="3" {}/>'.format
    layers = f'<g inkscape:label="Spare" style="display:none">{dot("")}</g><g id="dimensions">{dot("")}</g>'
    others = "".join(map(dot, ['stroke-dasharray="2 1"', 'visibility="hidden"', 'opacity="0"', 'class="off"']))
    unused = (
        f'<marker>{dot("")}</marker><defs>{dot("")}</defs><image href="elsewhere.png"/><text x="40" y="30">A</text>'
    )
    page = '<rect width="100%" height="100%" fill="white" stroke="none"/>'
    body = page + PLATE + layers + others + unused + "<style>.off {display: none}</style>"
    assert [(round(shape.size[0]), len(shape.rings)) for shape in read(body)] == [(60, 2)]
    assert read(body, layers=["spare"])[0].size == pytest.approx((6, 6))


NESTED_ENTITIES = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
COPIES = "".join(f'<g id="g{level + 1}">' + f'<use href="#g{level}"/>' * 10 + "</g>" for level in range(10))


@pytest.mark.parametrize(
    ("body", "head", "message"),
    [
        ("", "", "empty"),
        ('<path d="M0 0H30V20"/>', "", "open near"),
        ('<path d="M0 0H30V20Z M5 5 L 7"/>', "", "not a readable"),
        ("<g>", "", "not a readable"),
        ('<g id="a"><use href="#a"/></g>', "", "refers to itself"),
        ("<g>" * 5000 + "</g>" * 5000, "", "nested deeper"),
        ('<circle id="g0" r="1"/>' + COPIES, "", "expands into"),
        (PLATE + '<use href="other.svg#a"/>', "", "nothing outside"),
        (PLATE + "&other;", '<!DOCTYPE svg [<!ENTITY other SYSTEM "other.svg">]>', "not a readable"),
        ("<desc>&e10;</desc>", f'<!DOCTYPE svg [<!ENTITY e0 "ha">{NESTED_ENTITIES}]>', "not a readable"),
    ],
    ids=range(10),
)
def test_refusals(read, tmp_path, body, head, message):
    (tmp_path / "other.svg").write_text('<circle id="a" cx="40" cy="30" r="2"/>')
    with pytest.raises(LineamentError, match=message):
        read(body, head=head)


def test_pixels_of_the_page_are_spread_over_the_view_box(read):
    size = 'width="377.953px" height="377.953px" viewBox="0 0 100 100"'
    for units in ("px", "mm"):
        assert read(PLATE, size, units=units)[0].size == pytest.approx((60, 40), rel=1e-5)


@pytest.mark.parametrize("paint", ['fill="white"', 'fill="#eee"', 'fill="navy"', 'style="fill:#fff"'])
@pytest.mark.parametrize("place", ['width="100" height="100"', 'x="-1" y="-1" width="102" height="102"'])
def test_a_background_is_no_plate(read, paint, place):
    [shape] = read(f'<rect {place} {paint} stroke="none"/><path d="M10 10h60v40z"/>')
    assert (shape.size, len(shape.rings)) == (pytest.approx((60, 40)), 1)


@pytest.mark.parametrize("colour", ["black", "#eee"])
def test_a_plate_that_fills_the_page_is_no_background(read, colour):
    plate = f'<rect width="100" height="100" fill="{colour}"/><circle cx="20" cy="20" r="4" fill="white"/>'
    [shape] = read(f'<g stroke="none">{plate}</g>')
    assert (shape.size, len(shape.rings)) == (pytest.approx((100, 100)), 2)


def test_white_shapes_on_a_white_page(read):
    part = '<path d="M10 10h60v40z" fill="black"/>'
    for backdrop in ['width="100" height="100" stroke="white"', 'x="5" y="5" width="80" height="60"']:
        [shape] = read(f'<g stroke="none"><rect fill="white" {backdrop}/>{part}</g>')
        assert (shape.size, len(shape.rings)) == (pytest.approx((60, 40)), 1)
    [shape] = read(f'<g stroke="none" fill="white">{PLATE}</g><style>circle {{FILL: BLACK}}</style>')
    assert (shape.size, len(shape.rings)) == (pytest.approx((60, 40)), 2)


def test_a_shape_that_its_colour_hides_is_named(read):
    warnings = []
    [shape] = read(f'<g fill="black" stroke="none">{PLATE}</g>', on_warning=warnings.append)
    assert len(shape.rings) == 1
    assert ["not a hole" in warning for warning in warnings] == [True]


def test_strokes_that_do_not_show_are_no_holes(read):
    dot = '<circle cx="50" cy="30" r="3" {}/>'.format
    unseen = ['stroke-opacity="0"', 'stroke="transparent"', 'stroke="rgba(0,0,0,0)"', 'class="dashed"']
    body = PLATE + "".join(map(dot, unseen)) + "<style>svg > .dashed {stroke-dasharray: 1}</style>"
    assert len(read(body)[0].rings) == 2


def test_a_line_on_the_border_of_a_symbol_is_kept(read):
    symbol = f'<symbol id="a" viewBox="10 10 60 40">{PLATE}</symbol><use href="#a" x="3.3" width="30" height="20"/>'
    [shape] = read(symbol)
    assert (shape.size, len(shape.rings)) == (pytest.approx((30, 20)), 2)


def test_text_marks_a_title_block(read):
    frame = '<rect x="1" y="1" width="98" height="98"/><path d="M70 99V90H99"/>'
    text = '<g transform="translate(70 90)"><text><tspan x="2" y="5">TITLE</tspan></text></g>'
    assert read(f'{frame}{text}<path d="M10 10h60v40z"/>')[0].size == pytest.approx((60, 40))


def test_a_grey_mask_is_refused(read):
    with pytest.raises(LineamentError, match="mask"):
        read(f'<mask id="m"><rect width="50" height="50" fill="grey"/></mask><g mask="url(#m)">{PLATE}</g>')


def test_a_css_transform_turns_a_shape_about_its_own_centre(read):
    style = "transform: rotate(90deg); transform-box: fill-box; transform-origin: center"
    [shape] = read(f'<g style="{style}">{PLATE}</g>')
    assert (shape.size, shape.anchor) == (pytest.approx((40, 60)), pytest.approx((40, 30)))
