"""The `lineament` command. Each module of `commands` is one subcommand, and exports it as `command`."""

from __future__ import annotations

import atexit
import faulthandler
import gc
import importlib
import os
import pkgutil
import signal
import sys
import warnings

import click

from lineament.errors import LineamentError
from lineament_tools import commands

# `--help` lists the commands under these headings.
_GROUPS = {
    "Get started": ("demo", "compile"),
    "Teach and manage models": ("teach", "list", "show", "edit", "rename", "remove", "export", "import"),
    "Search pictures and test a library": ("find", "evaluate", "explain", "similar"),
    "Set up a station": ("calibrate", "config", "keys", "bundle", "restore"),
    "Run a station": ("serve", "camera", "status", "watch", "recipe", "take"),
    "Look back at what happened": ("history", "record", "save", "unpack", "replay"),
    "Research and stress tools": ("bench", "soak", "study"),
}


class _Commands(click.Group):
    """A group that imports only the subcommand that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands by job."""
        names = self.list_commands(ctx)
        others = sorted(set(names).difference(*_GROUPS.values()))
        name_width = max(map(len, names))
        for heading, group in (_GROUPS | {"Other commands": others}).items():
            found = ((name, self.get_command(ctx, name)) for name in group)
            if rows := [(name.ljust(name_width), each.get_short_help_str(sys.maxsize)) for name, each in found if each]:
                with formatter.section(heading):
                    formatter.write_dl(rows)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="lineament")
def lineament() -> None:
    """Recognise flat parts out of a library of thousands, and publish their identities and poses."""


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
