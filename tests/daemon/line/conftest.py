import json

import pytest

from lineament_tools.line_trial.rig import line_rig


@pytest.fixture(scope="session")
def rig(tmp_path_factory):
    """Yield one daemon with a conveyor, two taught kits and every gateway."""
    folder = tmp_path_factory.mktemp("line")
    with line_rig(folder) as rig:
        rig.folder = folder
        yield rig
        assert not [line for line in rig.daemon.log.read_text().splitlines() if "exception" in json.loads(line)]
