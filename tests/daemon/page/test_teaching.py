"""Teaching on the page, from the first box to corrections by a click."""

import re

import ezdxf
import numpy as np
import pytest
import shapely
from playwright.sync_api import expect

from lineament.files.pictures import encode_picture
from lineament_tools import simulation
from lineament_tools.simulation.robot_cell import place_in_world
from tests.daemon.bench import eventually
from tests.daemon.page.station import (
    BARE_AT,
    BELT,
    BRACKET,
    BRACKET_AT,
    CAM_AT,
    CELL,
    LENS,
    LEVER,
    LEVER_AT,
    SCENE,
    photograph,
)

MARKUP = '<img src=x onerror="document.title=1">'
NEIGHBOUR_IN_BOX = (212, 182)
SHEET_SVG = (
    b'<svg xmlns="http://www.w3.org/2000/svg" width="120mm" height="60mm" viewBox="0 0 120 60">'
    b'<path d="M10 10H50V22H24V45H10Z"/><path d="M70 10H110V45H100V20H80V30H70Z"/></svg>'
)


def test_the_loop_from_no_library_to_a_corrected_model(station, user):
    expect(user.get_by_text("Teach your first part")).to_be_visible()
    user.drag_box(BRACKET_AT)
    expect(user.message).to_contain_text("Give the part a name.")
    expect(user.button("Save")).to_be_disabled()
    user.keyboard.type("bracket\n")
    assert user.pose("bracket") == pytest.approx([*BRACKET_AT, 0], abs=1.5)
    expect(user.row("bracket").locator("td").last).to_have_text(re.compile(r"^(9\d|100)%$"))

    # One bracket is too large for the model, and the lever stands for its other side.
    station.show(BELT, photograph((BRACKET, *BRACKET_AT), (BRACKET, *CAM_AT, 30, 1.15), (LEVER, *LEVER_AT)))
    eventually(lambda: user.labels() == ["bracket", "unknown", "unknown"])
    user.click_at((CAM_AT[0] - 30, CAM_AT[1]))
    user.press("This is a bracket")
    expect(user.toasts).to_contain_text("bracket now has a further example.")
    eventually(lambda: user.labels() == ["bracket", "bracket", "unknown"])
    user.click_at(LEVER_AT)
    user.press("This is a bracket")
    expect(user.toasts).to_contain_text("another side (view 1)")
    expect(user.row("bracket")).to_have_count(3)
    expect(user.row("bracket").filter(has_text="view 1")).to_have_count(1)


def test_a_wrong_report_goes_when_the_user_says_that_it_is_not_the_part(station, user):
    station.teach("bracket", BRACKET_AT, tolerance="2")  # An inspected model is also named on a part that differs.
    notched = simulation.Part("notched", BRACKET.shape - shapely.Point(20, -45).buffer(12))
    station.show(BELT, photograph((BRACKET, *BRACKET_AT), (notched, *CAM_AT, 40)))
    expect(user.row("bracket")).to_have_count(2)
    user.click_at((CAM_AT[0] - 20, CAM_AT[1]))
    user.press("This is not a bracket")
    expect(user.toasts).to_contain_text("bracket now has a counter-example.")
    assert user.pose("bracket") == pytest.approx([*BRACKET_AT, 0], abs=1.5)


def test_the_preview_shows_the_part_without_its_neighbour_and_colour_tells_parts_apart(station, user):
    grey = photograph((BRACKET, *BRACKET_AT), (BRACKET, *CAM_AT), (LEVER, 250, 190))
    frame = np.dstack([grey] * 3)
    red, blue = frame[:280, :, 2], frame[280:, :, 0]
    red[:], blue[:] = grey.max(), grey.max()
    station.show(BELT, frame)
    eventually(lambda: (pixel := user.pixel((110, 120)))[0] > 1.5 * pixel[2])
    user.drag_box(BRACKET_AT)
    expect(user.message).to_contain_text("The outlined part will be learnt, with its colour.")
    expect(user.get_by_role("img", name="Close-up")).to_be_visible()
    assert grey[NEIGHBOUR_IN_BOX[::-1]] == grey[120, 110]
    eventually(lambda: user.pixel(NEIGHBOUR_IN_BOX)[0] < 0.6 * user.pixel((110, 120))[0])
    user.field("Name").fill("red bracket")
    user.save("Taught red bracket.")
    assert user.pose("red bracket") == pytest.approx([*BRACKET_AT, 0], abs=1.5)


