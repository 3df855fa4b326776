import shutil
from contextlib import closing

import pytest

from lineament_tools.driver.daemon_process import LaunchedDaemon
from tests.daemon.bench import Bench, free_port

CONFIG = """
limits = {{ cameras = 256, message_mb = 4 }}
frames.imagezmq = "ipc://{folder}/hub"
http.listen = "127.0.0.1:{port}"
defaults.silent_after_s = 0

[cameras]
queued.queue = 1000
short.queue = 2
narrow.search.models = ["{model}"]
slow.latency_ms = 300
"""


@pytest.fixture(scope="session")
def bench(shared_library, parts, tmp_path_factory):
    """Yield one daemon for many tests. Each test uses its own camera names, and restores what it changes."""
    folder, port = tmp_path_factory.mktemp("daemon"), free_port()
    library, config = shutil.copy(shared_library, folder / "parts.db"), folder / "config.toml"
    config.write_text(CONFIG.format(folder=folder, port=port, model=parts[0].name))
    with LaunchedDaemon(library, folder, "--config", config) as daemon, closing(Bench(daemon)) as bench:
        bench.folder, bench.library, bench.config, bench.port = folder, library, config, port
        yield bench
        assert not [event for event in bench.log() if "exception" in event]


@pytest.fixture
def reconfigure(bench):
    """Reload the shared daemon with lines added before and after its configuration."""
    original = bench.config.read_text()

    def reconfigure(before="", after=""):
        bench.config.write_text(f"{before}\n{original}\n{after}")
        bench.request("reload")

    yield reconfigure
    reconfigure()
