"""`lineament camera` and its sources."""

import gc
import itertools
import os
import random
import shutil
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest
import zmq
from PIL import Image, ImageOps

from lineament import LineamentError
from lineament.calibration.board import Board
from lineament.files.pictures import encode_picture, write_picture
from lineament_daemon.client import Camera
from lineament_daemon.transport.frames import read_frame
from lineament_tools.sources import live, reconnection
from lineament_tools.sources.clocks import StreamClock, driver_age
from lineament_tools.sources.stored import stored_frames
from tests.daemon.bench import WAIT_LIMIT_S, free_port

SYSTEMD = Path(__file__).parents[2] / "systemd"
os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # It is read once, and these tests write a video before they open one.


def plain(grey):
    return np.full((48, 64), grey, np.uint8)


def jpeg(picture):
    return encode_picture(picture, ".jpg")


@pytest.fixture
def receiver(tmp_path):
    """Yield an endpoint, and a function that receives its next frame."""
    with zmq.Context.instance().socket(zmq.SUB) as socket:
        socket.rcvtimeo, socket.linger = 1000 * WAIT_LIMIT_S, 0
        socket.subscribe(b"")
        socket.connect(endpoint := f"ipc://{tmp_path}/frames")
        yield endpoint, lambda: read_frame(list(map(memoryview, socket.recv_multipart())), time.time())


def test_a_folder_is_sent_in_natural_order_and_a_bad_file_is_skipped(tmp_path, receiver, run):
    (endpoint, receive), folder = receiver, tmp_path / "my pictures"
    folder.mkdir()
    for name, grey in [("f10.png", 30), ("F2.BMP", 20), ("f1.png", 10), (".hidden.png", 0)]:
        write_picture(folder / name, plain(grey))
    (folder / "f3.png").write_text("no picture")
    done = run("camera", folder, "--frames", endpoint, "--name", "links ü", "--fps", 200, "--loop", "--count", 4)
    assert done.code == 0 and "skipped" in done.err and "f3.png" in done.err
    frames = [receive() for _ in range(4)]
    assert [(frame.seq, frame.image()[0, 0]) for frame in frames] == [(1, 10), (2, 20), (3, 30), (4, 10)]
    assert all(frame.camera == "links ü" and frame.time_ns <= frame.arrived * 1e9 for frame in frames)


@pytest.mark.parametrize(("name", "codec"), [("a:b %d ü.avi", "FFV1"), ("CLIP.MP4", "mp4v")])
def test_a_video_keeps_its_frame_rate_unless_given_another(tmp_path, name, codec):
    video = cv2.VideoWriter(str(tmp_path / f"v{name[-4:].lower()}"), cv2.VideoWriter.fourcc(*codec), 20, (64, 48))
    for grey in (50, 100, 150):
        video.write(cv2.cvtColor(plain(grey), cv2.COLOR_GRAY2BGR))
    video.release()
    path = next(tmp_path.iterdir()).rename(tmp_path / name)
    pictures, steps = zip(*itertools.islice(stored_frames(path, None, True), 4), strict=True)
    assert [picture.mean() for picture in pictures] == pytest.approx([50, 100, 150, 50], abs=5)
    assert steps == pytest.approx([0.05] * 4)
    assert [step for _, step in stored_frames(path, 4, False)] == [0.25] * 3


def test_mistakes_get_one_line(tmp_path, run):
    (tmp_path / "notes.mp4").write_text("no video")
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        ([tmp_path / "none.mp4"], "No such file"),
        ([tmp_path / "notes.mp4"], "no video that can be read"),
        ([tmp_path / "empty"], "holds no"),
        ([tmp_path, "--size", "640x480"], "--size does not apply to files"),
        ([tmp_path, "--name", "a\tb"], "printable"),
        ([tmp_path, "--fps", "nan"], "not a number"),
        (["99", "--loop"], "--loop does not apply to a device"),
        (["ftp://127.0.0.1/x"], "starts with one of"),
    ]:
        assert cause in run("camera", *arguments, "--frames", f"ipc://{tmp_path}/frames").refusal


