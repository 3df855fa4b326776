"""The options by which a command reaches a running daemon."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lineament_daemon import protocol
from lineament_daemon.config.addresses import check_endpoint
from lineament_tools.terminal.arguments import (
    PATH,
    calibration_option,
    job_options,
    scale_option,
    search_options,
    with_options,
)

if TYPE_CHECKING:
    from lineament_daemon.keys import ClientKeys

_STATUS_TIMEOUT_S = 2.0  # A daemon that does not answer within this time is taken to be absent.
_SLOW_REQUEST_TIMEOUT_S = 150.0  # A request may compile kernels, write a recording, or wait for two long queries.


def _validate_endpoint(context: click.Context, parameter: click.Parameter, endpoint: str) -> str:
    check_endpoint(endpoint)
    return endpoint


_ENDPOINT: dict[str, Any] = {"metavar": "ENDPOINT", "show_default": True, "callback": _validate_endpoint}
results_option = click.option(
    "--results", default=protocol.RESULTS_ENDPOINT, help="The daemon's result socket.", **_ENDPOINT
)
control_option = click.option(
    "--control", default=protocol.CONTROL_ENDPOINT, help="The daemon's control socket.", **_ENDPOINT
)
cameras_option = click.option(
    "--camera", "cameras", metavar="NAME", multiple=True, help="Only this camera. Repeatable."
)

_PLAYING_OPTIONS = (
    click.option("--frames", default=protocol.FRAMES_ENDPOINT, help="Where to publish frames.", **_ENDPOINT),
    click.option("--loop", is_flag=True, help="Start again at the end."),
    click.option("--lockstep", is_flag=True, help="Send each frame once the previous one has a result at --results."),
    results_option,
)


def playback_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options of a command that sends stored frames."""
    return with_options(_PLAYING_OPTIONS, command)


def camera_defaults(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that set the configuration's `[defaults]`. The command gets those given as `defaults`."""

    @calibration_option
    @scale_option
    @job_options
    @search_options
    @functools.wraps(command)
    def wrapper(*args: Any, calibration: Path | None, **kwargs: Any) -> Any:
        values = {key: kwargs.pop(key) for key in ("search", "job", "px_per_mm")}
        values["calibration"] = calibration and calibration.absolute()
        given = {key: value for key, value in values.items() if value not in (None, {})}
        return command(*args, defaults=given, **kwargs)

    return wrapper


def key_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options for CURVE encryption. The command gets `keys`, which is None without them."""

    @click.option("--key", type=PATH, metavar="FILE", help="For CURVE: your own .key_secret file.")
    @click.option("--server-key", type=PATH, metavar="FILE", help="For CURVE: the daemon's .key file.")
    @functools.wraps(command)
    def wrapper(*args: Any, key: Path | None, server_key: Path | None, **kwargs: Any) -> Any:
        if key and server_key:
            from lineament_daemon.keys import ClientKeys

            return command(*args, keys=ClientKeys.read(key, server_key), **kwargs)
        if key or server_key:
            raise click.UsageError("CURVE needs both --key and --server-key")
        return command(*args, keys=None, **kwargs)

    return wrapper


def slow_request(endpoint: str, keys: ClientKeys | None, op: str, **fields: Any) -> protocol.Map:
    """Send a request that may take long, but fail quickly if no daemon is running."""
    from lineament_daemon.client import request

    request("status", endpoint, timeout_s=_STATUS_TIMEOUT_S, keys=keys)
    return request(op, endpoint, timeout_s=_SLOW_REQUEST_TIMEOUT_S, keys=keys, **fields)
