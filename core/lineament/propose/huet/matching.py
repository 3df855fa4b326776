"""Level 3: the most probable correspondence between two graphs (chapter 5)."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from lineament.propose.huet.graph import Graphs
from lineament.propose.huet.hausdorff import node_distances
from lineament.propose.huet.histograms import coefficients, histograms, roots_of
from lineament.runtime.arrays import Floats, Ints
from lineament.runtime.jit import kernel

Attributes = Literal["histogram", "vector"]

EDGE_ERROR = 0.4  # the probability that a right match fails to keep an edge
NULL_LIKELIHOOD = 0.2  # of a node that has no counterpart
MIN_LIKELIHOOD = 1e-3  # keeps its logarithm finite
MAX_ITERATIONS = 8


class Match(NamedTuple):
    labels: Ints  # for each node of the model, the query's node or -1
    score: float  # 0 to 1


def likelihoods(query: Graphs, model: Graphs, attributes: Attributes = "histogram") -> Floats:
    """How alike each node of the model is to each of the query: equation 5.11 with its root, or equation 5.9."""
    if attributes == "vector":
        return np.ascontiguousarray(1 - node_distances(query, model).T)
    mine, theirs = (roots_of(histograms(one, np.arange(len(one.lines.segments) + 1))) for one in (query, model))
    return coefficients(theirs, mine, np.arange(len(mine)))


def match(query: Graphs, model: Graphs, attributes: Attributes = "histogram", persistent: bool = True) -> Match:
    """Unless they are `persistent`, the attributes only start the relaxation, and structure alone goes on."""
    alike = likelihoods(query, model, attributes)
    logs = np.log(np.maximum(alike, MIN_LIKELIHOOD) / NULL_LIKELIHOOD)
    labels = alike.argmax(1)
    kept = _relax(logs if persistent else np.zeros_like(logs), model.neighbours, query.neighbours, labels)
    nodes = np.flatnonzero(labels >= 0)
    worth = kept[nodes] / np.maximum(model.degrees[nodes], 1) * (alike[nodes, labels[nodes]] if persistent else 1)
    best = np.zeros(alike.shape[1])
    np.maximum.at(best, labels[nodes], worth)  # a node of the query counts once
    return Match(labels, float(best.sum()) / math.sqrt(alike.size))


@kernel
def _relax(logs: Floats, neighbours: Ints, their_neighbours: Ints, labels: Ints) -> Ints:
    """Update the labels by equations 5.5 and 5.6. Returns the edges that each node keeps."""
    nodes, others = logs.shape
    reward, kept = math.log((1 - EDGE_ERROR) / EDGE_ERROR), np.empty(nodes, np.int64)
    # [β, α] for each edge from α to β; the last row is for no label
    joined = np.zeros((others + 1, others), np.float32)
    for place in range(len(their_neighbours)):
        for other in range(others):
            joined[their_neighbours[place, other], other] = their_neighbours[place, other] >= 0
    iterations, changed = 0, True
    while changed and iterations < MAX_ITERATIONS:
        iterations, changed = iterations + 1, False
        for node in range(nodes):
            best, most, kept[node] = -1, 0.0, 0
            for other in range(others):
                edges = 0.0
                for place in range(len(neighbours)):
                    edges += joined[labels[neighbours[place, node]], other] if neighbours[place, node] >= 0 else 0.0
                score = logs[node, other] + reward * edges + 1e-4 * (other == labels[node])  # a tie changes nothing
                if score > most:
                    best, most, kept[node] = other, score, edges
            changed, labels[node] = changed or best != labels[node], best
    return kept
