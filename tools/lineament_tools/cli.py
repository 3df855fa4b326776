"""The `lineament` command. Each module of `commands` is one subcommand, and exports it as `command`."""

from __future__ import annotations

import atexit
import faulthandler
import gc
import importlib
import os
import signal
import sys
import warnings

import click

from lineament.errors import LineamentError

# These are all commands. `--help` lists them under these headings.
_GROUPS = {
    "Get started": ("demo", "compile"),
    "Teach and manage models": ("teach", "list", "show", "edit", "rename", "remove", "export", "import"),
    "Search pictures and test a library": ("find", "evaluate", "explain", "similar"),
    "Set up a station": ("calibrate", "config", "keys", "bundle", "restore"),
    "Run a station": ("serve", "camera", "status", "watch", "recipe", "take"),
    "History and recordings": ("history", "record", "save", "unpack", "replay"),
    "Research and stress tools": ("bench", "soak", "study"),
}


class _Commands(click.Group):
    """A group that imports only the subcommand that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for group in _GROUPS.values() for name in group]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load_command(cmd_name) if cmd_name in self.list_commands(ctx) else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands by job."""
        width = max(map(len, self.list_commands(ctx)))
        for heading, names in _GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(n.ljust(width), _load_command(n).get_short_help_str(sys.maxsize)) for n in names])


def _load_command(name: str) -> click.Command:
    command: click.Command = importlib.import_module(f"lineament_tools.commands.{name}").command
    return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="lineament")
def lineament() -> None:
    """Recognise parts in camera frames, and publish their identities and poses."""


def main() -> None:
    """Run a command, and report a failure as one line on standard error."""
    faulthandler.enable()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads stall for seconds on a busy machine.
    atexit.register(gc.freeze)  # This skips a slow garbage collection of Numba's modules at exit.
    warnings.filterwarnings("ignore", module="PIL")  # `read_picture` already reports a bad picture.
    # Like Ctrl-C, these signals let a command stop the processes that it has started, and delete its temporary files.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(lineament.main(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except (LineamentError, OSError) as error:
        _fail(str(error), 1)
    except click.Abort:
        _fail("interrupted", 130)


def _fail(cause: str, exit_code: int) -> None:
    """Print the cause as one line on standard error, and exit."""
    click.echo(f"lineament: {' '.join(cause.splitlines())}", err=True)
    sys.exit(exit_code)
