"""Robust linear least squares, by iteratively reweighted least squares (Holland and Welsch, 1977).

Every pose fit uses this solver: refinement in the search, the edge refit, and inspection.
"""

from __future__ import annotations

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lineament.geometry.vectors import clamp
from lineament.runtime.arrays import ComplexArray, Floats
from lineament.runtime.jit import inline, kernel, subroutine
from lineament.runtime.simd import VECTOR_WIDTH, broadcast, vector_sum
from lineament.runtime.simd_memory import load, store

MAX_FIT_ROUNDS = 20  # `fit_robustly` stops after this many rounds.
NARROWING_FACTOR = 0.6  # It multiplies the inlier width by this in each round, down to the narrowest.
CONVERGED_STEP = 0.003  # It stops early when no parameter changes by more than this.
FIT_DAMPING = 1e-3  # This weight holds still a parameter that the data leave free, such as a disc's rotation.


class Loss(IntEnum):
    """How an observation's weight falls as its residual grows."""

    TUKEY = 0  # The weight is 0 beyond the width, so that another object's edge has no pull at all.
    GEMAN_MCCLURE = 1  # The weight is a quarter at the width and never 0, so that a fit can start from far off.


class LinearProblem(NamedTuple):
    """The arrays of one fit. Those along the observations are padded to whole SIMD vectors, with weight 0."""

    jacobian: Floats  # Row i holds what one unit of parameter i takes off each residual.
    weights: Floats
    robust_weights: Floats  # The solver fills these in: each weight times that of the loss.
    system: Floats  # The solver fills these in: the normal equations, with their right side as the last column.
    step: Floats  # The solver fills these in: the change of each parameter in one round.
    solution: Floats  # The solver adds every step to these parameters.


class Prior(NamedTuple):
    """What is known in advance of the last parameter, such as a scale."""

    weight: float
    mean: float
    low: float
    high: float


@subroutine
def robust_step(
    problem: LinearProblem, residuals: Floats, count: int, loss: int, width: float, damping: float, prior: Prior
) -> None:
    """Run one round: weigh `count` residuals, add the best step to the solution, and take it off the residuals."""
    jacobian, system, step, solution = problem.jacobian, problem.system, problem.step, problem.solution
    last = len(solution) - 1
    _fill_normal_equations(problem, residuals, count, loss, width, damping)
    system[last, last] += prior.weight
    system[last, last + 1] += prior.weight * (prior.mean - solution[last])
    _eliminate(system)
    step[last] = clamp(solution[last] + system[last, last + 1], prior.low, prior.high) - solution[last]
    for i in range(last - 1, -1, -1):
        step[i] = system[i, last + 1]
        for j in range(i + 1, last + 1):
            step[i] -= system[i, j] * step[j]
    for i in range(last + 1):
        solution[i] += step[i]
    for k in range(0, count, VECTOR_WIDTH):
        residual = load(residuals, k)
        for i in range(last + 1):
            residual -= step[i] * load(jacobian[i], k)
        store(residuals, k, residual)


@inline
def _fill_normal_equations(
    problem: LinearProblem, residuals: Floats, count: int, loss: int, width: float, damping: float
) -> None:
    """Fill in the upper triangle and the right side of the weighted normal equations."""
    jacobian, system, size = problem.jacobian, problem.system, len(problem.solution)
    for k in range(0, count, VECTOR_WIDTH):
        residual = load(residuals, k) * (1 / width)
        root = max(1 - residual * residual, 0.0) if loss == Loss.TUKEY else 1 / (1 + residual * residual)
        store(problem.robust_weights, k, root * root * load(problem.weights, k))
    for i in range(size):
        for j in range(i, size):
            system[i, j] = _weighted_dot(problem.robust_weights, jacobian[i], jacobian[j], count)
        system[i, size] = _weighted_dot(problem.robust_weights, jacobian[i], residuals, count)
        system[i, i] += damping


@inline
def _weighted_dot(weights: Floats, left: Floats, right: Floats, count: int) -> float:
    """Return the weighted sum of the first `count` products of two padded arrays."""
    products = broadcast(0.0)
    for k in range(0, count, VECTOR_WIDTH):
        products += load(weights, k) * load(left, k) * load(right, k)
    return float(vector_sum(products))


@inline
def _eliminate(system: Floats) -> None:
    """Make a symmetric system upper triangular with ones on the diagonal. NumPy's solver takes seconds to compile."""
    size = len(system)
    for i in range(size):
        pivot = 1 / system[i, i]
        for j in range(i + 1, size):
            for k in range(j, size + 1):
                system[j, k] -= system[i, j] * system[i, k] * pivot
        for k in range(i, size + 1):
            system[i, k] *= pivot


def new_problem(parameters: int, observations: int) -> LinearProblem:
    """Allocate a problem with room for this many parameters and observations. Its inputs are not initialised."""
    rows = np.empty((parameters + 2, observations + VECTOR_WIDTH), np.float32)
    system = np.empty((parameters, parameters + 1))
    return LinearProblem(rows[:-2], rows[-2], rows[-1], system, np.empty(parameters), np.zeros(parameters))


def fit_robustly(jacobian: Floats, residuals: Floats, weights: Floats, widest: float, narrowest: float) -> Floats:
    """Return the parameters that explain most of the residuals. The Jacobian has one row for each residual.

    The width within which a residual counts as an inlier narrows from `widest` to `narrowest`.
    """
    problem = new_problem(jacobian.shape[1], len(residuals))
    _solve_with_narrowing_width(
        problem,
        np.ascontiguousarray(jacobian),
        residuals.astype(float),
        weights.astype(float),
        float(widest),
        float(narrowest),
    )
    return problem.solution


@kernel
def _solve_with_narrowing_width(
    problem: LinearProblem, jacobian: Floats, residuals: Floats, weights: Floats, widest: float, narrowest: float
) -> None:
    """Copy the observations into a problem, and run Geman-McClure rounds until the solution converges."""
    count, padded = len(residuals), np.zeros(len(problem.weights), np.float32)
    problem.jacobian.fill(0)
    problem.weights.fill(0)
    for k in range(count):
        padded[k], problem.weights[k] = residuals[k], weights[k]
        for i in range(jacobian.shape[1]):
            problem.jacobian[i, k] = jacobian[k, i]
    no_prior = Prior(0.0, 0.0, -math.inf, math.inf)
    for iteration in range(MAX_FIT_ROUNDS):
        width = max(narrowest, widest * NARROWING_FACTOR**iteration)
        robust_step(problem, padded, count, Loss.GEMAN_MCCLURE.value, width, FIT_DAMPING, no_prior)
        largest_step = 0.0
        for step in problem.step:
            largest_step = max(largest_step, abs(step))
        if width == narrowest and largest_step < CONVERGED_STEP:
            break


def motion_jacobian(offsets: ComplexArray, normals: ComplexArray) -> Floats:
    """Return how far edge points move along their normals under four motions, with one row for each point.

    The motions are a shift right, a shift down, a rotation by one radian about the offsets' origin, and a uniform
    growth of the outline.
    """
    rows = np.ones((len(offsets), 4))
    rows[:, 0], rows[:, 1], rows[:, 2] = normals.real, normals.imag, (offsets.conj() * normals).imag
    return rows