@contextmanager
def network_camera(port, *jpegs, tls=None):
    """Serve these JPEGs in a loop as Motion JPEG over HTTP, which exercises the same code as RTSP."""
    gone = threading.Event()

    class Pictures(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=next\r\n\r\n")
            part = b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
            with suppress(OSError):
                for data in itertools.cycle(jpegs):
                    if gone.wait(0.01):
                        break
                    self.wfile.write(part % (len(data), data))

    with ThreadingHTTPServer(("127.0.0.1", port), Pictures) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield
        finally:
            gone.set()
            server.shutdown()


def test_a_stream_is_waited_for_and_reconnected_and_its_password_stays_secret(receiver, program):
    (endpoint, receive), port = receiver, free_port()
    command = [program, "camera", "--frames", endpoint, "--delay-ms", "2000"]
    env = {"LINEAMENT_SOURCE": f"http://me:secret@127.0.0.1:{port}/video?password=secret"}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as camera:
        try:
            messages = camera.stderr.readline()
            assert "no stream opens" in messages
            with network_camera(port, jpeg(plain(60))):
                first = receive()
            with network_camera(port, jpeg(plain(200))):
                while (second := receive()).image().mean() < 130:
                    pass
                camera.terminate()
                assert camera.wait(WAIT_LIMIT_S) == 0
        finally:
            camera.kill()
        messages += camera.stderr.read()
    assert second.seq > first.seq and first.time_ns / 1e9 <= first.arrived - 2
    assert messages.count("connected, 64×48") == 2 and "secret" not in messages
    assert all(line.startswith(("lineament: warning:", "http://127.0.0.1")) for line in messages.splitlines())


def test_a_stream_keeps_each_frames_size_and_colour_and_loses_its_truncated_frames(capsys):
    noise = jpeg(np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8))
    half, port = noise[: len(noise) // 2], free_port()
    orange = np.tile(np.uint8([20, 120, 240]), (80, 60, 1))
    with network_camera(port, jpeg(plain(60)), half, jpeg(orange), half + b"\xff\xd9", half + noise[:700]):
        pictures = [picture for picture, _ in itertools.islice(live.Stream(f"http://127.0.0.1:{port}/").frames(), 6)]
    assert sorted(picture.shape for picture in pictures) == [(48, 64)] * 3 + [(80, 60, 3)] * 3
    assert all(cv2.absdiff(picture, orange if picture.ndim == 3 else plain(60)).max() <= 2 for picture in pictures)
    assert capsys.readouterr().err.count("left out") == 1


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
@pytest.mark.parametrize("trusted", [True, False])
def test_https_trusts_the_certificates_that_python_finds(tmp_path, monkeypatch, trusted):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=camera -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR", "OPENCV_FFMPEG_CAPTURE_OPTIONS"):
        monkeypatch.setenv(variable, "")  # This has it restored after the test.
        monkeypatch.delenv(variable)
    if trusted:
        system = ssl.get_default_verify_paths()._replace(cafile=str(certificate))
        monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: system)
    with (
        network_camera(port, jpeg(plain(60)), tls=tls),
        nullcontext() if trusted else pytest.raises(LineamentError, match="certificate"),
    ):
        assert np.array_equal(next(live.Stream(f"https://127.0.0.1:{port}/").frames())[0], plain(60))


@pytest.mark.parametrize(("options", "pixel"), [([], [20, 120, 240]), (["--grey"], 144)])
def test_a_picture_is_sent_in_colour_and_as_the_sensor_saw_it(tmp_path, receiver, run, options, pixel):
    (endpoint, receive), exif = receiver, Image.Exif()
    exif[0x0112] = 6  # A viewer turns this picture by 90°.
    Image.new("RGB", (64, 48), (240, 120, 20)).save(tmp_path / "a.png", exif=exif)
    assert run("camera", tmp_path / "a.png", "--frames", endpoint, *options).code == 0
    image = receive().image(colour=True)
    assert (image.shape[:2], image[0, 0].tolist()) == ((48, 64), pixel)


