"""Local search over a region, by SciPy."""

from typing import Any

import numpy as np

from pmbandit.optimizers.protocol import Objective
from pmbandit.optimizers.regions import Region

# In a region's coordinates and over f_θ's scale, an ordinary slope is of order one.
_STEEP = 100.0


def polish(f: Objective, region: Region, start: np.ndarray, scale: float) -> np.ndarray:
    """Climb to a local maximum. `scale` is a typical difference between values of f_θ."""
    point, steepest = _ascend(f, region, start, scale, 0.0)
    if steepest < _STEEP:
        return point
    # A slope that blows up on the boundary ruins a quasi-Newton model, so approach it in stages.
    points = [point]
    for margin in (1e-2, 1e-4, 1e-6, 1e-9):
        point = _ascend(f, region, point, scale, margin)[0]
        # A later stage can stall just short of a boundary that this one was pressed against.
        outer = (point - margin * region.centre) / (1 - margin)
        points += [point, region.confine(outer[None])[0]]
    return points[f(region.columns(np.stack(points))).argmax()]


def _ascend(
    f: Objective, region: Region, start: np.ndarray, scale: float, margin: float
) -> tuple[np.ndarray, float]:
    """Search the region shrunk by a margin. Give the end point and the steepest slope met."""
    from scipy.optimize import Bounds, minimize

    base = float(f(region.columns(start[None]))[0])
    steepest = 0.0
    if not np.isfinite(base):
        return start, steepest

    def shrink(point: np.ndarray) -> np.ndarray:
        return point + margin * (region.centre - point)

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal steepest
        # SLSQP may step outside the constraints, where f_θ need not be defined, so it is
        # continued linearly from the boundary.
        confined = region.confine(point[None])
        inside = shrink(confined)
        columns = region.columns(inside)
        gain = (float(f(columns)[0]) - base) / scale
        # A line search can back away from a high wall, but not from an infinite one.
        if not np.isfinite(gain):
            return (1e3 if gain < 0 else -1e3), np.zeros_like(point)
        slope = finite_slopes(f, region, inside, columns)[0] * (1 - margin) / scale
        steepest = max(steepest, np.abs(slope).max())
        return -gain - slope @ (point - confined[0]), -slope

    settings: dict[str, Any]
    if region.constraints:
        options = {"ftol": 1e-11, "maxiter": 200}
        settings = {"method": "SLSQP", "constraints": region.constraints, "options": options}
    else:
        settings = {"method": "L-BFGS-B", "options": {"ftol": 1e-12, "gtol": 1e-7, "maxiter": 500}}
    end = minimize(cost, start, jac=True, bounds=Bounds(region.lower, region.upper), **settings).x
    return (shrink(region.confine(end[None])[0]) if np.isfinite(end).all() else start), steepest


def finite_slopes(
    f: Objective, region: Region, points: np.ndarray, columns: dict[str, np.ndarray]
) -> np.ndarray:
    """Give finite gradients: where one is not, as that of √x at 0, take it from just inside."""
    gradient = f.gradient(columns)
    with np.errstate(invalid="ignore", over="ignore"):
        slopes = region.slopes(gradient)
    if not np.isfinite(slopes).all():
        bad = ~np.isfinite(slopes).all(axis=1)
        gradient = f.gradient(region.columns(points[bad] + 1e-9 * (region.centre - points[bad])))
        with np.errstate(invalid="ignore", over="ignore"):
            slopes[bad] = np.nan_to_num(region.slopes(gradient), posinf=0, neginf=0)
    return slopes
