"""A model's life on the page: editing, renaming, exporting, importing, removing and undoing."""

import re

import pytest
from playwright.sync_api import expect

from lineament import Library
from tests.daemon.page.station import BELT, BRACKET_AT, CAM_AT, LENS, LEVER_AT, box_around

REGION_SIZE = (160, 160)
HOLE_IN_REGION = (45, 60)
TOP_EDGE_IN_REGION = 35


def test_a_model_is_edited_and_renamed_in_the_view_that_taught_it(station, user):
    station.teach("bracket", BRACKET_AT, picks=["a=b=origin jaws 30 12x4 reversible"], min_confidence=0.5)
    for at, role in ((BRACKET_AT, "add"), (CAM_AT, "counter_example")):
        station.control("teach", camera=BELT, name="bracket", roi=box_around(at), **{role: True})
    before = station.library.lesson("bracket")
    user.edit("bracket")
    expect(user.button("Save")).to_be_disabled()
    expect(user.locator("#examples button")).to_have_text(["0: View 0", "1: View 0", "2: Counter-example"])
    user.press("2: Counter-example")
    expect(user.button("Origin")).to_be_disabled()
    user.press("0: View 0")
    expect(user.locator("#teach .badge")).to_have_text("bracket · example 0")
    user.field("Drop example 1").check()
    user.field("Name").fill("angle bracket")
    user.press("Origin")
    user.click_at(HOLE_IN_REGION, REGION_SIZE)
    user.press("Add a pick point")
    user.click_at((100, 50), REGION_SIZE)
    user.press("Gauge")
    user.click_at(HOLE_IN_REGION, REGION_SIZE)
    # The tilted camera would see this picture's hole as an ellipse.
    expect(user.message).to_contain_text(re.compile(f"the hole at .* is not round, as the camera {LENS} would see it"))
    user.field("What the gauge measures").select_option("distance hole edge")
    user.click_at((HOLE_IN_REGION[0], TOP_EDGE_IN_REGION), REGION_SIZE)
    expect(user.locator("#gauges output")).to_have_text("The taught part measures 25.0 px.")
    expect(user.message).to_contain_text("Give the lower and the upper limit of “gauge”.")
    expect(user.message).to_be_in_viewport(ratio=1)
    expect(user.button("Save")).to_be_disabled()
    user.field("Lower limit").fill("24")
    user.field("Upper limit").fill("25.5")
    user.field("Tolerance").fill("3")
    user.get_by_text("How it may appear").click()
    user.field("It may lie face down").check()
    user.save("Saved angle bracket.")

    assert station.library.names() == ["angle bracket"]
    after = station.library.lesson("angle bracket")
    assert (after.options.flip, after.options.min_confidence, str(after.traits.tolerance)) == (True, 0.5, "3px")
    assert [example.counter for example in after.examples] == [True]
    assert after.traits.picks[0] == before.traits.picks[0]
    assert after.traits.picks[1].at == pytest.approx((160, 80), abs=0.5)
    user.open("Live")
    expect(user.row("angle bracket")).to_contain_text("pass")
    assert user.pose("angle bracket") == pytest.approx([105, 90, 0], abs=0.6)

    user.edit("angle bracket")
    expect(user.message).to_contain_text("Nothing has been changed yet.")
    station.control("edit", name="angle bracket", tolerance="4")
    user.field("Upper limit").fill("26")
    user.press("Save")
    user.answer("Save my changes")
    expect(user.locator("#library")).to_be_visible()
    traits = station.library.lesson("angle bracket").traits
    assert (str(traits.tolerance), traits.gauges[0].high) == ("4px", 26)