def test_a_calibration_is_of_the_sensor_whatever_the_pictures_orientation_tag(tmp_path, run):
    Board((10, 7), 25).write(tmp_path / "board.png")
    photo, exif = Image.open(tmp_path / "board.png").convert("L").reduce(4), Image.Exif()
    photo = ImageOps.expand(photo, (0, 0, 90, 40), fill=255)  # Off the centre, a half turn moves the board.
    for orientation in (1, 3):
        exif[0x0112] = orientation
        photo.save(tmp_path / "plane.jpg", exif=exif)
        fit = ["board", "--plane", tmp_path / "plane.jpg", "--square-mm", 25, "--out", tmp_path / str(orientation)]
        assert run("calibrate", *fit).code == 0
    assert (tmp_path / "3").read_text() == (tmp_path / "1").read_text()


def test_a_device_is_set_up_stamped_by_its_driver_and_opened_again(monkeypatch, tmp_path, capsys):
    """A stand-in for the driver: it gives two frames for each opening, each stamped 30 ms before."""
    asked = []

    class Capture:
        def __init__(self, *arguments):
            self.left = 2

        def read(self):
            self.left -= 1
            return self.left >= 0, plain(9)

        def isOpened(self):
            return True

        def get(self, key):
            return 1000 * time.monotonic() - 30 if key == cv2.CAP_PROP_POS_MSEC else 0

        def set(self, *setting):
            asked.append(setting)

        def release(self):
            asked.append("released")

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    monkeypatch.setattr(reconnection, "RETRY_S", 0)
    (node := tmp_path / "video0").touch()
    frames = list(itertools.islice(live.frames_with_reconnection(live.Device(str(node), (64, 48), fourcc="MJPG")), 3))
    assert all(age_s >= 0.0299 for _, age_s in frames)
    assert asked[0] == asked[4] == (cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG")) and asked[3] == "released"
    assert "no frame arrives; trying again" in capsys.readouterr().err
    with pytest.raises(LineamentError, match="gives 64×48, not 640×480"):
        next(live.Device(str(node), (640, 480)).frames())
    assert driver_age(0, 30) == driver_age(1.7e9, 30) == driver_age(5, 9000) == 0


def test_a_path_that_is_not_a_camera_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for name, cause in [("none", "no such device"), ("file", "not a V4L2 camera")]:
        with pytest.raises(LineamentError, match=cause):
            next(live.Device(str(tmp_path / name)).frames())


@pytest.mark.parametrize("seed", range(10))
def test_a_streams_frame_ages_include_every_delay_beyond_the_shortest(seed):
    rng, clock, now, known = random.Random(seed), StreamClock(), 0.0, 0
    min_delay_s, rate = 0.08, 1 + rng.uniform(-100e-6, 100e-6)
    for index in range(5000):
        exposed = index / 25
        extra_delay_s = 2.0 if index in (0, 3000) else rng.expovariate(100)  # the opening, and a stall of the network
        now = max(now + 0.005, exposed + min_delay_s + extra_delay_s)
        if (age := clock.age(7 + exposed * rate, now)) is not None:
            known += 1
            assert now - age == pytest.approx(exposed + min_delay_s, abs=0.01)
    assert known > 4900


def test_a_stream_that_falls_far_behind_is_given_up():
    clock = StreamClock()
    with pytest.raises(LineamentError, match="behind"):
        for index in range(1000):
            clock.age(index / 25, index / 20)


def test_a_camera_that_is_never_closed_frees_its_endpoint(tmp_path):
    camera = Camera("a", endpoint := f"ipc://{tmp_path}/frames")
    camera.cycle = camera
    del camera
    gc.collect()
    with Camera("a", endpoint) as again:
        assert not again.has_subscriber


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")
def test_the_systemd_unit_is_valid_and_sandboxed(tmp_path, program):
    unit = tmp_path / "lineament-camera@left.service"
    text = (SYSTEMD / "lineament-camera@.service").read_text()
    unit.write_text(text.replace("/opt/lineament/bin/lineament", program))
    for check in (["verify", "--recursive-errors=no"], ["security", "--offline=true", "--threshold=20"]):
        done = subprocess.run(["systemd-analyze", *check, unit], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("address", "shown"),
    [("me:se@cret@cam:554/1", "cam:554"), ("cam/user=me&password=se@cret", "…"), ("me:se/cret@cam/1", "…")],
)
def test_no_part_of_a_password_is_shown_as_the_host(address, shown):
    assert live.Stream(f"rtsp://{address}").name == f"rtsp://{shown}"
