from contextlib import ExitStack, closing

import pytest

from lineament_tools.bench.gateway_peers import MOSQUITTO, Mosquitto
from lineament_tools.bench.gateway_scene import picture, write_library_and_calibration
from tests.daemon.bench import eventually, free_port
from tests.daemon.gateways.table import table_bench


@pytest.fixture(scope="session")
def scene_folder(tmp_path_factory):
    write_library_and_calibration(folder := tmp_path_factory.mktemp("scene_folder"))
    return folder


@pytest.fixture(scope="session")
def station(scene_folder, tmp_path_factory):
    """Yield one daemon with every gateway switched on."""
    folder, ports = tmp_path_factory.mktemp("gateways"), {"text": free_port(), "modbus": free_port()}
    shared = 'allow = ["127.0.0.1", "127.0.1.0/24"], cameras = ["table", "bare", "stuck"], timeout_ms = 1500'
    tables = [f'gateways.{kind} = {{ listen = "127.0.0.1:{port}", {shared} }}' for kind, port in ports.items()]
    with ExitStack() as stack:
        broker = MOSQUITTO and stack.enter_context(closing(Mosquitto(folder).start()))
        if broker:
            tables.append(f'gateways.mqtt = {{ broker = "127.0.0.1:{broker.port}", prefix = "plant/cell" }}')
        bench = stack.enter_context(table_bench(scene_folder, folder, "\n".join(tables)))
        bench.ports, bench.broker = ports, broker
        yield bench


@pytest.fixture
def cell(station):
    """Yield the shared daemon, and leave it healthy and with nothing selected afterwards."""
    yield station
    station.request("select", camera="table")
    for camera, status in station.request("status")["cameras"].items():
        if status["state"] in ("frozen", "failing"):
            station.ask(camera, picture("none"))
    eventually(lambda: not station.problems())
