"""Train the edge networks on simulated parts, and write their weights into the source tree."""

import argparse
import multiprocessing
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from lineament.edge_network.network import QUICK_NETWORK, THOROUGH_NETWORK, WEIGHTS, Architecture
from lineament_tools.training.examples import make_examples
from lineament_tools.training.trainer import Trainer


class Schedule(NamedTuple):
    architecture: Architecture
    steps: int
    peak_learning_rate: float


PARTS = 104_000  # The training set is made from this many simulated parts.
SCHEDULES = (Schedule(QUICK_NETWORK, 30_000, 2.5e-3), Schedule(THOROUGH_NETWORK, 40_000, 1.8e-3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="the share of the parts and steps, for a trial run")
    parser.add_argument("--out", type=Path, default=WEIGHTS, help="the folder for the weights")
    arguments = parser.parse_args()
    parts = round(arguments.share * PARTS)
    with multiprocessing.Pool() as pool:
        data = list(chain.from_iterable(tqdm(pool.imap(make_examples, range(parts), 20), "parts", parts)))
    for architecture, full_steps, learning_rate in SCHEDULES:
        steps = round(arguments.share * full_steps)
        trainer = Trainer(architecture, steps, learning_rate)
        progress = tqdm(desc=architecture.name, total=steps)
        for batch in islice(trainer.batches(data), steps):
            progress.set_postfix(loss=trainer.step(batch), refresh=False)
            progress.update()
        trainer.save(arguments.out / f"{architecture.name}.npz")


if __name__ == "__main__":
    main()
