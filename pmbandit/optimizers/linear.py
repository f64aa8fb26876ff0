"""The best vertex of a polytope, with ties broken at random."""

from typing import Any

import numpy as np

from pmbandit.errors import DataError


def best_vertex(slope: np.ndarray, polytope: Any, rng: np.random.Generator) -> np.ndarray:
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
