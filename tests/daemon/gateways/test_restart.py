"""A daemon whose gateways have non-default settings, and which is killed while it runs."""

import subprocess
import time
from contextlib import closing

import pytest

from lineament.errors import LineamentError
from lineament_tools.bench.gateway_peers import Mosquitto, Plc, Subscriber, connect
from lineament_tools.bench.gateway_scene import picture
from tests.daemon.bench import eventually, free_port
from tests.daemon.gateways import peers
from tests.daemon.gateways.peers import hung_up, needs_mosquitto
from tests.daemon.gateways.table import restart, table_bench

pytestmark = needs_mosquitto

HOLD_S = 1.5
PASSWORD = "open sesame"


@pytest.fixture(scope="module")
def guarded(scene_folder, tmp_path_factory):
    """Yield a daemon whose broker requires TLS, a client certificate and a password."""
    folder, text, modbus = tmp_path_factory.mktemp("guarded"), free_port(), free_port()
    pem = folder / "both.pem"
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=cell -keyout - -addext"
    pem.write_bytes(subprocess.check_output([*certify.split(), "subjectAltName=IP:127.0.0.1"], stderr=subprocess.PIPE))
    subprocess.run(["mosquitto_passwd", "-c", "-b", folder / "users", "cell", PASSWORD], check=True)
    settings = f"cafile {pem}\ncertfile {pem}\nkeyfile {pem}\nrequire_certificate true\npassword_file {folder}/users"
    broker, shared = (
        Mosquitto(folder, settings),
        f'unit = "px", cameras = ["bare"], hold_s = {HOLD_S}, timeout_ms = 9000',
    )
    modbus_settings = 'word_order = "low-first", keep_on_reconnect = true'
    tables = f"""
        gateways.text = {{ listen = "localhost:{text}", line_end = "cr", {shared} }}
        gateways.modbus = {{ listen = "127.0.0.1:{modbus}", {modbus_settings}, {shared} }}
        [gateways.mqtt]
        broker = "127.0.0.1:{broker.port}"
        format = "msgpack"
        all_parts = true
        username = "cell"
        password = "{PASSWORD}"
        tls = true
        ca = "both.pem"
        certificate = "both.pem"
    """

    def prepare(client):
        client.tls_set(str(pem), str(pem))
        client.username_pw_set("cell", PASSWORD)

    with table_bench(scene_folder, folder, tables) as bench:
        eventually(lambda: "cannot be reached: Connection refused" in bench.problems())
        with closing(broker.start()), closing(Subscriber(broker.port, "lineament", True, prepare)) as bench.client:
            bench.client.wait("status", online=True)
            bench.text, bench.modbus = text, modbus
            yield bench


def test_pixels_for_a_while(guarded):
    with connect(guarded.text) as robot:
        with guarded.streaming("bare", picture("good")):
            robot.sendall(b"TRIGGER 1\r")
            line = robot.recv(100)
            with closing(Plc(guarded.modbus, unit=17)) as plc:
                plc.cycle(1)
        with closing(Plc(guarded.modbus)) as plc:
            low, high = plc.get(112, 2)
            xs = [
                pytest.approx(part["picks"][0]["x"], abs=0.01)
                for part in guarded.ask("bare", picture("good"))["detections"]
            ]
            assert line.endswith(b")\r")
            assert float(line.split(b",")[4]) in xs
            assert (high << 16 | low) / 1000 in xs
            time.sleep(HOLD_S)
            assert plc.get(102, 18) == [1, peers.NOT_CURRENT, *[0] * 16]
        robot.sendall(b"NEXT 2\r")
        assert robot.recv(100).startswith(b"(15,2,0,")


def test_all_parts_in_msgpack(guarded):
    result = guarded.client.wait("result/table", seq=guarded.ask("table", picture())["seq"])
    assert [part["pickable"] for part in result["detections"]] == [True, True, True, False]


def test_only_the_numbers_reload(guarded):
    original = guarded.config.read_text()
    guarded.config.write_text(original.replace('"cr"', '"lf"'))
    with pytest.raises(LineamentError, match="gateways needs a restart"):
        guarded.request("reload")
    guarded.config.write_text(original.replace('"top plate" = 3', '"top plate" = 4'))
    guarded.request("reload")
    with guarded.streaming("bare", picture("good")), closing(Plc(guarded.modbus)) as plc:
        plc.cycle(1)
        assert plc.get(110) == [4]


def test_the_daemon_may_be_killed_and_stopped(guarded):
    client = guarded.client
    client.send({"op": "select", "id": 1, "camera": "table", "models": ["70"]}, retain=True)
    assert client.wait("reply", id=1)["ok"]
    with connect(guarded.text) as robot:
        robot.sendall(b"TRIGGER 1\r")
        restart(guarded)
        assert hung_up(robot)
    client.wait("status", online=False)
    client.wait("status", online=True)
    assert client.ask("status")["cameras"]["table"]["models"] is None  # the retained request is an old one
    with closing(Plc(guarded.modbus)) as plc, connect(guarded.text) as robot:
        assert plc.signals == peers.READY
        with guarded.streaming("bare", picture("good")):
            assert plc.cycle(2)[:2] == [2, peers.PART]
            robot.sendall(b"TRIGGER 2\r")
            assert robot.recv(100).startswith(b"(1,2,2,")
        plc.put(0, 1)
        robot.sendall(b"TRIGGER 3\r")
        assert guarded.daemon.stop() == 0
    client.wait("status", online=False)
    assert PASSWORD not in guarded.daemon.log.read_text()
