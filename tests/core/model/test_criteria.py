import pytest

from lineament.errors import LineamentError
from lineament.model.criteria import Gauge, Tolerance, parse_gauges, read_gauges


@pytest.mark.parametrize(("text", "pixels"), [("2", 2), ("1.5px", 1.5), ("0.5mm", 2), (" .25 MM ", 1)])
def test_a_bare_tolerance_is_pixels(text, pixels):
    assert Tolerance.parse(str(Tolerance.parse(text))).pixels(4.0) == pixels


@pytest.mark.parametrize("text", ["", "0", "-1", "nan", "1e999", "2in", "0,5mm", "100mm"])
def test_a_senseless_tolerance_is_refused(text):
    with pytest.raises(LineamentError, match="tolerance"):
        Tolerance.parse(text).pixels(4.0)


@pytest.mark.parametrize("limits", ["7.9:8.1mm", "8+-0.1mm", "8 ± 0.1 mm", "8mm +/- .1MM", "7.9mm : 8.1mm"])
def test_a_gauge_as_people_type_it(limits):
    gauge = Gauge.parse(f"Bore Ø = Diameter hole @ -10, 30.5  {limits}")
    assert str(gauge) == "Bore Ø=diameter hole@-10,30.5 7.9:8.1mm"
    assert Gauge.parse(str(gauge)) == gauge


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("diameter hole@1,2 1:2", "reads like"),
        ("a=radius hole@1,2 1:2", "must begin"),
        ("a=distance hole@1,2 1:2", "needs 2"),
        ("a=angle hole@1,2 edge@3,4 1:2", "needs 2 of edge"),
        ("a=diameter hole@1,2", "limits"),
        ("a=diameter hole@1,2 7,9:8,1", "limits"),
        ("a=diameter hole@1,2 2:1", "rising"),
        ("a=diameter hole@1,2 1px:2mm", "one unit"),
        ("a=angle edge@1,2 edge@3,4 1:2mm", "one unit"),
        ("a=diameter hole@1,2 1:2", "two gauges"),
    ],
)
def test_a_bad_gauge_is_refused(text, message):
    with pytest.raises(LineamentError, match=message):
        parse_gauges([text, text])


@pytest.mark.parametrize("head", ["", "\ufeff# Bracket\r\n[gauges]\r\n"])
def test_a_file_of_gauges(tmp_path, head):
    path = tmp_path / "gauges.toml"
    path.write_text(head + '"left corner" = "angle edge@0,5 edge@5,0 90±1°"\n', "utf-8")
    assert list(map(str, read_gauges(path))) == ["left corner=angle edge@0,5 edge@5,0 89:91deg"]
    for text in ("", "a = 1", "a = diameter"):
        path.write_text(text)
        with pytest.raises(LineamentError, match=r"gauges\.toml"):
            read_gauges(path)
