"""`lineament camera` publishes frames from a camera, a stream or files."""

from __future__ import annotations

import itertools
import re
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament_daemon import protocol
from lineament_tools.terminal import console
from lineament_tools.terminal.arguments import BOX, NumberRange, NumberTuple, single_option
from lineament_tools.terminal.daemon_arguments import key_options, playback_options

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys

_GENICAM_PREFIX = "genicam:"


@click.command("camera")
@click.argument("source", envvar="LINEAMENT_SOURCE")
@click.option("--name", default="camera", show_default=True, metavar="NAME", help="The camera's name in results.")
@click.option("--size", type=NumberTuple("WxH", int), help="For a device: the size to ask for.")
@click.option("--fourcc", metavar="CODE", help="For a device: the format to ask for, such as MJPG or GREY.")
@click.option("--fps", type=NumberRange(0.001, 10_000), metavar="F", help="Frames a second, of a camera or of files.")
@click.option(
    "--delay-ms",
    type=NumberRange(0, 60_000),
    metavar="MS",
    help="For a live source: subtract this from timestamps.",
)
@single_option("--exposure-us", type=NumberRange(1, 6e7), metavar="US", help="For GenICam: the exposure time.")
@single_option("--gain", type=NumberRange(-1e6, 1e6), metavar="F", help="For GenICam: the gain, usually in dB.")
@single_option("--region", type=BOX, help="For GenICam: the part of the sensor to read.")
@single_option("--pixel-format", metavar="NAME", help="For GenICam: a format such as Mono8, Mono12p or BayerRG8.")
@single_option(
    "--trigger", "trigger_source", metavar="SOURCE", help="For GenICam: 'software', or an input such as Line1."
)
@click.option(
    "--feature", "features", metavar="NAME=VALUE", multiple=True, help="For GenICam: any other feature. Repeatable."
)
@click.option("--grey", is_flag=True, help="Send grey frames even if the source has colour.")
@click.option("--count", type=click.IntRange(1), metavar="N", help="End after N frames.")
@playback_options
@key_options
def command(
    source: str,
    name: str,
    size: tuple[int, int] | None,
    fourcc: str | None,
    fps: float | None,
    delay_ms: float | None,
    grey: bool,
    count: int | None,
    frames: str,
    loop: bool,
    lockstep: bool,
    results: str,
    keys: ClientKeys | None,
    **genicam: Any,
) -> None:
    """Publish frames from a camera, a stream, a video or a folder.

    SOURCE is genicam:ID for a GigE Vision or USB3 Vision camera (genicam: alone if there is only one), a device's
    number or path (0, /dev/video0), an rtsp:// or http:// address, a video file, a picture or a folder of pictures.
    It may also be given as $LINEAMENT_SOURCE, which hides a password from other users.
    """
    from lineament.files.pictures import to_grey
    from lineament_daemon.client import Camera
    from lineament_tools.driver.frame_player import open_player
    from lineament_tools.sources.live import Device, Stream, frames_with_reconnection
    from lineament_tools.sources.stored import stored_frames
    from lineament_tools.terminal.stopping import until_stopped

    if not protocol.is_camera_name(name):
        raise click.UsageError(f"--name must be 1 to {protocol.MAX_CAMERA_NAME_BYTES} bytes of printable text")
    if fourcc is not None and not re.fullmatch("[ -~]{3,4}", fourcc):
        raise click.UsageError("--fourcc takes a code of four letters, such as MJPG")
    if source.lower().startswith(_GENICAM_PREFIX):
        _refuse_options("a GenICam camera", size=size, fourcc=fourcc, grey=grey, loop=loop, lockstep=lockstep)
        device_id = source[len(_GENICAM_PREFIX) :].removeprefix("//")
        _publish_genicam(device_id, name, frames, count, delay_ms or 0, fps=fps, **genicam)
        return
    given = {"trigger": genicam.pop("trigger_source"), "feature": genicam.pop("features"), **genicam}
    _refuse_options(f"this source, but only to {_GENICAM_PREFIX}ID", **given)
    live: Device | Stream | None = None
    if "://" in source:
        _refuse_options("a stream", size=size, fourcc=fourcc, fps=fps, loop=loop, lockstep=lockstep)
        live = Stream(source)
    elif device := _device_path(source):
        _refuse_options("a device", loop=loop, lockstep=lockstep)
        live = Device(device, size, fps, fourcc and fourcc.upper())
    else:
        _refuse_options("files", size=size, fourcc=fourcc, delay_ms=delay_ms)

    with until_stopped():
        if live:
            with Camera(name, frames) as camera:
                for picture, age_s in itertools.islice(frames_with_reconnection(live), count):
                    time_ns = time.time_ns() - round(age_s * 1e9 + (delay_ms or 0) * 1e6)
                    camera.publish_frame(to_grey(picture) if grey else picture, time_ns=time_ns)
        else:
            stored = stored_frames(Path(source), fps, loop)
            playback_s = 0.0
            first = next(stored)  # This refuses a bad source before the wait for a daemon.
            with open_player(name, frames, results if lockstep else None, keys) as player:
                camera = player.camera
                for picture, interval_s in itertools.islice(itertools.chain([first], stored), count):
                    playback_s += interval_s
                    time_ns = player.wait_until(playback_s)
                    seq = camera.publish_frame(to_grey(picture) if grey else picture, time_ns=time_ns)
                    player.wait_for_result(name, seq, time_ns)
        click.echo(f"sent {console.format_count(camera.seq, 'frame')}", err=True)


