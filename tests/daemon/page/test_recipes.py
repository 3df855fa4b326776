"""Setting up recipes on the page, switching them, and what they add to the live screen."""

import re

import numpy as np
import pytest
import shapely
from playwright.sync_api import expect

from lineament import Pose
from lineament_tools import simulation
from tests.daemon.bench import eventually
from tests.daemon.page.station import BELT, BRACKET, BRACKET_AT, CAM, CAM_AT, LEVER, LEVER_AT, photograph

AS_TAUGHT = Pose(0, 0)
CLAMP = (simulation.part(5, size=90), 560, 400)


@pytest.fixture
def recipes(station):
    """Teach the belt's three parts, and yield a function that returns the recipes by name."""
    for name, at in (("bracket", BRACKET_AT), ("lever", LEVER_AT), ("cam", CAM_AT)):
        station.teach(name, at)

    def recipes():
        return {entry["name"]: entry for entry in station.control("recipes")["recipes"]}

    yield recipes
    station.control("recipe", camera=BELT, name="")
    for name, entry in recipes().items():
        if entry["stored"]:
            station.control("remove_recipe", name=name)


def start_recipe(user, name):
    user.open("Recipes")
    expect(user.locator("#recipes .badge")).to_have_text(f"{BELT} · live")
    user.press("New recipe")
    expect(user.locator("#recipe-message")).to_have_text("Give the recipe a name.")
    user.keyboard.type(name)


def card(user, name):
    return user.locator("#recipe-cards").get_by_label(name, exact=True)


def test_a_feeder_is_set_up_with_zones_switched_to_and_counted(recipes, station, user):
    start_recipe(user, "<i>feeder</i>")
    user.field("Number for a PLC").fill("9")
    for model in ("bracket", "cam"):
        user.press("Add a model")
        user.keyboard.type(model)
    user.field("Expected count").first.fill("1")
    user.drag((19.5, 19.5), (399.5, 459.5))
    user.field("Zone name").fill("plate")
    user.press("Polygon zone")
    for corner in ((220, 270), (390, 270), (300, 470), (220, 270)):
        user.click_at(corner)
    user.field("Ignore").last.check()
    user.press("Move corners")
    user.drag((390, 270), (395, 260))
    user.picture.press("Escape")
    user.answer("Keep it")
    user.press("Save")
    expect(user.locator("#recipe-message")).to_have_text("The recipe 'fixed' already has the number 9")
    user.field("Number for a PLC").fill("2")
    user.save("Saved the recipe <i>feeder</i>.")

    recipe = recipes()["<i>feeder</i>"]["recipe"]
    plate, ignored = recipe["job"]["zones"]
    assert (recipe["number"], sorted(recipe["search"]["models"])) == (2, ["bracket", "cam"])
    assert (recipe["job"]["expect"], plate["box"], ignored["ignore"]) == ({"bracket": 1}, [20, 20, 380, 440], True)
    assert np.array(ignored["polygon"]) == pytest.approx(np.array([(220, 270), (395, 260), (300, 470)]), abs=1)

    user.open("Live")
    user.locator("#recipe-choice").select_option("<i>feeder</i>")
    user.answer("Switch")
    expect(user.locator(".verdict")).to_have_text("Pass")
    expect(user.locator(".zones tbody td")).to_contain_text(["plate", "1", "1", "0"])
    eventually(lambda: user.labels() == ["bracket", "plate: 1", "zone: ignored"])
    for at, cause in ((CAM_AT, "ignores the zone zone"), (LEVER_AT, "outside the recipe's zones")):
        user.click_at(at)
        expect(user.locator("#findings")).to_contain_text(cause)
    user.press("Go live")

    station.control("counters", camera=BELT, reset=True)
    station.control("trigger", camera=BELT, timeout_ms=10_000)
    triggers = user.locator(".counters tr", has_text="triggers")
    expect(triggers.locator("td")).to_contain_text(["1", "0"])
    user.press("Reset")
    user.answer("Reset")
    expect(triggers).to_have_count(0)
    station.control("recipe", camera=BELT, number=9)
    expect(user.locator("#recipe-choice")).to_have_value("fixed")


