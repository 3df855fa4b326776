"""Matching models by appearance: proposing them for whole objects, and aligning and scoring them."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from lineament.appearance.angles import INNER_GRADIENTS, likely_angles, ring_samples, ring_spectrum
from lineament.appearance.comparison import (
    Comparison,
    CropPose,
    compare_at,
    covers,
    cut_at,
    cut_object,
    embeddings_of,
    encoded_model,
    max_skew,
    part_points,
    taught_box_map,
)
from lineament.appearance.objects import FoundObject, detector_levels, find_objects
from lineament.appearance.similarity import Description, Regions, Similarity, describe, regions_of, similarity_of
from lineament.extract.colour import as_one_channel
from lineament.extract.crop_source import CropSource
from lineament.geometry.neighbours import neighbour_lists
from lineament.model.appearance import Appearance
from lineament.model.appearance_bank import Appearances
from lineament.runtime.arrays import ComplexArray, Flags, Floats, Grey, Table

SIZE_SLACK = 1.3  # The detector's radius may be off by this factor.
ELONGATION_SLACK = 0.4  # Its elongation may be off by this much.
MODELS_PER_OBJECT = 5  # At most this many models are compared with one object.
MAX_COSINE_GAP = 0.3  # A model whose embedding is this much less similar than the best one's is not compared.
MIN_ELONGATION = 0.3  # A part with less elongation is turned by its rings.
MIN_AXIS_ELONGATION = 0.15  # A part with at least this is turned by its axis.
MIN_ORDER_OF_OUTLINE = 3  # With at least this symmetry, the best angle of the rings is enough.
MIN_DISTINCTNESS = 0.7  # A model's inner marks may set its angle when they are this distinct.
MAX_TURN_BY_MARKS_RAD = math.radians(25)  # They may turn a match by this much.
MIN_MARKS_GAIN = 0.01  # They do so when that raises their correlation by this.
# In each round of alignment, a candidate needs these log-odds and may lie this far behind the best one of its place.
ROUNDS = ((-6.0, 6.0), (-3.5, 4.0))
LAST_ROUND = (-4.0, 4.0)  # The same two limits choose the matches that are measured.
MAX_MATCHES_PER_PLACE = 5  # At most this many go on to the next round,
MAX_MATCHES_PER_CLAIM = 2  # and at most this many that name the same part at the same angle.
SAME_ANGLE_RAD = math.radians(20)  # Two poses of one part that differ by less than this are no rivals.
SETTLED_SHARE = 0.05  # A match whose correction moves no point by this share of its reach is not compared again.
SAME_PLACE_RADII = 0.6  # Candidates whose centroids lie within this many RMS radii are at one place.
SAME_POSE_SHARE = 0.2  # Two poses are the same when no point moves farther than this share of the model's reach.
ANGLE_SLACK_RAD = math.radians(2)  # A match may lie this far outside its model's range of angles.
SIZE_ERROR = 0.04  # The comparator measures a scale to within about this share.
MAX_OVERLAP = 0.5  # Two parts cannot share more than this of the smaller one's area.
OVERLAP_STEP_PX = 4  # That area is sampled at this distance, in pixels of the crop.
ENCODINGS_KEPT = 256  # The encoded crops of this many models are cached, at 64 KB each.


class Frame(NamedTuple):
    """One frame, in grey and, if it has any, in colour."""

    grey: CropSource
    colour: CropSource | None

    @property
    def richest(self) -> CropSource:
        """The frame in colour if it has any, and else in grey."""
        return self.colour or self.grey

    def source_for(self, appearance: Appearance) -> CropSource:
        """Return the picture that a model is compared with. It has colour only if both have."""
        return self.colour if self.colour and appearance.crop.ndim == 3 else self.grey


class Candidate(NamedTuple):
    """One example of a model at a pose."""

    example: int
    pose: CropPose


class Match(NamedTuple):
    """A candidate that has been compared with the frame. Its pose is the corrected one."""

    example: int
    pose: CropPose
    log_odds: float
    comparison: Comparison
    size_error: float  # The size and the skew that were measured lie this share outside what the model allows.
    correction: float  # The comparator moved the part's farthest point by about this share of its reach.

    @property
    def candidate(self) -> Candidate:
        """The example at its corrected pose."""
        return Candidate(self.example, self.pose)


class AppearanceMatcher:
    """Matches the models that have an appearance. It never changes, so threads may share it."""

    def __init__(self, headers: Table, examples: Appearances) -> None:
        """The examples' owners are rows of `headers`."""
        self.appearances, self.owners = examples, examples.owners
        self._headers, self._has_examples = headers[self.owners], np.bincount(self.owners, None, len(headers)) > 0
        radii = examples.rows["radius"]
        self._min_radii, self._max_radii = (radii * self._headers[end] for end in ("min_scale", "max_scale"))
        self._elongations, self._has_colour = examples.rows["elongation"].copy(), examples.rows["has_colour"].copy()
        self._embeddings = examples.embeddings()
        self.uses_colour = bool(self._has_colour.any())
        self._levels = detector_levels(self._min_radii, self._max_radii)
        self._encoded = lru_cache(ENCODINGS_KEPT)(partial(_encoded, examples))
        self._described = lru_cache(ENCODINGS_KEPT)(partial(_described, examples))
        self._embedded = lru_cache(ENCODINGS_KEPT)(partial(_embedded, examples))
        self._box_map = lru_cache(ENCODINGS_KEPT)(lambda number: taught_box_map(examples[number]))
        self._spectrum = lru_cache(ENCODINGS_KEPT)(partial(_spectrum, examples))

    def judges(self, hypotheses: Table) -> Flags:
        """Return which hypotheses are of models that are matched by appearance."""
        return np.asarray(self._has_examples[hypotheses["model"]])

    def candidates_at(self, hypothesis: np.void) -> list[Candidate]:
        """Return each example of a hypothesis's model at its pose."""
        return [self.candidate_at(hypothesis, each) for each in self.appearances.numbers_of(int(hypothesis["model"]))]

    def candidate_at(self, hypothesis: np.void, example: int) -> Candidate:
        """Return one example of a hypothesis's model at its pose."""
        return Candidate(example, CropPose.of(hypothesis, self.appearances[example]))

    def centre_of(self, match: Match) -> complex:
        """Return where a match puts its model's centre."""
        return match.pose.centroid - match.pose.turned(self.appearances[match.example].centroid)

    def reach_of(self, match: Match | Candidate) -> float:
        """Return the largest distance of a part from its centroid."""
        return self.appearances[match.example].reach * abs(match.pose.rotation)

    def object_of(self, candidate: Candidate) -> FoundObject:
        """Return the object that the detector would have found, if a candidate is right."""
        appearance, pose = self.appearances[candidate.example], candidate.pose
        elongation = cmath.rect(appearance.elongation, 2 * cmath.phase(pose.turned(appearance.axis)))
        return FoundObject(0.0, pose.centroid, appearance.radius * abs(pose.rotation), elongation)

    def distance(self, candidate: Candidate, pose: CropPose) -> float:
        """Return about how far another pose moves a candidate's farthest point, as a share of its reach."""
        shift = abs(pose.centroid - candidate.pose.centroid) / self.reach_of(candidate)
        return shift + self.angle_between(candidate.example, pose, candidate.pose)

    def is_near(self, candidate: Candidate, match: Match, max_share: float) -> bool:
        """Return whether a candidate is a match's example, within a share of its reach from the match's pose."""
        return candidate.example == match.example and self.distance(candidate, match.pose) < max_share

    def similarity(self, frame: Frame, match: Match) -> Similarity:
        """Measure how alike a match's example and the frame are, at its pose."""
        crop = self._cut_as_taught(frame, match)
        regions, taught = self._described(match.example, crop.ndim == 3)
        return similarity_of(taught, describe(crop, regions))

    def _cut_as_taught(self, frame: Frame, match: Match) -> Grey:
        """Return the frame's crop at a match's pose. It shows no more of the surroundings than the taught box did."""
        appearance = self.appearances[match.example]
        crop = cut_at(frame.source_for(appearance), appearance, match.pose)
        box_map = self._box_map(match.example)
        return np.asarray(cv2.remap(crop, box_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), np.uint8)

    def embedding_cosines(self, frame: Frame, matches: Sequence[Match]) -> list[float]:
        """Return for each match how similar the embeddings of its example and of the frame at its pose are."""
        crops = [self._cut_as_taught(frame, match) for match in matches]
        taught = [self._embedded(match.example, crop.ndim == 3) for match, crop in zip(matches, crops, strict=True)]
        return list((embeddings_of(crops) * taught).sum(1).tolist()) if matches else []

    def at_best_angle(self, frame: Frame, match: Match) -> tuple[Match, Similarity]:
        """Return a match, turned to the angle of its inner marks if they then fit better, and its similarity.

        A holder or a shadow changes the outline's edges, and pulls their angle towards the taught one.
        """
        similarity, turned = self.similarity(frame, match), self._turned_by_marks(frame, match)
        if turned and (other := self.similarity(frame, turned)).marks > similarity.marks + MIN_MARKS_GAIN:
            return turned, other
        return match, similarity

    def _turned_by_marks(self, frame: Frame, match: Match) -> Match | None:
        """Return a roundish part's match at the nearby angle at which its inner marks fit best, if it has marks."""
        appearance, pose = self.appearances[match.example], match.pose
        marked = self._described(match.example, False)[1].distinctness > MIN_DISTINCTNESS
        if appearance.elongation >= MIN_ELONGATION or appearance.crisp or not marked:
            return None
        symmetry, scale = int(self._headers["reported_symmetry"][match.example]), abs(pose.rotation)
        rings = ring_spectrum(ring_samples(frame.grey, pose.centroid, scale * appearance.reach))[INNER_GRADIENTS]
        taught = self._spectrum(match.example)[INNER_GRADIENTS]
        angle = likely_angles(taught, rings, pose.flipped, max(symmetry, 1))[0]
        turn = math.remainder(angle + math.pi * pose.flipped - cmath.phase(pose.rotation), math.tau / max(symmetry, 1))
        turned = pose._replace(rotation=pose.rotation * cmath.rect(1, turn))
        return match._replace(pose=turned) if abs(turn) < MAX_TURN_BY_MARKS_RAD else None

    def allows(self, match: Match) -> bool:
        """Return whether a match's angle, or a symmetric equivalent, lies in its model's range."""
        header = self._headers[match.example]
        middle = match.pose._replace(rotation=cmath.rect(1, -header["mid_angle"]))
        return bool(
            self.angle_between(match.example, match.pose, middle) <= header["half_angle_range"] + ANGLE_SLACK_RAD
        )

    def share_in_frame(self, frame: Frame, match: Match) -> float:
        """Return the share of a match's area that lies inside the frame."""
        return frame.grey.share_inside(part_points(self.appearances[match.example], match.pose, OVERLAP_STEP_PX))

    def objects(self, frame: Frame) -> list[FoundObject]:
        """Return the objects of a frame that are as large as some model, the surest first."""
        found = find_objects(frame.richest, self._levels)
        return [each for each in found if self._could_be(each).any()]

    def _could_be(self, found: FoundObject) -> Flags:
        """Return which models have about an object's size and elongation."""
        sized = (self._min_radii < found.radius * SIZE_SLACK) & (self._max_radii > found.radius / SIZE_SLACK)
        return np.asarray(sized & (abs(self._elongations - abs(found.elongation)) < ELONGATION_SLACK))

    def candidates(self, frame: Frame, objects: Sequence[FoundObject]) -> list[Candidate]:
        """Return the likely poses of the models that resemble each object most."""
        candidates: list[Candidate] = []
        for found, cosines in zip(objects, self._cosines(frame, objects), strict=True):
            cosines = np.where(self._could_be(found), cosines, -np.inf)
            best = np.argsort(-cosines, kind="stable")[:MODELS_PER_OBJECT]
            for number in best[cosines[best] > cosines.max() - MAX_COSINE_GAP].tolist():
                poses = list(self._poses_on(frame, number, found))
                candidates += poses
                if self._headers["any_polarity"][number]:
                    candidates += [Candidate(number, pose._replace(inverted=True)) for _, pose in poses]
        return candidates

    def _cosines(self, frame: Frame, objects: Sequence[FoundObject]) -> Floats:
        """Return how similar each object's embedding is to each model's."""
        cosines = np.zeros((len(objects), len(self.owners)), np.float32)
        if objects and len(self.owners) > 1:
            crops = [cut_object(frame.richest, each) for each in objects]
            in_colour = self._has_colour & bool(frame.colour)
            if in_colour.any():
                cosines[:, in_colour] = embeddings_of(crops) @ self._embeddings[in_colour, 1].T
            if not in_colour.all():
                cosines[:, ~in_colour] = (
                    embeddings_of([*map(as_one_channel, crops)]) @ self._embeddings[~in_colour, 0].T
                )
        return cosines

    def _poses_on(self, frame: Frame, number: int, found: FoundObject) -> Iterator[Candidate]:
        """Yield the poses at which a model might be an object."""
        appearance, header = self.appearances[number], self._headers[number]
        scale = float(np.clip(found.radius / appearance.radius, header["min_scale"], header["max_scale"]))
        elongation = min(appearance.elongation, abs(found.elongation))
        for flipped in (False, True)[: 1 + int(header["flip"])]:
            if elongation < MIN_ELONGATION:
                yield from self._turned_by_rings(frame, Candidate(number, CropPose(found.centroid, scale, flipped)))
            if elongation < MIN_AXIS_ELONGATION:
                continue
            rotation = scale * found.axis / (-appearance.axis.conjugate() if flipped else appearance.axis)
            for sign in (1, -1)[: 1 + int(header["reported_symmetry"]) % 2]:
                yield Candidate(number, CropPose(found.centroid, sign * rotation, flipped))

    def _turned_by_rings(self, frame: Frame, candidate: Candidate) -> list[Candidate]:
        """Return a candidate at the angles at which its rings correlate best with the frame's."""
        (number, pose), symmetry = candidate, int(self._headers["reported_symmetry"][candidate.example])
        if symmetry == 0:
            return [candidate]
        scale = abs(pose.rotation)
        seen = ring_spectrum(ring_samples(frame.grey, pose.centroid, scale * self.appearances[number].reach))
        taught = self._spectrum(number)
        best, *others = likely_angles(taught, seen, pose.flipped, symmetry)
        angles = [best]
        if symmetry < MIN_ORDER_OF_OUTLINE:
            angles += likely_angles(taught[INNER_GRADIENTS], seen[INNER_GRADIENTS], pose.flipped, symmetry)[:1]
            angles += others[:1]
        # Negating x is negating y and a half turn.
        return [
            Candidate(number, pose._replace(rotation=cmath.rect(scale, angle + math.pi * pose.flipped)))
            for angle in angles
        ]

    def align(self, frame: Frame, candidates: Sequence[Candidate], out_of_time: Callable[[], bool]) -> list[Match]:
        """Compare and correct candidates in a few rounds. Return the best few matches of each place, best first."""
        matches = self.compared(frame, self._distinct(candidates))
        for number, (min_log_odds, max_gap) in enumerate(ROUNDS):
            if out_of_time():
                return []
            matches = self._promising(matches, min_log_odds, max_gap)
            settled = [match for match in matches if match.correction < SETTLED_SHARE]
            candidates = [match.candidate for match in (*settled, *matches)]
            if number == 0:  # The rings are more telling now that the centre is better.
                round_ones = (each for each in matches if self.appearances[each.example].elongation < MIN_ELONGATION)
                candidates += [
                    turned for each in round_ones for turned in self._turned_by_rings(frame, each.candidate)[:2]
                ]
            done = {match.candidate for match in settled}
            matches = settled + self.compared(frame, [each for each in self._distinct(candidates) if each not in done])
        return self._promising(matches, *LAST_ROUND)

    def compared(self, frame: Frame, candidates: Sequence[Candidate]) -> list[Match]:
        """Compare each candidate once, and return the matches, best first."""
        cases = []
        for number, pose in candidates:
            source = frame.source_for(self.appearances[number])
            cases.append((source, self.appearances[number], self._encoded(number, source is frame.colour), pose))
        matches = []
        for candidate, comparison in zip(candidates, compare_at(cases), strict=True):
            number = candidate.example
            header, pose = self._headers[number], comparison.corrected
            low, high, size = float(header["min_scale"]), float(header["max_scale"]), abs(pose.rotation)
            scale = min(max(size, low), high)
            allowed = pose.limited(max_skew(low, high))._replace(rotation=pose.rotation * scale / size)
            error = math.hypot(math.log(size / scale), abs(pose.skew - allowed.skew))
            log_odds = comparison.logit - 0.5 * (error / SIZE_ERROR) ** 2
            moved = self.distance(candidate, allowed) + abs(allowed.skew - candidate.pose.skew)
            moved += abs(scale / abs(candidate.pose.rotation) - 1)
            matches.append(Match(number, allowed, log_odds, comparison, error, moved))
        return matches

    def _promising(self, matches: Sequence[Match], min_log_odds: float, max_gap: float) -> list[Match]:
        """Return the best few matches of each place, best first."""
        matches = sorted((each for each in matches if each.log_odds >= min_log_odds), key=lambda each: -each.log_odds)
        centroids = [match.pose.centroid for match in matches]
        radii = [SAME_PLACE_RADII * self.appearances[each.example].radius * abs(each.pose.rotation) for each in matches]
        kept: dict[int, Match] = {}
        for number, near in enumerate(neighbour_lists(centroids, radii, centroids)):
            match, better = matches[number], [kept[other] for other in near if other in kept]
            if len(better) >= MAX_MATCHES_PER_PLACE or (better and match.log_odds < better[0].log_odds - max_gap):
                continue
            if sum(self.agree(match, other) for other in better) < MAX_MATCHES_PER_CLAIM:
                kept[number] = match
        return list(kept.values())

    def agree(self, one: Match, other: Match) -> bool:
        """Return whether two overlapping matches name the same part at the same angle."""
        same_model = self.owners[one.example] == self.owners[other.example]
        return bool(same_model) and self.angle_between(one.example, one.pose, other.pose) < SAME_ANGLE_RAD

    def _distinct(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Return the candidates without those that repeat an earlier one."""
        centroids = [each.pose.centroid for each in candidates]
        radii = [SAME_POSE_SHARE * self.reach_of(each) for each in candidates]
        kept: dict[int, Candidate] = {}
        for number, near in enumerate(neighbour_lists(centroids, radii, centroids)):
            example, pose = candidates[number]
            earlier = (kept[other] for other in near if other in kept and kept[other].example == example)
            same_polarity = (each for each in earlier if each.pose.inverted == pose.inverted)
            if not any(self.distance(each, pose) < SAME_POSE_SHARE for each in same_polarity):
                kept[number] = candidates[number]
        return list(kept.values())

    def angle_between(self, number: int, pose: CropPose, other: CropPose) -> float:
        """Return the angle in radians between two poses of a model, where symmetric poses are equal."""
        symmetry = int(self._headers["reported_symmetry"][number])
        if pose.flipped != other.flipped:
            return math.pi
        return abs(cmath.phase((pose.rotation / other.rotation) ** symmetry)) / max(symmetry, 1)

    def overlap(self, one: Match, other: Match) -> bool:
        """Return whether two matches share too much area to be two parts."""
        (small, first), (large, second) = sorted(
            ((self.appearances[each.example], each.pose) for each in (one, other)),
            key=lambda pair: pair[0].radius * abs(pair[1].rotation),
        )
        if abs(first.centroid - second.centroid) > large.reach * abs(second.rotation):
            return False
        points = part_points(small, first, OVERLAP_STEP_PX)
        return bool(np.count_nonzero(covers(large, second, points)) > MAX_OVERLAP * len(points))


def _encoded(appearances: Appearances, number: int, in_colour: bool) -> Floats:
    return encoded_model(appearances[number], in_colour)


def _embedded(appearances: Appearances, number: int, in_colour: bool) -> Floats:
    return np.asarray(embeddings_of([appearances[number].crop_in(in_colour)])[0])


def _spectrum(appearances: Appearances, number: int) -> ComplexArray:
    return ring_spectrum(appearances[number].rings.astype(np.float32))


def _described(appearances: Appearances, number: int, in_colour: bool) -> tuple[Regions, Description]:
    regions = regions_of(appearances[number].mask)
    return regions, describe(appearances[number].crop_in(in_colour), regions)
