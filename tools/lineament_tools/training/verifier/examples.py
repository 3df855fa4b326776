"""Searching an application's scenes, and turning every hypothesis that the verifier scored into an example."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from lineament.learn.learn import learn
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament.refine.measurements import MEASUREMENTS, NEIGHBOUR_MEASUREMENTS
from lineament.runtime.arrays import Floats, Ints, Row, Table
from lineament.verify.detections import detections_of
from lineament.verify.suppression import SAME_POSITION_RADII
from lineament.verify.verifier import UNSCORED_LOG_ODDS
from lineament_tools.training.verifier.applications import Application
from lineament_tools.training.verifier.labels import Label

# A taught part brings many wrong hypotheses of similar models and poses, and non-maximum suppression removes them.
# At full weight they would make the scorer doubt every part that is not flawless.
OUTDONE_WEIGHT = 0.05  # A wrong hypothesis at the position of a right one has this weight.
WINNER_WEIGHT = 3.0  # The example that includes a winner's neighbours has this weight, as it decides the report.


class Examples(NamedTuple):
    measurements: Floats  # This has one row for each example.
    labels: Ints
    weights: Floats

    @classmethod
    def joined(cls, parts: Sequence[Examples]) -> Examples:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def recogniser_of(application: Application) -> Recogniser:
    """Teach an application's designs."""
    taught = zip(application.designs, application.pictures, strict=True)
    models = (learn(design.part.name, picture, options=application.options) for design, picture in taught)
    return Recogniser(models, application.plane)


def search_examples(application: Application, recogniser: Recogniser, scorer: Row) -> Examples:
    """Search every scene with these weights, and return the examples."""
    examples = []
    for scene in application.scenes:
        search = recogniser.start_search(scene.image, SearchOptions())
        search.verifier = search.verifier._replace(scorer=scorer)
        recogniser.run(search)
        scored = search.hypotheses[search.hypotheses["log_odds"] != UNSCORED_LOG_ODDS]
        parts = zip(
            scored["model"].tolist(), detections_of(recogniser.bank.models, recogniser.labels, scored), strict=True
        )
        labels = [scene.label(application.designs[number], part.pose, part.symmetry) for number, part in parts]
        examples.append(examples_of(scored, np.array(labels, np.int8)))
    return Examples.joined(examples)


def examples_of(hypotheses: Table, labels: Ints) -> Examples:
    """Return each hypothesis of one scene as the cascade scored it, and each winner once more with its neighbours."""
    decided = labels != Label.UNDECIDABLE
    hypotheses, labels = hypotheses[decided], labels[decided]
    right = hypotheses[labels == Label.RIGHT]
    reach = SAME_POSITION_RADII * right["radius"] * right["pixel_size"]
    outdone = (labels == Label.WRONG) & (abs(hypotheses["position"][:, None] - right["position"]) < reach).any(axis=1)
    measurements = structured_to_unstructured(hypotheses[list(MEASUREMENTS)], copy=True)
    # An ambiguous report says that its rival may be the right one, so that is no mistake.
    reported = (hypotheses["neighbours_known"] > 0) & ~(outdone & (hypotheses["rival"] > 0))
    winners = Examples(measurements[reported], labels[reported], np.full(np.count_nonzero(reported), WINNER_WEIGHT))
    measurements[:, -len(NEIGHBOUR_MEASUREMENTS) :] = 0
    return Examples.joined([Examples(measurements, labels, np.where(outdone, OUTDONE_WEIGHT, 1.0)), winners])
