"""A shadow or side wall in the very tone of the face, which looks like extra material from close by.

It is known by its outer edge, the hem: that is the whole outline swept one way, also within the holes.
"""

from __future__ import annotations

import numpy as np

from lineament.arrays import Flags
from lineament.inspection.kernels import fit
from lineament.inspection.strip import WIDTH
from lineament.inspection.survey import Survey

NARROWEST, NEAR = 1.5, 1.3  # cells: of a skirt, and from its hem to where that is expected
WIDEST_SHARE = 0.12  # of the part's radius
HEMMED_SHARE = 0.55  # of the points that should show a hem must do so,
WITNESS_SHARE, LEAST_WITNESSES = 0.1, 5  # and so many of these lie in holes, or show the face's own edge as well
_SWEEPS = (np.arange(2, WIDTH / 2)[:, None] * np.exp(2j * np.pi * np.arange(36) / 36)).ravel()


def skirted(survey: Survey) -> Flags:
    """The readings that took a hem for the face's edge."""
    course, local = survey.course, survey.offsets - survey.fitted
    greys = survey.strip[course.rows] + survey.strip[course.rows - 1]
    slopes = (greys[:, WIDTH // 2 :] - greys[:, WIDTH // 2 - 2 : -2]) * np.sign(survey.gaze.ground - survey.gaze.face)
    hems, normals = slopes.argmax(axis=1) - 0.5 - survey.fitted, course.read.normals

    sweeps = _SWEEPS[np.abs(_SWEEPS) <= max(WIDEST_SHARE * course.radius, 4)]
    lifts = (sweeps[:, None] * normals[::3].conj()).real
    sweep = sweeps[((np.abs(hems[::3] - lifts) < NEAR) & (lifts > NARROWEST)).sum(axis=1).argmax()]
    lifts = (sweep * normals.conj()).real
    sweep += complex(*fit(course.motions[:, :2].copy(), hems - lifts, (lifts > NARROWEST) * 1.0, NEAR, NEAR))
    lifts = (sweep * normals.conj()).real
    due = (lifts > NARROWEST) & (course.rooms[:, 1] > abs(sweep) + 2) & ~survey.hidden
    hemmed = due & (np.abs(hems - lifts) < NEAR)
    in_holes = np.arange(len(hems)) >= len(course.read.members[0])
    witnesses = np.count_nonzero(hemmed & (in_holes | (local < lifts / 2)))
    if hemmed.sum() < HEMMED_SHARE * due.sum() or witnesses < max(WITNESS_SHARE * hemmed.sum(), LEAST_WITNESSES):
        return np.zeros(len(hems), bool)
    # In a hole or a bay, the skirt of one edge also falls on its neighbours.
    swept = course.read.places + normals * (course.cell * (hems - NEAR).clip(0))
    shares = np.linspace(0.2, 1, 5)[:, None]
    within = survey.reference.solid(swept - shares * (sweep * course.cell)).any(axis=0)
    return np.asarray(within & (local > hems - NEAR))
