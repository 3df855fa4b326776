"""Level 3: finds the most probable correspondence between two graphs by discrete relaxation (chapter 5)."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from lineament.propose.huet.graph import Graphs
from lineament.propose.huet.hausdorff import node_distances
from lineament.propose.huet.histograms import bhattacharyya_coefficients, histogram_roots, histograms
from lineament.runtime.arrays import Floats, Ints
from lineament.runtime.jit import kernel

Attributes = Literal["histogram", "vector"]

EDGE_ERROR_PROBABILITY = 0.4  # A correct match fails to preserve an edge with this probability.
NULL_LIKELIHOOD = 0.2  # This is the likelihood of a node that has no counterpart.
MIN_LIKELIHOOD = 1e-3  # This lower limit keeps a likelihood's logarithm finite.
MAX_ITERATIONS = 8  # The relaxation updates every label at most this many times.
TIE_BONUS = 1e-4  # The current label gets this much more log-likelihood, so that a tie changes nothing.


class GraphMatch(NamedTuple):
    """A correspondence between a model's graph and a query's."""

    labels: Ints  # For each node of the model, this is the query's node or -1.
    score: float  # This is the share of nodes and edges that match, from 0 to 1.


def likelihoods(query: Graphs, model: Graphs, attributes: Attributes = "histogram") -> Floats:
    """Return how alike each model node is to each query node, by equation 5.11 with its root or by equation 5.9."""
    if attributes == "vector":
        return np.ascontiguousarray(1 - node_distances(query, model).T)
    query_roots, model_roots = (
        histogram_roots(histograms(one, np.arange(len(one.lines.segments) + 1))) for one in (query, model)
    )
    return bhattacharyya_coefficients(model_roots, query_roots, np.arange(len(query_roots)))


def match_graphs(
    query: Graphs, model: Graphs, attributes: Attributes = "histogram", persistent: bool = True
) -> GraphMatch:
    """Match two graphs. Unless they are `persistent`, the attributes only initialise the relaxation."""
    node_likelihoods = likelihoods(query, model, attributes)
    log_ratios = np.log(np.maximum(node_likelihoods, MIN_LIKELIHOOD) / NULL_LIKELIHOOD)
    labels = node_likelihoods.argmax(1)
    preserved_edges = _relax(
        log_ratios if persistent else np.zeros_like(log_ratios), model.neighbours, query.neighbours, labels
    )
    nodes = np.flatnonzero(labels >= 0)
    preserved_shares = preserved_edges[nodes] / np.maximum(model.degrees[nodes], 1)
    node_scores = preserved_shares * (node_likelihoods[nodes, labels[nodes]] if persistent else 1)
    best = np.zeros(node_likelihoods.shape[1])
    np.maximum.at(best, labels[nodes], node_scores)  # A node of the query counts only once.
    return GraphMatch(labels, float(best.sum()) / math.sqrt(node_likelihoods.size))


@kernel
def _relax(log_ratios: Floats, neighbours: Ints, query_neighbours: Ints, labels: Ints) -> Ints:
    """Update the labels in place by equations 5.5 and 5.6, and return how many edges each model node preserves."""
    nodes, query_nodes = log_ratios.shape
    edge_reward = math.log((1 - EDGE_ERROR_PROBABILITY) / EDGE_ERROR_PROBABILITY)
    preserved = np.empty(nodes, np.int64)
    # Element [β, α] is 1 when the query has an edge from α to β. The last row stands for the label -1.
    adjacency = np.zeros((query_nodes + 1, query_nodes), np.float32)
    for edge in range(len(query_neighbours)):
        for label in range(query_nodes):
            adjacency[query_neighbours[edge, label], label] = query_neighbours[edge, label] >= 0
    for _ in range(MAX_ITERATIONS):
        changed = False
        for node in range(nodes):
            best, best_score = -1, 0.0
            preserved[node] = 0
            for label in range(query_nodes):
                edges = 0.0
                for edge in range(len(neighbours)):
                    neighbour = neighbours[edge, node]
                    edges += adjacency[labels[neighbour], label] if neighbour >= 0 else 0.0
                score = log_ratios[node, label] + edge_reward * edges + TIE_BONUS * (label == labels[node])
                if score > best_score:
                    best, best_score = label, score
                    preserved[node] = edges
            changed = changed or best != labels[node]
            labels[node] = best
        if not changed:
            break
    return preserved
