"""Which models the recogniser cannot tell apart.

A search for each new model would take longer than teaching it. So a signature that does not change when a part is
moved, turned or mirrored picks the suspects, and a search of a suspect's picture among its nearest models decides.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lineament.records import Detection
from lineament.runtime.arrays import Floats, Grey

if TYPE_CHECKING:
    from lineament.model.model import Model

SEARCHES = 200  # for the likeliest models of a batch
FURTHER_SEARCHES_SHARE = 0.1  # of a batch, for those within LIKELY_DISTANCE,
VAIN_SEARCHES = 200  # until so many in a row have found no duplicate
LIKELY_DISTANCE = 0.1  # between signatures; clean pictures of one part differ by up to 0.06
NEIGHBOURS = 500  # shared out among a batch's searches
MIN_NEIGHBOURS = 4
SAME_VISIBLE = 0.97  # of each outline in the other's picture; one small hole is more than the rest

_RINGS = np.linspace(0.2, 1.6, 6)  # in RMS radii
_RING_WIDTH = 0.28
_TURNS = 5  # harmonics around the centre
_LENGTH = 1 + len(_RINGS) * (_TURNS + 1)
_BLOCK = 384
_BORDER_PX = 8


def signature(outline: Floats) -> bytes:
    """The size of an outline, and for rings around its centre the strength of each harmonic and of radial edges."""
    if len(outline) < 3:
        return b""
    points = outline[:, 0] + 1j * outline[:, 1]
    points -= points.mean()
    radii = np.abs(points) + 1e-6
    size = np.sqrt(np.mean(radii**2))
    rays = points / radii
    slant = (rays.conj() * (outline[:, 2] + 1j * outline[:, 3])) ** 2
    rings = np.exp(-(((radii / size - _RINGS[:, None]) / _RING_WIDTH) ** 2)) / len(points)
    harmonics = np.abs(rings @ np.vander(rays, _TURNS, increasing=True))
    return np.concatenate([[np.log(size)], harmonics.ravel(), rings @ slant.real]).astype("<f4").tobytes()


def duplicate_candidates(signatures: Mapping[str, bytes], new: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """The new models that are worth a search, likeliest first, each with the nearest models taught before it."""
    fresh = set(new)
    names = [name for name in signatures if name not in fresh] + list(new)
    names = [name for name in names if len(signatures.get(name, b"")) == 4 * _LENGTH]
    table = np.frombuffer(b"".join(signatures[name] for name in names), "<f4").reshape(-1, _LENGTH)
    # A row of the first times one of the second is the squared distance of two signatures.
    squares, ones = np.einsum("ij,ij->i", table, table)[:, None], np.ones((len(table), 1), np.float32)
    askers, others = np.hstack([-2 * table, squares, ones]), np.hstack([table, ones, squares])
    first, least = len(names) - len(fresh.intersection(names)), np.full(len(names), np.inf, np.float32)
    for start in range(first, len(names), _BLOCK):
        rows = slice(start, start + _BLOCK)
        within = askers[rows] @ others[rows].T
        least[rows] = within.min(axis=1, where=np.tri(len(within), k=-1, dtype=bool), initial=np.inf)
        for earlier in range(0, start, _BLOCK):  # a block's distances stay in the cache
            before = others[earlier : min(earlier + _BLOCK, start)]
            np.minimum(least[rows], (before @ askers[rows].T).min(axis=0), out=least[rows])
    for rank, index in enumerate(np.argsort(least, kind="stable")[: np.isfinite(least).sum()].tolist()):
        if rank >= SEARCHES + FURTHER_SEARCHES_SHARE * len(new) or (
            rank >= SEARCHES and least[index] > LIKELY_DISTANCE**2
        ):
            return
        distances, count = others[:index] @ askers[index], min(max(NEIGHBOURS // len(new), MIN_NEIGHBOURS), index)
        nearest = np.argpartition(distances, count - 1)[:count]
        yield names[index], [names[other] for other in nearest[distances[nearest].argsort()]]


def confused_with(model: Model, others: Iterable[Model], picture_of: Callable[[str], Grey]) -> str | None:
    """Another model that fits this one's picture about as well, or where each of the two shows whole in the other's."""
    by_name = {other.name: other for other in others}
    picture = picture_of(model.name)
    if (seen := _best(by_name.values(), picture)) is None:
        return None
    winner = _best([by_name[seen.model], model], picture)
    if winner and seen.model in (winner.model, winner.runner_up):
        return seen.model
    converse = _best([model], picture_of(seen.model))
    return seen.model if converse and min(seen.visible, converse.visible) >= SAME_VISIBLE else None


def _best(models: Iterable[Model], picture: Grey) -> Detection | None:
    from lineament.recogniser import Recogniser

    return next(iter(Recogniser(models).find(np.pad(picture, _BORDER_PX, mode="edge")).detections), None)
