"""`lineament compile` fills the kernel cache."""

from __future__ import annotations

import time
from typing import get_args

import click

from lineament.errors import LineamentError
from lineament.records import Method
from lineament_tools.terminal import console


@click.command("compile")
def command() -> None:
    """Compile the recogniser now, so that no later command waits.

    Run it once after installing or upgrading, as the user who will run Lineament. The result is kept in that user's
    cache folder, or in NUMBA_CACHE_DIR if that is set.
    """
    start = time.monotonic()

    from lineament.runtime import kernel_cache
    from lineament.warm_up import load_kernels

    folder = kernel_cache.folder()
    if not kernel_cache.writable():
        raise LineamentError(f"cannot write to {folder}: set NUMBA_CACHE_DIR to a folder that you may write to")
    with console.compile_progress():
        load_kernels(get_args(Method), inspection=True)
    click.echo(f"Ready after {time.monotonic() - start:.0f} s. The compiled code is in {folder}", err=True)