def test_a_part_is_taught_with_a_mask_an_origin_and_a_pick_point(station, user):
    x, y = LEVER_AT
    user.drag_box(BRACKET_AT)
    user.press("Origin")
    user.click_at(BRACKET_AT)
    user.press("Pick point")
    user.click_at(BRACKET_AT)
    user.press("Box")
    user.drag_box(LEVER_AT)
    expect(user.field("Origin x")).to_have_value("")
    expect(user.field("Pick x")).to_have_count(0)
    user.press("Paint out")
    user.drag((x - 75, y - 75), (x - 65, y - 75))
    user.press("Origin")
    user.click_at((x + 20, y - 10))
    user.press("Pick point")
    user.drag((x, y), (x, y - 40))
    user.field("Name").fill(MARKUP)
    user.save(f"Taught {MARKUP}.")
    assert user.pose(MARKUP) == pytest.approx([x + 20, y - 10, 0], abs=1.5)
    lesson = station.library.lesson(MARKUP)
    assert (lesson.source.mask[5, 7], lesson.source.mask[80, 80]) == (0, 255)
    assert (*lesson.traits.picks[0].at, lesson.traits.picks[0].angle) == pytest.approx((x, y, 90), abs=2)


def test_a_part_is_taught_and_edited_under_a_lens_calibration(station, user):
    plate = shapely.box(-30, -20, 30, 20) - shapely.box(5, 0, 30, 20) - shapely.Point(-15, 0).buffer(7)
    pixels, world = CELL.calibration_points(4, 4)
    centre = world[np.argmin(np.linalg.norm(pixels - (200, 170), axis=1))]
    station.show(LENS, CELL.picture([place_in_world(plate, *centre, 0)]))
    user.watch(LENS)
    user.drag_box(CELL.project([centre])[0])
    user.press("Origin")
    user.click_at(CELL.project([centre])[0])
    user.field("Name").fill("plate")
    user.save("Taught plate.")
    assert user.pose("plate")[:2] == pytest.approx(centre, abs=0.7)
    expect(user.locator(".parts thead")).to_contain_text("x mm")

    source, moved = station.library.lesson("plate").source, centre + np.array([10, -5])
    user.edit("plate")
    user.press("Origin")
    user.click_at(CELL.project([moved])[0] - source.corner, source.picture.shape[1::-1])
    user.save("Saved plate.")
    user.open("Live")
    expect(user.locator("#live .badge")).to_have_text(f"{LENS} · live")
    expect(user.row("plate").locator("td").nth(2)).to_have_text(re.compile(rf"^({moved[0]:.0f}|{moved[0] - 1:.0f})\."))
    assert user.pose("plate")[:2] == pytest.approx(moved, abs=0.7)


def test_the_user_is_asked_about_each_model_that_is_replaced(station, user):
    for name in ("first", "second", "sheet-2"):
        station.teach(name, BRACKET_AT)
    before = station.library.revisions()
    expect(user.locator("#results")).to_contain_text("1 part")
    user.drag_box(LEVER_AT)
    user.field("Name").fill("first")
    user.field("A model has this name").select_option("replace")
    user.field("Name").fill("second")
    expect(user.button("Save")).to_be_disabled()
    expect(user.message).to_contain_text("choose what to do")
    user.field("A model has this name").select_option("replace")
    user.press("Save")
    expect(user.dialog.get_by_role("listitem")).to_have_text(["second"])
    user.answer("Cancel")

    user.drop("sheet.svg", SHEET_SVG)
    user.answer("Discard")
    expect(user.message).to_contain_text("needs a scale")
    user.field("Pixels for each mm").fill("3")
    expect(user.message).to_contain_text("first of 2 parts")
    user.press("Pick point")
    user.picture.click()
    expect(user.message).to_contain_text(re.compile("pick point.*one part", re.IGNORECASE))
    expect(user.button("Save")).to_be_disabled()
    user.press("Remove the pick point")
    expect(user.message).to_contain_text("first of 2 parts")
    user.press("Save")
    expect(user.dialog.get_by_role("listitem")).to_have_text(["sheet-2"])
    assert station.library.revisions() == before
    user.answer("Replace")
    expect(user.toasts).to_contain_text("Taught sheet-1, sheet-2.")
    assert before.items() - station.library.revisions().items() == {("sheet-2", before["sheet-2"])}


