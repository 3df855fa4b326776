"""A process's memory, as Linux reports it."""

import re
from pathlib import Path


def memory_mb(field: str, pid: int | str = "self") -> float:
    """Return a figure such as "VmRSS", or "Pss", which divides each shared page among the processes that map it."""
    text = Path(f"/proc/{pid}/{'smaps_rollup' if field == 'Pss' else 'status'}").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", text)[0]) / 1024
