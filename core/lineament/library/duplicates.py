"""Detection of duplicate models, which the recogniser cannot tell apart.

A search for each new model would take longer than teaching it. So a shape signature that is invariant to translation,
rotation and mirroring picks the candidates, and a search of a candidate's picture among its nearest models decides.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lineament.records import Detection
from lineament.runtime.arrays import Floats, Grey

if TYPE_CHECKING:
    from lineament.model.model import Model

SEARCHES = 200  # This many of a batch's models, those with the nearest signatures, are always searched.
FURTHER_SEARCHES_SHARE = 0.1  # Up to this share of a batch is searched as well, if within LIKELY_DISTANCE.
MAX_FAILED_SEARCHES = 200  # The searches end when this many in a row have found no duplicate.
LIKELY_DISTANCE = 0.1  # Signatures this close are a likely duplicate. Clean pictures of one part differ by up to 0.06.
NEIGHBOURS_PER_BATCH = 500  # This many neighbouring models are shared out among a batch's searches.
MIN_NEIGHBOURS = 4  # Each search is among at least this many models.
# Two models are duplicates when this share of each outline matches in the other's picture. One small hole takes more
# than the remainder.
SAME_VISIBLE_SHARE = 0.97

_RING_RADII = np.linspace(0.2, 1.6, 6)  # The signature's rings have these radii, in RMS radii of the outline.
_RING_WIDTH = 0.28  # Each ring's Gaussian weight has this width, in RMS radii.
_HARMONICS = 5  # Each ring gives this many circular harmonics.
_SIGNATURE_LENGTH = 1 + len(_RING_RADII) * (_HARMONICS + 1)  # A signature holds this many float32 values.
_BLOCK_ROWS = 384  # Signatures are compared this many at a time, so that the distances stay in the cache.
_BORDER_PX = 8  # A picture is padded by this much before it is searched.


def signature(outline: Floats) -> bytes:
    """Return an outline's shape signature: its size, and each ring's circular harmonics and radial edge strength."""
    if len(outline) < 3:
        return b""
    points = outline[:, 0] + 1j * outline[:, 1]
    points -= points.mean()
    radii = np.abs(points) + 1e-6
    size = np.sqrt(np.mean(radii**2))
    directions = points / radii
    radial_alignment = (directions.conj() * (outline[:, 2] + 1j * outline[:, 3])) ** 2
    rings = np.exp(-(((radii / size - _RING_RADII[:, None]) / _RING_WIDTH) ** 2)) / len(points)
    harmonics = np.abs(rings @ np.vander(directions, _HARMONICS, increasing=True))
    return np.concatenate([[np.log(size)], harmonics.ravel(), rings @ radial_alignment.real]).astype("<f4").tobytes()


def duplicate_candidates(
    signatures: Iterable[tuple[str, bytes]], new: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
    """Yield the new models that are worth a search, likeliest first, each with the nearest models taught before it."""
    names, table, first_new = _signature_table(signatures, new)
    squares = np.einsum("ij,ij->i", table, table)

    def squared_distances(rows: slice, columns: slice) -> Floats:
        return np.asarray(table[rows] @ (-2 * table[columns].T) + squares[rows, None] + squares[columns])

    min_squared = np.full(len(names), np.inf, np.float32)
    for start in range(first_new, len(names), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        within = squared_distances(block, block)
        min_squared[block] = within.min(axis=1, where=np.tri(len(within), k=-1, dtype=bool), initial=np.inf)
        for earlier in range(0, start, _BLOCK_ROWS):
            before = slice(earlier, min(earlier + _BLOCK_ROWS, start))
            np.minimum(min_squared[block], squared_distances(before, block).min(axis=0), out=min_squared[block])
    for rank, index in enumerate(np.argsort(min_squared, kind="stable")[: np.isfinite(min_squared).sum()].tolist()):
        if rank >= SEARCHES + FURTHER_SEARCHES_SHARE * len(new):
            return
        if rank >= SEARCHES and min_squared[index] > LIKELY_DISTANCE**2:
            return
        distances = squared_distances(slice(index), slice(index, index + 1))[:, 0]
        count = min(max(NEIGHBOURS_PER_BATCH // len(new), MIN_NEIGHBOURS), index)
        nearest = np.argpartition(distances, count - 1)[:count]
        yield names[index], [names[other] for other in nearest[distances[nearest].argsort()]]


def _signature_table(signatures: Iterable[tuple[str, bytes]], new: Sequence[str]) -> tuple[list[str], Floats, int]:
    """Return the names and signatures of the comparable models with the new ones last, and the count of the others."""
    names, data, of_new = [], bytearray(), dict.fromkeys(new, b"")
    for name, signature in signatures:
        if len(signature) != 4 * _SIGNATURE_LENGTH:
            continue
        if name in of_new:
            of_new[name] = signature
        else:
            names.append(name)
            data += signature
    data += b"".join(of_new.values())
    table = np.frombuffer(data, "<f4").reshape(-1, _SIGNATURE_LENGTH)
    return [*names, *filter(of_new.get, new)], table, len(names)


def find_duplicate(model: Model, others: Iterable[Model], picture_of: Callable[[str], Grey]) -> str | None:
    """Return the name of another model that cannot be told from this one, or None.

    Either it matches this model's picture about as well, or each of the two is found whole in the other's picture.
    """
    by_name = {other.name: other for other in others}
    picture = picture_of(model.name)
    if (best_other := _best_detection(by_name.values(), picture)) is None:
        return None
    best = _best_detection([by_name[best_other.model], model], picture)
    if best and best_other.model in (best.model, best.runner_up):
        return best_other.model
    converse = _best_detection([model], picture_of(best_other.model))
    return best_other.model if converse and min(best_other.visible, converse.visible) >= SAME_VISIBLE_SHARE else None


def _best_detection(models: Iterable[Model], picture: Grey) -> Detection | None:
    """Search a picture for the models, and return the detection with the highest score."""
    from lineament.recogniser import Recogniser

    return next(iter(Recogniser(models).find(np.pad(picture, _BORDER_PX, mode="edge")).detections), None)
