"""Linear and integer programs, with care for HiGHS's tolerances, which are absolute."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.errors import DataError

_HUGE = 1e4
"""An integer's coefficient may be so many times the least in its row before it is tightened."""
_LEAK = 1e-9
"""The most by which rounding the integers may move a row, beside the size of its other terms."""


def solved(cost: np.ndarray, program: Mapping[str, Any], **options: Any) -> Any:
    """Return what `linprog` does for its arguments, with rows of any scale and true integers."""
    program = _tightened(program)
    scaled = dict(program)
    for matrix, limits in (("A_ub", "b_ub"), ("A_eq", "b_eq")):
        sizes = np.abs(program[matrix])
        sizes[~sizes.any(axis=1)] = 1
        least = np.where(sizes > 0, sizes, np.inf).min(axis=1)
        # Powers of two change no digit.
        scales = 2 ** np.round((np.log2(sizes.max(axis=1)) + np.log2(least)) / 2)
        scaled[matrix], scaled[limits] = program[matrix] / scales[:, None], program[limits] / scales
    result = scipy.optimize.linprog(cost, **scaled, options=options)
    if not result.success or not program["integrality"].any():
        return result

    # Where x can be that large, an "integer" of 5e-7 still opens the gate. Branch on it.
    point, rows = result.x, np.abs(np.vstack([scaled["A_ub"], scaled["A_eq"]]))
    whole = np.where(program["integrality"], point.round(), point)
    leaks = rows * np.abs(point - whole) / (rows @ np.abs(whole) + 1)[:, None]
    is_open = np.less(*program["bounds"].T)
    leaks = leaks.max(axis=0, initial=0) * is_open
    if leaks.max() <= _LEAK:
        return result
    variable, found = leaks.argmax(), []
    (lower, upper), value = program["bounds"][variable], whole[variable]
    for ends in ((value, value), (lower, value - 1), (value + 1, upper)):
        bounds = program["bounds"].copy()
        bounds[variable] = ends
        if ends[0] <= ends[1]:
            found.append(solved(cost, {**program, "bounds": bounds}, **options))
    return min(found, key=lambda each: each.fun if each.success else np.inf)


def _tightened(program: Mapping[str, Any]) -> Mapping[str, Any]:
    """Shrink each gate such as x <= 1e7 y to what x can reach. The integer points stay the same."""
    rows, limits, is_whole = program["A_ub"].copy(), program["b_ub"].copy(), program["integrality"]
    least = np.where(rows != 0, np.abs(rows), np.inf).min(axis=1, keepdims=True)
    for row, variable in np.argwhere((is_whole > 0) & (np.abs(rows) > _HUGE * least)):
        rate, others = (
            rows[row, variable],
            np.where(np.arange(len(is_whole)) == variable, 0, rows[row]),
        )
        lower, upper = program["bounds"][variable]
        shut = np.floor(upper) if rate > 0 else np.ceil(lower)
        relaxed = {"A_ub": np.delete(rows, row, 0), "b_ub": np.delete(limits, row)}
        reach = solved(-others / least[row], {**program, **relaxed, "integrality": 0 * is_whole})
        if reach.success and np.isfinite(shut):
            room = limits[row] - rate * shut
            needed = 2 * max(others @ reach.x - room, 0) + least[row, 0]
            rows[row, variable] = np.sign(rate) * min(needed, abs(rate))
            limits[row] = room + rows[row, variable] * shut
    return {**program, "A_ub": rows, "b_ub": limits}


def best_vertex(slope: np.ndarray, polytope: Any, rng: np.random.Generator) -> np.ndarray:
    """Give the vertex that lies furthest along a slope, with ties broken at random."""
    arguments = polytope.arguments
    options: dict[str, Any] = {"mip_rel_gap": 0, "dual_feasibility_tolerance": 1e-10}
    # HiGHS ends a branch and bound at an absolute gap of 1e-6, which linprog cannot set.
    weight = 1e4 if polytope.integrality.any() else 1.0
    result = solved(-weight * slope, arguments, **options)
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
    other = solved(direction, arguments, mip_max_nodes=100)
    is_tied = other.success and slope @ other.x >= best - 1e-12 * np.abs(slope) @ np.abs(result.x)
    return other.x if is_tied else result.x
