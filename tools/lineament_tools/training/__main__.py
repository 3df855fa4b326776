"""Train the reader's networks on simulated parts, and write their weights into the source tree."""

import argparse
import multiprocessing
from itertools import chain, islice
from pathlib import Path

from tqdm import tqdm

from lineament.edge_network.network import QUICK, THOROUGH, WEIGHTS
from lineament_tools.training.examples import examples
from lineament_tools.training.optimiser import Descent

PARTS = 104_000
COURSES = (QUICK, 30_000, 2.5e-3), (THOROUGH, 40_000, 1.8e-3)  # the steps, and the highest rate of learning


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="of the parts and the steps, for a trial run")
    parser.add_argument("--out", type=Path, default=WEIGHTS, help="folder")
    given = parser.parse_args()
    parts = round(given.share * PARTS)
    with multiprocessing.Pool() as pool:
        data = list(chain.from_iterable(tqdm(pool.imap(examples, range(parts), 20), "parts", parts)))
    for design, most, rate in COURSES:
        steps = round(given.share * most)
        descent, progress = Descent(design, steps, rate), tqdm(desc=design.name, total=steps)
        for batch in islice(descent.batches(data), steps):
            progress.set_postfix(loss=descent.step(batch), refresh=False)
            progress.update()
        descent.save(given.out / f"{design.name}.npz")


if __name__ == "__main__":
    main()
