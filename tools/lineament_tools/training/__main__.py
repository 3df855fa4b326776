"""Train the networks of inspection on simulated parts, and write their weights into the source tree."""

import sys

import numpy as np

from lineament.inspection import spots, strip
from lineament.inspection.network import WEIGHTS
from lineament.inspection.reader import COMPANY, OFFSETS
from lineament_tools.training import examples
from lineament_tools.training.descent import Descent, Examples

# For each network: its examples, from how many parts, its layers' sizes, and the steps of descent.
COURSES = {
    "edges": (
        examples.edges,
        20_000,
        [(strip.FEATURES, 96), (96, 32), (32 * len(COMPANY), 64), (64, len(OFFSETS))],
        200_000,
    ),
    "spots": (examples.spots, 28_000, [(spots.FEATURES, 128), (128, 64), (64, 32), (32, 2)], 70_000),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or COURSES:
        made, parts, sizes, steps = COURSES[name]
        data, descent = (
            Examples(*map(np.concatenate, zip(*map(made, range(parts)), strict=True))),
            Descent(sizes, steps),
        )
        for _ in range(20):
            print(f"{name}: loss {np.mean([descent.step(data) for _ in range(steps // 20)]):.3f}", file=sys.stderr)
        descent.save(WEIGHTS / f"{name}.npz")
