"""Searching an application's scenes, and turning every hypothesis that the verifier scored into an example."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from lineament.learn.learn import learn_region
from lineament.learn.part_region import PartRegion
from lineament.learn.template import prepare_template
from lineament.options import SearchOptions
from lineament.recogniser import Recogniser
from lineament.refine.measurements import MEASUREMENTS, NEIGHBOUR_MEASUREMENTS
from lineament.runtime.arrays import Floats, Grey, Ints, Row, Table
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

    def weighted(self, factor: float) -> Examples:
        return self._replace(weights=self.weights * factor)

    @classmethod
    def joined(cls, parts: Sequence[Examples]) -> Examples:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def recogniser_of(application: Application) -> Recogniser:
    """Teach an application's designs by their edges alone, so that the fit does not depend on other networks."""
    models = (
        learn_region(design.part.name, picture, _whole(picture), None, application.options)
        for design, picture in zip(application.designs, application.pictures, strict=True)
    )
    return Recogniser(models, application.plane)


def _whole(picture: Grey) -> PartRegion:
    return PartRegion(prepare_template(picture, None), None, False)


def search_examples(application: Application, recogniser: Recogniser, scorer: Row) -> Examples:
    """Search every scene with these weights, and return the examples."""
    return Examples.joined(list(starmap(examples_of, labelled_hypotheses(application, recogniser, scorer))))


def labelled_hypotheses(application: Application, recogniser: Recogniser, scorer: Row) -> Iterator[tuple[Table, Ints]]:
    """Yield the scored hypotheses of each scene, and their labels."""
    for scene in application.scenes:
        search = recogniser.start_search(scene.image, SearchOptions())
        search.verifier = search.verifier._replace(scorer=scorer)
        recogniser.run(search)
        scored = search.hypotheses[search.hypotheses["log_odds"] != UNSCORED_LOG_ODDS]
        parts = zip(
            scored["model"].tolist(), detections_of(recogniser.bank.models, recogniser.labels, scored), strict=True
        )
        labels = [scene.label(application.designs[number], part.pose, part.symmetry) for number, part in parts]
        yield scored, np.array(labels, np.int8)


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
