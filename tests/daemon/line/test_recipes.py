"""Recipes in a running daemon: setting them up, switching them, and what a switch withdraws."""

import json
import threading
import time
from contextlib import closing, contextmanager

import pytest

from lineament import Library, LineamentError, Pose
from lineament.files.pictures import write_picture
from lineament_daemon import client
from lineament_daemon.config.file import load_config
from lineament_tools.bench import gateway_peers as peers
from lineament_tools.bench.daemon_rig import eventually
from lineament_tools.line_trial.station import MODEL_NUMBERS, TRAY
from lineament_tools.simulation import Placed, kits, photograph
from tests.daemon.bench import names
from tests.daemon.gateways.peers import BAD_REQUEST, NO_MORE, NOT_CURRENT, OK, PART, REFUSED

TABLE = photograph(
    [Placed(part, Pose(x, 200)) for part, x in ((kits.NUT, 100), (kits.NUT, 230), (kits.LEVER, 400))], kits.FRAME_SIZE
)
NUTS, LEVERS = 21, 22
RECIPE_REFUSED = 256


@pytest.fixture
def line(rig):
    """Yield the daemon with a recipe for nuts and one for levers, and leave the tray without a recipe."""
    zones = [{"name": "left", "box": [0, 0, 300, 480]}, {"name": "right", "box": [300, 0, 340, 480]}]
    rig.request = request = rig.daemon.request
    request("save_recipe", name="nuts", recipe={"number": NUTS, "search": {"models": ["nut"]}, "job": {"zones": zones}})
    request("save_recipe", name="levers", recipe={"number": LEVERS, "search": {"models": ["lever"]}})
    request("recipe", camera=TRAY, number=0)
    yield rig
    request("recipe", camera=TRAY, number=0)


@contextmanager
def streaming(rig, image):
    """Send the tray's picture whenever the last has its result. Yield the list of results."""
    stop, results = threading.Event(), []

    def stream():
        while not stop.is_set():
            results.append(rig.frames.ask(TRAY, image, time_ns=time.time_ns()))

    thread = threading.Thread(target=stream)
    thread.start()
    try:
        yield results
    finally:
        stop.set()
        thread.join()


@pytest.fixture
def robot(line):
    with closing(peers.Robot(line.ports["text"])) as robot, streaming(line, TABLE):
        assert robot.ask(f"CAMERA 1 {TRAY}").status == OK
        yield robot


@pytest.fixture
def plc(line):
    with closing(peers.Plc(line.ports["modbus"], unit=2)) as plc, streaming(line, TABLE):
        plc.put(0, *[0] * 40)
        yield plc
        plc.put(0, *[0] * 40)


def test_each_result_names_its_recipe_and_a_switch_clears_the_overrides(line):
    assert "recipe" not in line.frames.ask(TRAY, TABLE)
    assert client.switch_recipe("nuts", TRAY, line.daemon.control) == "nuts"
    result = line.frames.ask(TRAY, TABLE, encoder=7)
    assert (result["recipe"], result["encoder"], names(result)) == ("nuts", 7, ["nut", "nut"])
    assert client.Report.from_map(result).as_map() == result
    line.request("select", camera=TRAY, models=["lever", "nut"])
    assert names(line.frames.ask(TRAY, TABLE, encoder=7)) == ["lever", "nut", "nut"]
    assert line.request("recipe", camera=TRAY, number=NUTS) == {
        "ok": True,
        "camera": TRAY,
        "name": "nuts",
        "number": NUTS,
    }
    assert names(line.frames.ask(TRAY, TABLE, encoder=7)) == ["nut", "nut"]


def test_no_result_of_the_old_recipe_follows_a_switch(line):
    with streaming(line, TABLE) as results:
        for recipe in ["nuts", "levers"] * 10:
            line.request("recipe", camera=TRAY, name=recipe)
            published = len(results) + 1  # One result may have been on its way.
            eventually(lambda count=published: len(results) > count)
            assert {each["recipe"] for each in results[published:]} == {recipe}
    assert {(each["recipe"], *set(names(each))) for each in results if "recipe" in each} == {
        ("nuts", "nut"),
        ("levers", "lever"),
    }