def test_a_kit_is_taught_and_its_slots_and_zones_follow_the_anchor(recipes, station, user):
    def show_tray(*parts, tray=AS_TAUGHT):
        moved = [(part, *tray.place(at), tray.angle) for part, at in ((BRACKET, BRACKET_AT), *parts)]
        station.show(BELT, photograph(CLAMP, *moved))
        names = {part.name for part, _ in parts}
        eventually(lambda: {"lever", "cam"} & {*user.labels()} == names)

    start_recipe(user, "kit")
    show_tray()
    user.press("Anchor")
    user.click_at(BRACKET_AT)
    user.press("Teach the anchor")
    expect(user.toasts).to_contain_text("Taught the anchor.")
    user.press("Teach the empty scene")
    expect(user.toasts).to_contain_text("Taught the empty scene.")

    # The zone is drawn while the tray lies elsewhere.
    moved = Pose(5, 25, 4)
    show_tray((LEVER, LEVER_AT), (CAM, CAM_AT), tray=moved)
    user.press("Box zone")
    user.drag((29.5, 19.5), (629.5, 469.5))
    user.field("Angle tolerance, in degrees").fill("7")
    user.press("Teach slots from a good kit")
    expect(user.toasts).to_contain_text("Taught 2 slots.")
    user.field("Slot name").first.fill("top")
    user.save("Saved the recipe kit.")
    slots = recipes()["kit"]["recipe"]["job"]["slots"]
    assert [(slot["name"], slot["model"], slot["tolerance_deg"]) for slot in slots] == [
        ("top", "lever", 7),
        ("2", "cam", 7),
    ]

    user.press("Run", card(user, "kit"))
    user.answer("Switch")
    expect(card(user, "kit")).to_contain_text("running")
    (zone,) = station.control("trigger", camera=BELT, timeout_ms=10_000)["result"]["zones"]
    assert shapely.Polygon(zone["polygon"]).hausdorff_distance(shapely.box(29.5, 19.5, 629.5, 469.5)) < 1
    user.open("Live")
    expect(user.locator(".verdict")).to_have_text("Pass")
    expect(user.locator("#results")).to_contain_text(re.compile(r"Anchor15\d\.\d\d, 12\d\.\d\d px"))
    show_tray((CAM, LEVER_AT))
    expect(user.locator(".slots li")).to_have_text(["top leverwrong part: cam", "2 camempty"])
    expect(user.locator(".verdict")).to_contain_text("Slot top: wrong part")
    eventually(lambda: {"top: wrong part", "2: empty", "anchor"} <= {*user.labels()})
    user.click_at(LEVER_AT)
    expect(user.locator("#findings .bad")).to_contain_text(re.compile("cam has failed in the slot top.*for a lever"))


def test_what_the_configuration_sets_is_locked_and_what_the_form_lacks_is_kept(recipes, station, user):
    stored = {"search": {"min_visible": 0.5}, "job": {"conveyor": {"encoder_modulus": 4096}, "order": "pick"}}
    station.control("save_recipe", name="fixed", recipe=stored)
    before = recipes()["fixed"]["recipe"]
    user.open("Recipes")
    expect(user.button("Remove", card(user, "fixed"))).to_be_visible()
    user.press("Edit", card(user, "fixed"))
    for locked in (user.field("Zone name"), user.field("Number for a PLC"), user.button("Box zone")):
        expect(locked).to_be_disabled()
    user.get_by_text("Picking, conveyor and exposure").click()
    user.field("Clearance").fill("5")
    user.save("Saved the recipe fixed.")
    assert recipes()["fixed"]["recipe"] == before | {"job": before["job"] | {"clearance": 5}}