def test_each_view_gets_its_own_origin_and_pick_points(station, user):
    station.teach("bracket", BRACKET_AT, picks=["front=origin"])
    station.control("teach", camera=BELT, name="bracket", roi=box_around(LEVER_AT), add=True)
    left, top, *_ = box_around(LEVER_AT)
    user.edit("bracket")
    user.press("1: View 1")
    expect(user.field("Pick name")).to_have_count(0)
    user.press("Origin")
    expect(user.button("Gauge")).to_be_disabled()
    user.click_at((60, 70), REGION_SIZE)
    user.press("Add a pick point")
    user.click_at((90, 80), REGION_SIZE)
    user.press("0: View 0")
    expect(user.field("Pick name")).to_have_value("front")
    user.field("Pick name").fill("face")
    user.save("Saved bracket.")
    lesson = station.library.lesson("bracket")
    assert [*map(str, lesson.traits.picks)] == ["face=origin"]
    assert lesson.examples[0].source.origin == pytest.approx((left + 60, top + 70), abs=0.5)
    assert lesson.traits.picks_of(1)[0].at == pytest.approx((left + 90, top + 80), abs=0.5)
    user.edit("bracket")
    user.press("1: View 1")
    expect(user.field("Pick name")).to_have_value("pick")
    expect(user.message).to_contain_text("Nothing has been changed yet.")


def test_a_stored_mask_is_kept_when_more_is_painted_out(station, user):
    user.drag_box(BRACKET_AT)
    user.press("Paint out")
    user.click_at((65, 35))
    user.field("Name").fill("bracket")
    user.save("Taught bracket.")
    user.edit("bracket")
    user.press("Paint out")
    user.click_at((150, 150), REGION_SIZE)
    user.save("Saved bracket.")
    assert station.library.lesson("bracket").source.mask[(5, 80, 150), (5, 80, 150)].tolist() == [0, 255, 0]


def test_models_are_exported_and_imported_with_a_question_about_each_conflict(station, user, tmp_path):
    for name, at in (("bracket", BRACKET_AT), ("cam", CAM_AT), ("lever", LEVER_AT)):
        station.teach(name, at)
    exported = station.library.revisions()
    user.open("Library")
    with user.expect_download() as download:
        user.press("Export 3 models")
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    assert Library(file).revisions() == exported

    station.control("remove", models=["lever"])
    for name in ("bracket", "cam"):
        station.control("edit", name=name, flip=True)
    edited = station.library.revisions()
    user.locator("#import-file-input").set_input_files(file)
    expect(user.dialog.get_by_role("listitem")).to_have_text(["bracket", "cam"])
    user.dialog.get_by_label("cam").check()
    user.answer("Import")
    expect(user.toasts).to_contain_text("Imported cam, lever.")
    assert station.library.revisions() == exported | {"bracket": edited["bracket"]}


def test_undo_loses_nothing(station, visit, network):
    names = ["one", "two", "three", "four"]
    for name in names:
        station.teach(name, BRACKET_AT)
    before = station.library.revisions()
    user = visit(network.port)
    user.open("Library")
    for name in names:
        user.field(f"Select {name}").check()
        user.press("Remove 1 model")
        user.answer("Remove")
        expect(user.toasts).to_contain_text(f"Removed {name}.")

    def undo(name):
        user.press("Undo", user.locator("#changes li", has_text=f"Removed {name}").first)

    network.cut()
    expect(user.locator("#state")).to_have_text("Not connected")
    undo("one")
    expect(user.toasts).to_contain_text("not connected")
    network.up = True
    expect(user.locator("#state")).not_to_have_text("Not connected")
    undo("one")
    expect(user.toasts).to_contain_text("Restored one.")
    assert station.library.revision("one") == before["one"]

    station.teach("two", LEVER_AT)
    theirs = station.library.revision("two")
    expect(user.locator("#changes li").first).to_contain_text("Taught two")
    undo("two")
    user.answer("Keep both")
    expect(user.toasts).to_contain_text("Restored two (restored 1).")
    assert station.library.revision("two") == theirs
    assert station.library.lesson("two (restored 1)").source.roi == tuple(box_around(BRACKET_AT))


def test_cards_of_long_names_that_start_alike_can_be_told_apart(station, user):
    start, end = "Customer Northwind, assembly 4711, sheet metal bracket", "revision of January, zinc plated"
    for name in (f"{start} left, {end}", f"{start} right, {end}", f"{start[:48]} tab no. 00000001"):
        station.teach(name, BRACKET_AT)
    user.keyboard.press("/")
    titles = user.locator(".card strong")
    expect(titles).to_contain_text([" tab", " left", " right"])
    assert titles.evaluate_all("titles => titles.every((each) => each.scrollWidth <= each.clientWidth)")
    user.keyboard.type("RIGHT northwind")
    expect(titles).to_have_count(1)