def test_a_camera_can_be_switched_before_its_first_frame_and_a_lost_reply_loses_no_part(line):
    assert "has sent a frame yet" in line.request("recipe", camera="new", name="nuts")["warning"]
    assert line.request("take", camera="new")["part"] is None
    line.frames.ask("new", TABLE, time_ns=5, encoder=9)
    first = line.request("take", camera="new", id=1)["part"]
    assert (first["model"], first["time_ns"], first["encoder"], first["recipe"]) == ("nut", 5, 9, "nuts")
    second = client.take("new", line.daemon.control, robot="b")
    assert line.request("take", camera="new", id=1)["part"] == first
    assert {round(first["x"]), round(second.x)} == {100, 230}
    line.frames.ask("new", TABLE, time_ns=6, encoder=9)
    assert line.request("take", camera="new", id=2)["part"] is None
    counters = line.request("counters", camera="new", reset=True)["counters"]
    assert (counters["parts"], counters["queue"]["taken"]) == ({"nut": {"pass": 2, "fail": 0, "unseen": 0}}, 2)
    assert line.request("status")["cameras"]["new"]["counters"]["parts"] == {}


def test_an_edit_of_the_active_recipe_applies_at_once(line):
    line.request("recipe", camera="edited", name="levers")
    line.frames.ask("edited", TABLE)
    line.request("save_recipe", name="levers", recipe={"number": LEVERS, "search": {"models": ["nut"]}})
    assert line.request("take", camera="edited")["part"] is None
    assert names(line.frames.ask("edited", TABLE)) == ["nut", "nut"]
    with pytest.raises(LineamentError, match="camera edited uses the recipe 'levers'"):
        line.request("remove_recipe", name="levers")
    line.request("recipe", camera="edited", name="")
    line.request("remove_recipe", name="levers")
    assert "levers" not in [each["name"] for each in line.request("recipes")["recipes"]]


def test_a_stored_recipe_adds_to_a_configured_one_and_follows_a_renamed_model(line):
    entry = line.request("save_recipe", name="conveyor", recipe={"number": 9, "exposure_us": 500})
    assert (entry["number"], entry["recipe"]["exposure_us"], entry["configured"]) == (
        1,
        500,
        ["number", "job.conveyor"],
    )
    line.request("remove_recipe", name="conveyor")
    library = Library(line.folder / "parts.db")
    library.rename("nut", "hex")
    try:
        eventually(lambda: "it has been renamed 'hex'" in " ".join(line.request("status")["problems"]))
        line.request("recipe", camera=TRAY, name="nuts")
        assert names(line.frames.ask(TRAY, TABLE)) == ["hex", "hex"]
    finally:
        library.rename("hex", "nut")
        eventually(lambda: "nut" in line.request("models")["models"])


