"""The parts that are read from an SVG cover what the renderer resvg paints."""

import cv2
import numpy as np
import pytest
import resvg_py

from lineament.files.drawings import read_drawing
from lineament.geometry.shape import pixel_coverage

PX_PER_MM = 4
PLATE = '<path fill-rule="evenodd" d="M10 10h50l10 10v30h-60z M16 16h8v8h-8z"/>'
RINGS = "M10 10h60v40h-60z M20 20h10v10h-10z M40 20v10h10v-10z"
DOT = '<circle cx="80" cy="80" r="9" {}/>'.format
ALIGNMENTS = ["xMidYMid", "xMinYMax", "xMaxYMin slice", "none"]
BODIES = {
    "symbol": f'<symbol id="s" viewBox="5 5 70 50">{PLATE}</symbol><use href="#s" x="9" y="4" width="35" height="60"/>',
    "symbol without a size": f'<symbol id="s" viewBox="0 0 80 80">{PLATE}</symbol><use href="#s"/>',
    **{
        f"nested {rule}": f'<svg x="10" y="20" width="50" height="70" viewBox="5 5 70 50" '
        f'preserveAspectRatio="{rule}">{PLATE}</svg>'
        for rule in ALIGNMENTS
    },
    "nested clips": f'<svg x="5" width="40%" height="40">{PLATE}</svg>',
    "nested overflows": f'<svg x="5" width="40" height="40" overflow="visible">{PLATE}</svg>',
    **{
        f"origin {origin}": f'<g transform="rotate(20) scale(.7)" transform-origin="{origin}">{PLATE}</g>'
        for origin in ["center", "40 30", "top right", "25% 10mm"]
    },
    "css transform": f'<g style="transform: rotate(30); transform-origin: 50px 50px">{PLATE}</g>',
    "clip": f'<clipPath id="c"><circle cx="25" cy="25" r="22"/></clipPath>'
    f'<g transform="translate(9 9)" clip-path="url(#c)">{PLATE}{DOT("")}</g>',
    "clip of a copy": f'<clipPath id="c" transform="scale(2)"><rect width="20" height="20"/></clipPath>'
    f'<defs><g id="p">{PLATE}</g></defs><use href="#p" x="20" y="9" clip-path="url(#c)"/>',
    "clip by box": '<clipPath id="c" clipPathUnits="objectBoundingBox"><rect width=".5" height=".8"/></clipPath>'
    f'<g style="clip-path: url(#c)">{PLATE}</g>',
    "clip rule": f'<clipPath id="c"><path clip-rule="evenodd" d="{RINGS}"/></clipPath>'
    '<circle cx="40" cy="30" r="28" clip-path="url(#c)"/>',
    "mask": '<mask id="m"><rect width="55" height="99" fill="white"/><circle cx="40" cy="30" r="5"/></mask>'
    f'<g mask="url(#m)">{PLATE}</g>',
    "switch": f'<switch><g requiredExtensions="x">{DOT("")}</g><g systemLanguage="xx">{DOT("")}</g>'
    f"{PLATE}{DOT('')}</switch>",
    "selectors": "<style>g > circle, [data-kind=old], g .a.b {display: none} #keep {display: inline} /* x */"
    f"ellipse {{fill: none !important}}</style>{PLATE}<g>{DOT('')}<circle id='keep' cx='20' cy='80' r='8'/>"
    "<a><rect class='b a' x='80' width='9' height='9'/></a></g>"
    "<rect data-kind='old' x='40' y='70' width='9' height='9'/>"
    "<ellipse cx='85' cy='40' rx='5' ry='9' style='fill: black'/>",
    "nonzero": f'<path d="{RINGS}"/>',
    "evenodd": f'<g fill-rule="evenodd"><path d="{RINGS}"/></g>',
    "overlapping subpaths": '<path d="M10 10h40v30h-40z M30 25h40v40h-40z"/>',
    "star": '<polygon points="50,5 76,90 7,36 93,36 24,90"/>',
    "overlapping shapes": f'{PLATE}<rect x="50" y="40" width="40" height="20" rx="6"/>',
    "white on black": f'{PLATE}<g fill="#fff"><circle cx="40" cy="50" r="8"/><circle cx="45" cy="25" r="6"/></g>',
    "opacity": PLATE
    + '<g opacity="0"><g opacity="1">{}</g></g>'.format(DOT(""))
    + "".join(map(DOT, ['fill-opacity="0"', 'fill="#0000"', 'fill="currentColor" color="transparent"'])),
    "background": '<path d="M0 0H100V100H0z" fill="white"/><path d="M10 10h60v40z"/>',
}


@pytest.mark.parametrize("name", BODIES)
def test_parts_cover_what_is_painted(tmp_path, name):
    size = 'width="100mm" height="100mm" viewBox="0 0 100 100"'
    text = f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{BODIES[name]}</svg>'
    (tmp_path / "part.svg").write_text(text)
    side = 100 * PX_PER_MM
    png = resvg_py.svg_to_bytes(text, background="white", width=side, height=side, dpi=96, skip_system_fonts=True)
    painted = 1 - cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) / 255
    rings = [(ring + shape.anchor) * PX_PER_MM for shape in read_drawing(tmp_path / "part.svg") for ring in shape.rings]
    covered = pixel_coverage([ring + side - 0.5 for ring in rings], (3 * side, 3 * side))[side:-side, side:-side]
    assert painted.sum() > 1000
    assert np.abs(covered - painted).max() < 0.5
