"""Opens and sets up one GigE Vision or USB3 Vision camera, and receives its frames."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from lineament.errors import LineamentError
from lineament.records import Box
from lineament_daemon.protocol import TriggerMode
from lineament_daemon.transport.encodings import RAW_ENCODINGS
from lineament_tools.sources.aravis import call, call_for_outputs, ffi, library, text
from lineament_tools.sources.reconnection import SettingError

_BUFFERS = 16  # This many frames can wait in Aravis.
_SOFTWARE_SOURCE = "Software"
_GIGE_CONTROL_REGISTER = 0xA00  # This is the address of GigE Vision's control channel privilege.
_GIGE_CONTROL_BITS = 0b11  # One of these bits is set while a program controls the camera.

# These are values of Aravis's enumerations.
_AUTO_OFF = 0
_CONTINUOUS_ACQUISITION = 0
_BUFFER_COMPLETE = 0
_SOCKET_BUFFER_AUTO = 1


@dataclass(frozen=True)
class GenicamSettings:
    """What the user wants of a camera. A value of None leaves the camera's own setting as it is."""

    exposure_us: float | None = None
    gain: float | None = None
    region: Box | None = None
    pixel_format: str | None = None
    fps: float | None = None
    trigger_source: str | None = None  # This is "Software" or an input such as "Line1". With None, it runs freely.
    features: tuple[str, ...] = ()  # Each of these reads NAME=VALUE. They are set last, in their order.

    @property
    def trigger(self) -> TriggerMode | None:
        if self.trigger_source is None:
            return None
        return "software" if self.trigger_source == _SOFTWARE_SOURCE else "hardware"


@dataclass(frozen=True, slots=True)
class Grab:
    """One frame as it came from the camera. An incomplete one has no pixels, and its id and times may be wrong."""

    frame_id: int
    camera_s: float  # This is the camera's own timestamp.
    arrived_s: float  # The frame's first packet arrived at this monotonic time.
    pixels: bytes | None = None
    layout: dict[str, Any] | None = None  # These are the header's keys that describe the pixels.