@pytest.mark.parametrize(
    ("op", "fields", "cause"),
    [
        ("recipe", {"camera": TRAY, "name": "none"}, "there is no recipe 'none'"),
        ("recipe", {"camera": TRAY, "number": 999}, "no recipe has the number 999"),
        ("recipe", {"camera": TRAY, "recipe": "nuts"}, "unknown key 'recipe'"),
        ("recipe", {"camera": "uncalibrated", "name": "gearbox"}, "is in mm, which needs"),
        ("save_recipe", {"name": "a", "recipe": {"number": NUTS}}, "'nuts' already has the number"),
        ("save_recipe", {"name": "a", "recipe": {"job": {"zone": []}}}, "unknown key job.zone"),
        ("save_recipe", {"name": "a", "recipe": {"job": 3}}, "job: input should be"),
        ("save_recipe", {"name": "a", "recipe": {"search": {"models": ["bolt"]}}}, "search.models names 'bolt'"),
        ("save_recipe", {"name": "", "recipe": {}}, "a recipe needs a name"),
        ("remove_recipe", {"name": "conveyor"}, "is in the configuration file"),
        ("teach_anchor", {"name": "a", "camera": TRAY, "models": ["nut"]}, "shows 2 of 'nut', and the anchor needs 1"),
        ("teach_anchor", {"name": "a", "camera": TRAY, "at": [[600, 400]]}, "no part was found at 600,400"),
        ("take", {"camera": TRAY, "models": ["bolt"]}, "there is no model 'bolt'"),
        ("take", {"camera": TRAY, "model": "bolt"}, "'model'"),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(line, op, fields, cause):
    line.request("recipe", camera=TRAY, name="nuts")
    line.frames.ask(TRAY, TABLE)
    before = line.request("recipes")
    with pytest.raises(LineamentError, match=cause):
        line.request(op, **fields)
    assert line.request("recipes") == before


def test_a_switch_by_anyone_withdraws_a_robots_parts_and_its_selection(line, robot):
    assert robot.ask("RECIPE 2 nuts")[:3] == (OK, 2, NUTS)
    assert robot.ask("SELECT 3 nut lever").status == OK
    assert robot.ask("TRIGGER 4").count == 3
    assert robot.ask("ZONE 5 1")[:6] == (OK, 5, 2, 2, 0, 0)
    assert [robot.ask(line).status for line in ("ZONE 6 3", "SLOT 7 1", "AGE 8")] == [NO_MORE, NO_MORE, NOT_CURRENT]
    line.request("recipe", camera=TRAY, name="levers")
    assert [robot.ask(line).status for line in ("NEXT 9", "ZONE 10 1")] == [NOT_CURRENT] * 2
    assert robot.ask("TRIGGER 11")[:4] == (PART, 11, 1, MODEL_NUMBERS["lever"])
    assert robot.ask("RECIPE 12")[:3] == (OK, 12, LEVERS)


@pytest.mark.parametrize(("command", "status"), [("RECIPE 2 bolts", REFUSED), ("RECIPE nuts", BAD_REQUEST)])
def test_after_a_failed_switch_a_robot_gets_no_part_of_the_old_product(robot, command, status):
    assert robot.ask(command).status == status
    assert [robot.ask(line).status for line in ("TRIGGER 3", "TAKE 4")] == [REFUSED] * 2
    assert robot.ask(f"RECIPE 5 {LEVERS}").status == OK
    assert robot.ask("TRIGGER 6").status == PART


def test_one_register_switches_and_echoes(line, plc):
    plc.put(10, MODEL_NUMBERS["lever"])
    plc.put(0, peers.TRIGGER, 5, NUTS)
    eventually(lambda: plc.signals & peers.DONE)
    assert (plc.get(102, 6), plc.get(10)) == ([5, PART, 0, 2, 0, NUTS], [0])
    assert plc.get(2400, 4) + plc.get(2410, 4) == [2, 2, 0, 0, 0, 0, 0, 1]
    plc.put(0, 0, 5, NUTS)
    assert plc.get(103) == [PART]
    line.request("recipe", camera=TRAY, name="levers")
    assert plc.get(103, 5) == [NOT_CURRENT, 0, 0, 0, LEVERS]
    plc.put(2, 999)
    assert plc.cycle(6)[:2] == [6, REFUSED]
    assert plc.signals & RECIPE_REFUSED
    plc.put(2, LEVERS)
    assert plc.cycle(7)[:4] == [7, PART, 0, 1]
    assert plc.read_holding_registers(1999, count=2, device_id=2).isError()


def test_the_command_line_sets_up_a_kit(line, run, tmp_path):
    def recipe(*arguments):
        outcome = run("recipe", *arguments, "--control", line.daemon.control)
        assert outcome.code == 0, outcome
        return outcome.out

    write_picture(tmp_path / "empty.png", kits.kit(None).image)
    line.frames.ask(TRAY, kits.kit("hinge", seed=1).image)
    recipe("save", "own", "--number", 30, "--clearance", "1mm", "--ignore", "label", "600,0,40,40")
    recipe("teach-anchor", "own", "--camera", TRAY, "--model", "fiducial", "--model", "fiducial")
    recipe("teach-empty", "own", "--camera", TRAY, "--picture", tmp_path / "empty.png")
    assert "slot 2: plate" in recipe("teach-slots", "own", "--camera", TRAY, "--tolerance", "5mm")
    (tmp_path / "own.json").write_text(shown := recipe("show", "own"))
    recipe("save", "own", "--from", tmp_path / "own.json")
    assert json.loads(recipe("show", "own")) == json.loads(shown)
    assert recipe("switch", "30", "--camera", TRAY) == f"{TRAY}: own\n"
    assert "30  own: all models; 1 zones; 4 slots; anchor; empty scene  (active on tray)" in recipe("list")
    assert line.frames.ask(TRAY, kits.kit("hinge", seed=2).image)["verdict"]["pass"]
    assert "recipe: own" in run("status", "--control", line.daemon.control).out
    assert json.loads(run("take", "--camera", "idle", "--control", line.daemon.control).out) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("recipes.a.job.clearance = true", "recipes.a: job.clearance"),
        ("recipes.a.serach.models = []", "recipes.a: unknown key serach"),
        ("recipes = { a.number = 1, b.number = 1 }", "'a' and 'b' both have the number 1"),
        ("recipes.a.number = 70000", "between 1 and 65535"),
    ],
)
def test_a_bad_recipe_in_the_configuration_is_refused(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(f'library = "a"\n{text}')
    with pytest.raises(LineamentError, match=cause):
        load_config(tmp_path / "c.toml", {})
