"""Calls Aravis, the library that speaks GigE Vision and USB3 Vision.

It is loaded through cffi. Its own Python binding, PyGObject, would have to be compiled on each machine.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from lineament.errors import LineamentError
from lineament_tools.sources.reconnection import SettingError

try:
    import cffi
except ImportError:
    raise LineamentError("GenICam cameras need an extra: pip install 'lineament[genicam]'") from None

_LIBRARY = "libaravis-0.8.so.0"
_NEWEST_FUNCTION = "arv_buffer_get_image_padding"  # Of the functions below, Aravis got this one last.
_GENICAM_ERRORS = "arv-gc-error-quark"  # An error of this domain means that a feature or its value is not valid.
_DEVICE_ERRORS = "arv-device-error-quark"
_INVALID_FEATURE_CODES = (0, 1)  # These device errors are a wrong type of feature and an unknown feature.

ffi = cffi.FFI()
ffi.cdef("""
    typedef struct { uint32_t domain; int code; char *message; } GError;
    typedef void ArvCamera, ArvDevice, ArvStream, ArvBuffer;

    const char *g_quark_to_string(uint32_t quark);
    void g_error_free(GError *error);
    void g_free(void *memory);
    void g_object_set(void *object, const char *property, ...);
    void g_object_unref(void *object);

    void arv_update_device_list(void);
    unsigned arv_get_n_devices(void);
    const char *arv_get_device_id(unsigned index);

    ArvCamera *arv_camera_new(const char *id, GError **);
    ArvDevice *arv_camera_get_device(ArvCamera *);
    int arv_camera_is_gv_device(ArvCamera *);
    int arv_camera_is_feature_available(ArvCamera *, const char *feature, GError **);
    const char **arv_camera_dup_available_enumerations_as_strings(ArvCamera *, const char *, unsigned *, GError **);
    int arv_device_read_register(ArvDevice *, uint64_t address, uint32_t *value, GError **);
    int arv_device_set_features_from_string(ArvDevice *, const char *assignments, GError **);
    void arv_camera_set_pixel_format_from_string(ArvCamera *, const char *format, GError **);
    const char *arv_camera_get_pixel_format_as_string(ArvCamera *, GError **);
    void arv_camera_set_region(ArvCamera *, int x, int y, int width, int height, GError **);
    void arv_camera_get_region(ArvCamera *, int *x, int *y, int *width, int *height, GError **);
    void arv_camera_get_width_bounds(ArvCamera *, int *min, int *max, GError **);
    void arv_camera_get_height_bounds(ArvCamera *, int *min, int *max, GError **);
    int arv_camera_is_exposure_time_available(ArvCamera *, GError **);
    int arv_camera_is_exposure_auto_available(ArvCamera *, GError **);
    void arv_camera_set_exposure_time_auto(ArvCamera *, int mode, GError **);
    void arv_camera_set_exposure_time(ArvCamera *, double microseconds, GError **);
    double arv_camera_get_exposure_time(ArvCamera *, GError **);
    void arv_camera_get_exposure_time_bounds(ArvCamera *, double *min, double *max, GError **);
    int arv_camera_is_gain_auto_available(ArvCamera *, GError **);
    void arv_camera_set_gain_auto(ArvCamera *, int mode, GError **);
    void arv_camera_set_gain(ArvCamera *, double gain, GError **);
    void arv_camera_get_gain_bounds(ArvCamera *, double *min, double *max, GError **);
    void arv_camera_set_frame_rate(ArvCamera *, double hertz, GError **);
    void arv_camera_clear_triggers(ArvCamera *, GError **);
    void arv_camera_set_trigger(ArvCamera *, const char *source, GError **);
    void arv_camera_software_trigger(ArvCamera *, GError **);
    void arv_camera_set_acquisition_mode(ArvCamera *, int mode, GError **);
    void arv_camera_start_acquisition(ArvCamera *, GError **);
    void arv_camera_stop_acquisition(ArvCamera *, GError **);
    unsigned arv_camera_get_payload(ArvCamera *, GError **);
    ArvStream *arv_camera_create_stream(ArvCamera *, void *callback, void *user_data, GError **);

    void arv_stream_push_buffer(ArvStream *, ArvBuffer *);
    ArvBuffer *arv_stream_timeout_pop_buffer(ArvStream *, uint64_t microseconds);
    ArvBuffer *arv_buffer_new_allocate(size_t size);
    int arv_buffer_get_status(ArvBuffer *);
    uint64_t arv_buffer_get_frame_id(ArvBuffer *);
    uint64_t arv_buffer_get_timestamp(ArvBuffer *);
    uint64_t arv_buffer_get_system_timestamp(ArvBuffer *);
    void *arv_buffer_get_image_data(ArvBuffer *, size_t *size);
    void arv_buffer_get_image_region(ArvBuffer *, int *x, int *y, int *width, int *height);
    void arv_buffer_get_image_padding(ArvBuffer *, int *x_padding, int *y_padding);
""")


@cache
def library() -> Any:
    """Return Aravis's functions, or raise LineamentError if it is not installed."""
    try:
        functions = ffi.dlopen(_LIBRARY)
        getattr(functions, _NEWEST_FUNCTION)
    except (OSError, AttributeError):
        raise LineamentError("GenICam cameras need Aravis 0.8.26 or a later 0.8: apt install libaravis-0.8-0") from None
    return functions


def call(function: str, *arguments: Any) -> Any:
    """Call a function whose last parameter is a GError, and raise that error. Texts are passed as UTF-8."""
    error = ffi.new("GError **")
    result = getattr(library(), function)(
        *(each.encode() if isinstance(each, str) else each for each in arguments), error
    )
    if not error[0]:
        return result
    message, domain, code = text(error[0].message), text(library().g_quark_to_string(error[0].domain)), error[0].code
    library().g_error_free(error[0])
    invalid = domain == _GENICAM_ERRORS or (domain == _DEVICE_ERRORS and code in _INVALID_FEATURE_CODES)
    raise (SettingError if invalid else LineamentError)(message)


def call_for_outputs(function: str, target: Any, c_type: str, count: int) -> list[Any]:
    """Like `call`, for a function that returns `count` numbers through pointers."""
    outputs = ffi.new(f"{c_type}[]", count)
    call(function, target, *(outputs + index for index in range(count)))
    return list(outputs)


def text(pointer: Any) -> str:
    """Return a C string as text."""
    return bytes(ffi.string(pointer)).decode(errors="replace") if pointer else ""  # type: ignore[arg-type]
