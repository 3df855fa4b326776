"""Opens a live source again whenever it fails."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

import click
import cv2

from lineament.errors import LineamentError
from lineament_tools.terminal import console

RETRY_S = 1.0  # A failed source is opened again after this time.

Item = TypeVar("Item")
OnConnected = Callable[[int, int], None]  # A source calls this with its frames' width and height once it works.


class SettingError(LineamentError):
    """A camera does not take one of the user's settings, so trying again is of no use."""


def with_reconnection(name: str, frames: Callable[[OnConnected], Iterator[Item]]) -> Generator[Item]:
    """Yield from `frames` for ever, and call it again after a failure. Report each change of state once."""
    last_failure: str | None = ""

    def on_connected(width: int, height: int) -> None:
        nonlocal last_failure
        if last_failure is not None:
            last_failure = None
            click.echo(f"{name}: connected, {width}×{height}", err=True)

    while True:
        try:
            yield from frames(on_connected)
            cause = "no frame arrives"
        except SettingError as error:
            raise SettingError(f"{name}: {error}") from None
        except (LineamentError, cv2.error) as error:
            cause = str(error).strip()
        if cause != last_failure:
            console.warn(f"{name}: {cause}; trying again")
        last_failure = cause
        time.sleep(RETRY_S)