def _publish_genicam(
    device_id: str, name: str, endpoint: str, count: int | None, delay_ms: float, **options: Any
) -> None:
    """Publish the frames of a GenICam camera. `options` are the fields of GenicamSettings, as the user typed them."""
    from lineament_daemon.transport.encodings import RAW_ENCODINGS
    from lineament_tools.sources.commanded_camera import CommandedCamera
    from lineament_tools.sources.genicam import GenicamSource
    from lineament_tools.sources.genicam_device import GenicamSettings
    from lineament_tools.terminal.stopping import until_stopped

    if source := options["trigger_source"]:
        _refuse_options("a triggered camera", fps=options["fps"])
        options["trigger_source"] = source.capitalize() if re.fullmatch(r"(?i)software|line\d+", source) else source
    if pixel_format := options["pixel_format"]:
        genicam_names = {each.lower(): each for each in RAW_ENCODINGS if each[0].isupper()}
        if pixel_format.lower() not in genicam_names:
            raise click.UsageError(f"--pixel-format takes a name such as Mono8 or BayerRG8, not {pixel_format!r}")
        options["pixel_format"] = genicam_names[pixel_format.lower()]
    for feature in options["features"]:
        if not re.fullmatch(r"\w+=[^']+", feature):
            raise click.UsageError(
                f"--feature reads NAME=VALUE, such as TriggerActivation=FallingEdge, not {feature!r}"
            )

    sent = 0
    with until_stopped(), CommandedCamera(name, endpoint) as publisher:
        camera = GenicamSource(device_id, GenicamSettings(**options), publisher, delay_ms / 1000)
        with closing(camera.run()) as published:
            for _ in itertools.islice(published, count):
                sent += 1
    click.echo(f"sent {console.format_count(sent, 'frame')}", err=True)


def _device_path(source: str) -> str | None:
    """Return the device path that the source names, even if it is not plugged in yet, or None for a file."""
    if re.fullmatch("[0-9]{1,3}", source) and not Path(source).exists():
        return f"/dev/video{int(source)}"
    named = re.fullmatch("/dev/(v4l/.+|[^/]+)", source) and not Path(source).is_dir()
    return source if named or Path(source).is_char_device() else None


def _refuse_options(kind: str, **options: object) -> None:
    """Raise a usage error if any of these options was given, since they do not apply to this kind of source."""
    for option, value in options.items():
        if value is not None and value is not False and value != ():
            raise click.UsageError(f"--{option.replace('_', '-')} does not apply to {kind}")
