"""A test bench around the daemon that watches the gateway benchmark's table."""

from contextlib import closing, contextmanager

import pytest

from lineament_tools.bench.gateway_scene import CONFIG_NAME, table_daemon
from tests.daemon.bench import Bench

# The pick point lies at (10, -10) on each good plate.
PICKS = [pytest.approx(pick, abs=0.4) for pick in ([370, -60, 0], [550, -40, 90])]


@contextmanager
def table_bench(scene_folder, folder, gateway_settings):
    """Yield a bench around a new daemon, and check afterwards that it logged no exception."""
    with table_daemon(scene_folder, folder, gateway_settings) as daemon, closing(Bench(daemon)) as bench:
        bench.config = folder / CONFIG_NAME
        yield bench
        assert not [event for event in bench.log() if "exception" in event]


def restart(bench):
    bench.daemon.process.kill()
    bench.daemon.process.wait()
    bench.daemon.start()
    bench.daemon.wait_until_ready()
    bench.wait_until_connected()