class GenicamDevice:
    """A camera that is open and acquiring. Its methods raise LineamentError when it fails."""

    def __init__(self, camera: Any, settings: GenicamSettings, stack: ExitStack) -> None:
        """Set the camera up and start it. `stack` stops it again."""
        self._camera = camera
        with suppress(LineamentError):  # A killed program may have left it running, which locks its settings.
            call("arv_camera_stop_acquisition", camera)
        self._has_exposure = bool(call("arv_camera_is_exposure_time_available", camera))
        self._configure(settings)
        self.size: list[int] = call_for_outputs("arv_camera_get_region", camera, "int", 4)[2:]
        self._encoding = text(call("arv_camera_get_pixel_format_as_string", camera))
        if self._encoding not in RAW_ENCODINGS:
            raise SettingError(f"the daemon cannot read {self._encoding}: give a --pixel-format such as Mono8")

        self._stream = call("arv_camera_create_stream", camera, ffi.NULL, ffi.NULL)
        stack.callback(library().g_object_unref, self._stream)
        if library().arv_camera_is_gv_device(camera):  # The system's default buffer holds only a part of a frame.
            library().g_object_set(self._stream, b"socket-buffer", ffi.cast("int", _SOCKET_BUFFER_AUTO), ffi.NULL)
        payload_bytes = call("arv_camera_get_payload", camera)
        for _ in range(_BUFFERS):
            library().arv_stream_push_buffer(self._stream, library().arv_buffer_new_allocate(payload_bytes))
        self.start()
        stack.push(self._stop_unless_failed)

    def _configure(self, settings: GenicamSettings) -> None:
        """Apply the settings. The format and the region come first, because they limit the others."""
        camera = self._camera
        if settings.pixel_format:
            self._choose("arv_camera_set_pixel_format_from_string", "PixelFormat", settings.pixel_format)
        if settings.region:
            self._set_region(settings.region)
        call("arv_camera_set_acquisition_mode", camera, _CONTINUOUS_ACQUISITION)
        if settings.trigger_source:
            self._choose("arv_camera_set_trigger", "TriggerSource", settings.trigger_source)
        elif call("arv_camera_is_feature_available", camera, "TriggerMode"):
            call("arv_camera_clear_triggers", camera)
        if settings.fps:
            call("arv_camera_set_frame_rate", camera, settings.fps)
        if settings.exposure_us is not None:
            self.set_exposure(settings.exposure_us)
        if settings.gain is not None:
            if call("arv_camera_is_gain_auto_available", camera):
                call("arv_camera_set_gain_auto", camera, _AUTO_OFF)
            self._check_bounds("arv_camera_get_gain_bounds", settings.gain, "a gain of {:g}")
            call("arv_camera_set_gain", camera, settings.gain)
        for feature in settings.features:
            name, _, value = feature.partition("=")
            call("arv_device_set_features_from_string", library().arv_camera_get_device(camera), f"{name}='{value}'")

    def _choose(self, setter: str, feature: str, entry: str) -> None:
        """Set an enumeration. If the camera lacks the entry, raise a SettingError that lists those that it has."""
        try:
            call(setter, self._camera, entry)
        except SettingError as error:
            count = ffi.new("unsigned *")
            entries = call("arv_camera_dup_available_enumerations_as_strings", self._camera, feature, count)
            names = [text(entries[index]) for index in range(count[0])]
            library().g_free(entries)
            if entry in names:
                raise
            raise SettingError(f"its {feature} is one of {', '.join(names)}, and not {entry}") from error

    def _set_region(self, region: Box) -> None:
        """Set exactly this region. A camera that rounds it would silently move every calibrated position."""
        x, y, width, height = region
        call("arv_camera_set_region", self._camera, 0, 0, 0, 0)  # This clears the offsets, and keeps the size.
        _, max_width = call_for_outputs("arv_camera_get_width_bounds", self._camera, "int", 2)
        _, max_height = call_for_outputs("arv_camera_get_height_bounds", self._camera, "int", 2)
        if min(x, y) < 0 or min(width, height) < 1 or x + width > max_width or y + height > max_height:
            raise SettingError(f"the region must lie within the sensor's {max_width}×{max_height} pixels")
        call("arv_camera_set_region", self._camera, *region)
        if (actual := tuple(call_for_outputs("arv_camera_get_region", self._camera, "int", 4))) != region:
            raise SettingError(f"it does not take that region, and has chosen {','.join(map(str, actual))}")

    def _check_bounds(self, getter: str, value: float, description: str) -> None:
        low, high = call_for_outputs(getter, self._camera, "double", 2)
        if not low <= value <= high:
            raise SettingError(f"{description.format(value)} is outside its range of {low:.10g} to {high:.10g}")

    def set_exposure(self, exposure_us: float) -> None:
        """Set a fixed exposure time, or raise SettingError if the camera has no such one."""
        if not self._has_exposure:
            raise SettingError("it has no exposure time to set")
        self._check_bounds("arv_camera_get_exposure_time_bounds", exposure_us, "an exposure of {:.10g} µs")
        if call("arv_camera_is_exposure_auto_available", self._camera):
            call("arv_camera_set_exposure_time_auto", self._camera, _AUTO_OFF)
        call("arv_camera_set_exposure_time", self._camera, exposure_us)

    def exposure_us(self) -> float:
        """Read the exposure time from the camera. It is 0 for one that does not tell."""
        return float(call("arv_camera_get_exposure_time", self._camera)) if self._has_exposure else 0.0

    def check_connection(self) -> None:
        """Raise LineamentError if the camera has gone, or has restarted and so lost its settings."""
        aravis = library()
        if not aravis.arv_camera_is_gv_device(self._camera):
            call("arv_camera_get_payload", self._camera)  # A USB camera that has restarted is another device.
            return
        privilege = ffi.new("uint32_t *")
        call("arv_device_read_register", aravis.arv_camera_get_device(self._camera), _GIGE_CONTROL_REGISTER, privilege)
        if not privilege[0] & _GIGE_CONTROL_BITS:
            raise LineamentError("it has restarted, or has ended the connection")

    def start(self) -> None:
        call("arv_camera_start_acquisition", self._camera)

    def stop(self) -> None:
        call("arv_camera_stop_acquisition", self._camera)

    def _stop_unless_failed(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        """Stop the camera. After a failure, the command would only run into a timeout."""
        if not isinstance(failure, LineamentError):
            with suppress(LineamentError):
                self.stop()

    def fire(self) -> None:
        """Have a camera with the trigger source Software expose one frame."""
        call("arv_camera_software_trigger", self._camera)

    def grab(self, wait_s: float) -> Grab | None:
        """Return the next frame, or None if none comes in this time."""
        aravis = library()
        if not (buffer := aravis.arv_stream_timeout_pop_buffer(self._stream, round(wait_s * 1e6))):
            return None
        try:
            age_s = max(time.time_ns() - aravis.arv_buffer_get_system_timestamp(buffer), 0) / 1e9
            times = aravis.arv_buffer_get_timestamp(buffer) / 1e9, time.monotonic() - age_s
            complete = aravis.arv_buffer_get_status(buffer) == _BUFFER_COMPLETE
            return Grab(
                aravis.arv_buffer_get_frame_id(buffer), *times, *(self._copy_pixels(buffer) if complete else ())
            )
        finally:
            aravis.arv_stream_push_buffer(self._stream, buffer)

    def _copy_pixels(self, buffer: Any) -> tuple[bytes | None, dict[str, Any] | None]:
        """Return a buffer's pixels and their layout. Both are None if the camera has ended the frame early."""
        numbers, size = ffi.new("int[6]"), ffi.new("size_t *")
        library().arv_buffer_get_image_region(buffer, numbers, numbers + 1, numbers + 2, numbers + 3)
        library().arv_buffer_get_image_padding(buffer, numbers + 4, numbers + 5)
        _, _, width, height, row_padding, _ = numbers
        raw = RAW_ENCODINGS[self._encoding]
        step = raw.bytes_for(width) + row_padding if row_padding else None
        needed = step * height if step else raw.bytes_for(width * height)
        data = library().arv_buffer_get_image_data(buffer, size)
        if [width, height] != self.size or not data or size[0] < needed:
            return None, None
        return ffi.buffer(data, needed)[:], {"encoding": self._encoding, "width": width, "height": height, "step": step}


@contextmanager
def open_device(device_id: str, settings: GenicamSettings) -> Iterator[GenicamDevice]:
    """Yield the camera with this id, name or address, or the only camera if `device_id` is empty."""
    with ExitStack() as stack:
        camera = call("arv_camera_new", device_id or _only_device_id())
        stack.callback(library().g_object_unref, camera)
        yield GenicamDevice(camera, settings, stack)


def _only_device_id() -> str:
    """Return the id of the only camera that discovery finds. A choice among several could change on each start."""
    aravis = library()
    aravis.arv_update_device_list()
    ids = sorted(text(aravis.arv_get_device_id(index)) for index in range(aravis.arv_get_n_devices()))
    if not ids:
        raise LineamentError("no camera is found")
    if len(ids) > 1:
        raise SettingError(f"there are several cameras, so name one: {', '.join(f'genicam:{each}' for each in ids)}")
    return ids[0]
