"""Fit the verifier's scorer to simulated scenes, and write its weights into the source tree."""

import argparse
from pathlib import Path

import numpy as np

from lineament.verify.scorer import WEIGHTS_FILE
from lineament_tools.training.verifier.rounds import fit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="the share of the applications, for a trial run")
    parser.add_argument("--out", type=Path, default=WEIGHTS_FILE, help="the file for the weights")
    arguments = parser.parse_args()
    np.save(arguments.out, np.array([fit(arguments.share)]))


if __name__ == "__main__":
    main()