def test_a_drawing_takes_the_chosen_unit_and_its_origin_stays_where_it_is_clicked(station, user, tmp_path):
    drawing = ezdxf.new(units=ezdxf.units.M)
    corners = [(0, 0), (0.043, 0), (0.043, 0.012), (0.014, 0.012), (0.014, 0.035), (0, 0.035)]
    drawing.modelspace().add_lwpolyline(corners, close=True)
    drawing.saveas(tmp_path / "plate.dxf")
    user.drop("plate.dxf", (tmp_path / "plate.dxf").read_bytes())
    user.field("Pixels for each mm").fill("3")
    expect(user.message).to_contain_text("43.00 × 35.00 mm")
    user.field("Unit").select_option("ft")
    expect(user.message).to_contain_text("13.11 × 10.67 mm")
    user.field("Unit").select_option("")
    expect(user.message).to_contain_text("43.00 × 35.00 mm")
    user.picture.click()  # This is the middle of the part's bounding box.
    user.save("Taught plate.")
    assert station.library.lesson("plate").source.shape.anchor == pytest.approx((0.0215, 0.0175), abs=0.0003)


def test_work_survives_esc_a_dropped_file_and_a_restart_of_the_daemon(station, user):
    user.drag_box(LEVER_AT)
    user.field("Name").fill("lever")
    user.picture.press("Escape")
    user.answer("Keep it")
    user.drop("other.png", encode_picture(simulation.teach_picture(BRACKET)))
    user.answer("Keep it")
    user.drop("notes.txt", b"no picture")
    expect(user.toasts).to_contain_text("Not a PNG")

    station.pictures[BELT] = photograph((LEVER, *BARE_AT, 30))
    station.daemon.stop()
    user.open("Live")
    expect(user.locator("#live .badge")).to_contain_text(re.compile(r"not connected · \d+ s old"))
    station.daemon.start()
    station.daemon.wait_until_ready()
    expect(user.locator("#live .badge")).to_have_text(f"{BELT} · live")
    user.open("Teach")
    user.save("Taught lever.")
    source = station.library.lesson("lever").source
    x, y, width, height = source.roi
    assert np.array_equal(source.picture, SCENE[y : y + height, x : x + width])
    assert user.pose("lever") == pytest.approx([*BARE_AT, 30], abs=1.5)


def test_a_frozen_frame_stays_while_another_browser_freezes_many(station, user, visit):
    station.teach("bracket", BRACKET_AT)
    user.press("Freeze")
    expect(user.button("Go live")).to_be_visible()
    other = visit()
    other.evaluate(
        """async () => {
            const { request } = await import("./common/connection.js");
            for (let count = 0; count < 40; count++) await request("freeze", { camera: "<b>belt</b>" });
        }"""
    )
    user.click_at(BARE_AT)
    expect(user.locator("#findings")).to_contain_text("Nothing here")


def test_a_box_is_drawn_by_keyboard_and_by_touch(user):
    user.keyboard.press("t")
    expect(user.message).to_have_text("Drag a box round the part.")
    for key in ["Enter", *["Shift+ArrowRight", "Shift+ArrowUp"] * 8, "Enter"]:
        user.keyboard.press(key)
    expect(user.field("Box x")).to_have_value("320")
    touchscreen = user.context.new_cdp_session(user.page)

    def touch(*moments):
        for kind, places in zip(("touchStart", "touchMove", "touchEnd"), (*moments, []), strict=True):
            points = [dict(zip("xy", user.on_screen(np.add(place, 0.5)), strict=True)) for place in places]
            touchscreen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch([(219, 139)], [(419, 339)])
    expect(user.field("Box width")).to_have_value("200")
    touch([(279, 239), (359, 239)], [(239, 239), (399, 239)])
    expect(user.field("Box width")).to_have_value("200")
    touch([(219, 139)], [(419, 339)])
    expect(user.field("Box width")).to_have_value("100")
