"""A real daemon with simulated cameras, and a network connection to it that a test can break."""

import socket
import threading
from contextlib import suppress
from dataclasses import replace

import shapely

from lineament import Library, Pose
from lineament_tools import simulation
from lineament_tools.simulation import Placed
from lineament_tools.simulation.robot_cell import RobotCell
from tests.daemon.bench import WAIT_LIMIT_S, Bench, eventually

TOKEN = "a long enough tökén, with spaces"
BELT, TRAY, LENS = "<b>belt</b>", "tray", "lens"  # Only the last has a calibration.
CELL = RobotCell(size=(640, 480))
SIZE = CELL.size
FRAME_PERIOD_S = 0.2

BRACKET = simulation.Part.centred(
    "bracket", shapely.box(0, 0, 120, 90) - shapely.box(50, 45, 120, 90) - shapely.Point(25, 25).buffer(12)
)
LEVER = replace(simulation.part(2, size=120), name="lever")
CAM = replace(simulation.part(3, size=120), name="cam")
BRACKET_AT, LEVER_AT, CAM_AT, BARE_AT = (140, 110), (460, 140), (300, 350), (560, 410)


def photograph(*placed):
    return simulation.photograph([Placed(part, Pose(*pose)) for part, *pose in placed], SIZE, simulation.CLEAN)


SCENE = photograph((BRACKET, *BRACKET_AT), (LEVER, *LEVER_AT), (CAM, *CAM_AT))


def box_around(at):
    return [at[0] - 80, at[1] - 80, 160, 160]


class Station(Bench):
    """Each camera in `pictures` sends its picture again and again, with a changing pixel unless it is `stuck`."""

    def __init__(self, daemon, library, port):
        super().__init__(daemon)
        self.library_path, self.port = library, port
        self.pictures, self.stuck = {}, set()
        self._stop, self._sending = threading.Event(), threading.Lock()
        self._cameras = threading.Thread(target=self._stream)
        self._cameras.start()

    def _stream(self):
        tick = 0
        while not self._stop.wait(FRAME_PERIOD_S):
            tick ^= 1
            with self._sending:
                for name, picture in list(self.pictures.items()):
                    frame = picture.copy()
                    frame[0, 0] ^= 0 if name in self.stuck else tick
                    self.send(name, frame)

    def close(self):
        self._stop.set()
        self._cameras.join()
        super().close()

    @property
    def library(self):
        return Library(self.library_path, missing_ok=True)

    def control(self, op, **fields):
        return self.request(op, timeout_s=WAIT_LIMIT_S, **fields)

    def show(self, camera, picture):
        """Have a camera send a picture from now on, and wait until the daemon has searched it."""
        with self._sending:
            self.pictures[camera] = picture
            before = self.control("status")["cameras"].get(camera, {"received": 0})["received"]
            self.send(camera, picture)

        def is_searched():
            counts = self.control("status")["cameras"].get(camera)
            return counts and counts["answered"] + counts["dropped"] > before

        eventually(is_searched)

    def teach(self, name, at, **settings):
        """Teach the part at a place on the belt."""
        return self.control("teach", camera=BELT, name=name, roi=box_around(at), **settings)

    def reset(self):
        """Go back to an empty library, and to the belt as the only camera that sends."""
        self.pictures.clear()
        self.stuck.clear()
        if names := self.control("models")["models"]:
            self.control("remove", models=names)
        self.show(BELT, SCENE)


class Network:
    """Forwards a local port to the daemon's. A test can close the connections, or let them fall silent."""

    def __init__(self, daemon_port):
        self.up = True
        self._daemon_port, self._sockets, self._silenced = daemon_port, [], set()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while browser := self._server.accept()[0]:
                if not self.up:
                    browser.close()
                    continue
                pair = browser, socket.create_connection(("127.0.0.1", self._daemon_port))
                self._sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._forward, args=ends, daemon=True).start()

    def _forward(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if source not in self._silenced:
                    target.sendall(data)

    def silence(self):
        """Lose all data of the open connections without closing them, as a router does that has forgotten them."""
        self._silenced.update(self._sockets)

    def cut(self):
        self.up = False
        while self._sockets:
            with suppress(OSError), self._sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
