"""CURVE and the HTTP token, against one daemon on loopback."""

import stat
import time
import urllib.error
import urllib.request
from types import SimpleNamespace

import msgpack
import pytest
import zmq

from lineament import Library
from lineament.errors import LineamentError
from lineament_daemon.client import NoAnswer, request, subscribe
from lineament_daemon.keys import ClientKeys, make_keys, read_pair
from lineament_daemon.protocol import HEARTBEAT_TOPIC
from lineament_daemon.transport.sockets import bind, connect, open_socket
from lineament_tools.driver.daemon_process import LaunchedDaemon
from tests.daemon.bench import WAIT_LIMIT_S, assert_truth, eventually, free_port

TOKEN = "0123456789abcdef"
CONFIG = """
results = {{ bind = "{results}", curve = true }}
control = {{ bind = "{control}", curve = true }}
keys = {{ secret = "daemon.key_secret", clients = {clients} }}
http = {{ listen = "127.0.0.1:{port}", token = "{token}" }}
defaults.silent_after_s = 0
[frames]
connect = {cameras}
keys = {keys}
"""


@pytest.fixture(scope="module")
def secured(shared_library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    for name in ("daemon", "robot", "revocable", "unlisted", "camera"):
        make_keys(folder / name)
    ends = {end: f"tcp://127.0.0.1:{free_port()}" for end in ("frames", "results", "control")}
    secured = SimpleNamespace(**ends, folder=folder, port=free_port())
    secured.keys = lambda name: ClientKeys.read(folder / f"{name}.key_secret", folder / "daemon.key")

    def configure(clients=("robot", "revocable"), camera=False, library=shared_library):
        cameras, keys = ([secured.frames], f'{{ "{secured.frames}" = "camera.key" }}') if camera else ([], "{}")
        clients = [f"{name}.key" for name in clients]
        text = CONFIG.format(**ends, port=secured.port, token=TOKEN, clients=clients, cameras=cameras, keys=keys)
        (folder / "config.toml").write_text(f'library = "{library}"{text}')

    secured.configure = configure
    configure()
    daemon = LaunchedDaemon(shared_library, folder)
    daemon.command[daemon.command.index("--library") :] = ["--config", str(folder / "config.toml")]
    daemon.request = secured.request = lambda op, **more: request(
        op, secured.control, keys=secured.keys("robot"), **more
    )
    with daemon:
        yield secured


def test_keys_are_private_and_never_overwritten(run, tmp_path):
    assert len(run("keys", tmp_path / "new" / "a.b", tmp_path / "c").out.splitlines()) == 4
    secret = tmp_path / "new" / "a.b.key_secret"
    pair = read_pair(secret)
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    assert "never overwritten" in run("keys", tmp_path / "new" / "a.b").refusal
    assert read_pair(secret) == pair


def test_control_admits_only_listed_keys(secured, run):
    keys = ["--key", secured.folder / "robot.key_secret", "--server-key", secured.folder / "daemon.key"]
    shown = run("status", "--control", secured.control, "--timeout", WAIT_LIMIT_S, *keys)
    assert (shown.code, ": healthy" in shown.out) == (0, True)
    assert "no daemon answered" in run("status", "--control", secured.control, "--timeout", 0.2).refusal
    with pytest.raises(NoAnswer):
        request("status", secured.control, timeout_s=0.3, keys=secured.keys("unlisted"))


def test_a_reload_adds_an_encrypted_camera_whose_results_reach_only_listed_keys(secured, scene):
    secured.configure(camera=True)
    secured.request("reload")
    frame = [b"cam", msgpack.packb({"seq": 1, "encoding": "mono8", "width": 640, "height": 480}), scene.image]
    with (
        subscribe(secured.results, keys=secured.keys("unlisted")) as unlisted,
        subscribe(secured.results) as plain,
        subscribe(secured.results, keys=secured.keys("robot")) as robot,
        open_socket(zmq.Context.instance(), zmq.PUB) as camera,
    ):
        bind(camera, secured.frames, read_pair(secured.folder / "camera.key_secret"))
        assert_truth(eventually(lambda: camera.send_multipart(frame) or robot.poll(0.05)), scene)
        assert unlisted.poll(0.1) is plain.poll(0) is None
    secured.configure()
    secured.request("reload")
    assert secured.request("status")["frames"] == {}


def test_a_reload_shuts_out_a_key_that_is_connected(secured):
    with open_socket(zmq.Context.instance(), zmq.REQ) as revocable:
        revocable.rcvtimeo = WAIT_LIMIT_S * 1000
        connect(revocable, secured.control, secured.keys("revocable"))
        for clients in (["robot", "revocable"], ["robot"]):
            secured.configure(clients)
            secured.request("reload")
            revocable.send(msgpack.packb({"op": "models"}))
            assert msgpack.unpackb(revocable.recv())["ok"] == ("revocable" in clients)


def test_a_reload_ends_the_subscription_of_a_revoked_key_alone(secured):
    secured.configure()
    secured.request("reload")
    with (
        open_socket(zmq.Context.instance(), zmq.SUB) as revocable,
        open_socket(zmq.Context.instance(), zmq.SUB) as robot,
    ):

        def beats_after(socket, time_ns):
            while msgpack.unpackb(socket.recv_multipart()[1])["time_ns"] < time_ns:
                pass

        for socket, name in ((revocable, "revocable"), (robot, "robot")):
            socket.rcvtimeo = WAIT_LIMIT_S * 1000
            socket.subscribe(HEARTBEAT_TOPIC)
            connect(socket, secured.results, secured.keys(name))
        beats_after(revocable, 0)
        secured.configure(["robot"])
        secured.request("reload")
        revoked_ns = time.time_ns()
        beats_after(robot, revoked_ns)
        revocable.rcvtimeo = 200
        with pytest.raises(zmq.Again):
            beats_after(revocable, revoked_ns)


def test_a_reload_does_not_pretend_to_take_a_new_secret_key(secured):
    secret = secured.folder / "daemon.key_secret"
    original = secret.read_bytes()
    secret.write_bytes((secured.folder / "unlisted.key_secret").read_bytes())
    with pytest.raises(LineamentError, match="needs a restart"):
        secured.request("reload")
    secret.write_bytes(original)
    secured.request("reload")


def test_a_reload_switches_to_another_library_unless_it_is_damaged(secured, own_library, parts):
    Library(own_library).remove(*(part.name for part in parts[1:]))
    secured.configure(library=own_library)
    secured.request("reload", timeout_s=WAIT_LIMIT_S)
    secured.configure(library=secured.folder / "robot.key")
    with pytest.raises(LineamentError, match="not a Lineament library"):
        secured.request("reload")
    assert secured.request("models")["models"] == [parts[0].name]
    secured.configure()
    secured.request("reload", timeout_s=WAIT_LIMIT_S)


def test_http_asks_for_its_token(secured):
    def fetch(token):
        headers = {"Authorization": f"Bearer {token}"}
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(urllib.request.Request(f"http://127.0.0.1:{secured.port}/metrics", headers=headers))

    assert b"lineament_models 6.0" in fetch(TOKEN).read()
    with pytest.raises(urllib.error.HTTPError, match="401"):
        fetch("wrong")
