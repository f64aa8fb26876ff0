"""Exact maxima of an f_θ that is affine in the action."""

from typing import Any

import numpy as np

from pmbandit.actions import Box, Choice, Ellipsoid, Polytope, Simplex
from pmbandit.actions.values import as_value
from pmbandit.errors import DataError
from pmbandit.optimizers.protocol import Objective
from pmbandit.optimizers.scores import best_of, one_row


def solve_linear(
    f: Objective, actions: Box | Simplex | Ellipsoid | Polytope, rng: np.random.Generator
) -> Choice | None:
    """Maximise an affine f_θ, or give None if its coefficients are not finite."""
    if isinstance(actions, Box):
        return _best_corner(f, actions, rng)
    slope = _coefficients(f, actions)
    if not np.isfinite(slope).all():
        return None
    if not slope.any():
        return actions.sample(rng)
    # The solvers' tolerances are absolute, and a norm can underflow.
    slope = slope / np.abs(slope).max()
    if isinstance(actions, Simplex):
        point = np.zeros(actions.size)
        point[best_of(slope, rng)] = actions.total
    elif isinstance(actions, Ellipsoid):
        direction = slope @ actions.axes
        point = actions.center + actions.axes @ direction / np.linalg.norm(direction)
    else:
        point = _best_vertex(slope, actions, rng)
    return actions.locate({actions.column: point})


def _coefficients(f: Objective, actions: Simplex | Ellipsoid | Polytope) -> np.ndarray:
    if isinstance(actions, Polytope):
        point = actions.member
        if actions.integrality.all():
            # An integer column has no gradient.
            steps = np.eye(len(point) + 1, len(point), dtype=int)
            scores = f({actions.column: point + steps})
            with np.errstate(invalid="ignore"):
                return scores[:-1] - scores[-1]
    elif isinstance(actions, Simplex):
        point = np.full(actions.size, actions.total / actions.size)
    else:
        point = actions.center
    return f.gradient({actions.column: point[None].copy()})[actions.column][0]


def _best_corner(f: Objective, box: Box, rng: np.random.Generator) -> Choice | None:
    # Entries that f_θ ignores keep their random values.
    action = box.sample(rng).action
    start = one_row(action)
    gradient = None
    for name, ends in box.bounds.items():
        lower, upper = ends[0], ends[-1]
        if np.ndim(lower):
            gradient = gradient or f.gradient(start)
            slope = gradient[name][0]
        else:
            pair = {other: values.repeat(2, axis=0) for other, values in start.items()}
            low, high = f(pair | {name: np.array([lower, upper])}).tolist()
            slope = np.array(high - low)
        if not np.isfinite(slope).all():
            return None
        best = np.where(slope > 0, upper, np.where(slope < 0, lower, action[name]))
        action[name] = as_value(best)
    return Choice(action, None)


def _best_vertex(slope: np.ndarray, polytope: Polytope, rng: np.random.Generator) -> np.ndarray:
    from scipy.optimize import linprog

    arguments = polytope.arguments
    options: dict[str, Any] = {"mip_rel_gap": 0, "dual_feasibility_tolerance": 1e-10}
    # HiGHS ends a branch and bound at an absolute gap of 1e-6, which linprog cannot set.
    weight = 1e4 if polytope.integrality.any() else 1.0
    result = linprog(-weight * slope, **arguments, options=options)
    if not result.success:
        raise DataError(
            f"HiGHS could not solve {polytope!r}: {result.message} Rescale its constraints."
        )
    if not polytope.integrality.any():
        parts = (result.ineqlin, result.eqlin, result.lower, result.upper)
        if sum(np.count_nonzero(np.abs(part.marginals) > 1e-12) for part in parts) >= len(slope):
            return result.x

    # The optimum may be tied, so head in a random direction among the points that are as good.
    best = slope @ result.x
    arguments["A_ub"] = np.vstack([polytope.A_ub, -slope])
    arguments["b_ub"] = np.append(polytope.b_ub, -best)
    direction = rng.standard_normal(len(slope))
    other = linprog(direction, **arguments, options={"mip_max_nodes": 100})
    is_tied = other.success and slope @ other.x >= best - 1e-12 * np.abs(slope) @ np.abs(result.x)
    return other.x if is_tied else result.x
