"""Facts about a system of linear constraints: is it bounded, and where is its middle?"""

from dataclasses import dataclass

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.errors import DataError


@dataclass(frozen=True)
class System:
    """The points x with ``rows @ x <= limits`` and ``equal_rows @ x == targets``."""

    rows: np.ndarray
    limits: np.ndarray
    equal_rows: np.ndarray
    targets: np.ndarray


@dataclass(frozen=True)
class Interior:
    """A polytope as the points ``centre + axes @ z`` with ``walls @ z <= 1``.

    In z it has full dimension and holds the unit ball, and no point is further from the origin
    than the number of walls.
    """

    centre: np.ndarray
    axes: np.ndarray
    walls: np.ndarray

    def walk(self, count: int, steps: int, rng: np.random.Generator) -> np.ndarray:
        """Give z at the end of `count` hit-and-run walks from the centre."""
        points = np.zeros((count, self.axes.shape[1]))
        for _ in range(steps if points.size else 0):
            directions = rng.standard_normal(points.shape)
            rates = directions @ self.walls.T / np.maximum(1 - points @ self.walls.T, 1e-12)
            points += (
                rng.uniform(1 / rates.min(axis=1), 1 / rates.max(axis=1))[:, None] * directions
            )
        return points


def is_bounded(system: System) -> bool:
    """Say whether no ray stays inside the constraints."""
    rows = np.vstack([system.rows, system.equal_rows])
    if len(rows) == 0 or not rows.any(axis=0).all():
        return False
    rows = rows / np.abs(rows).max(axis=0)
    if np.linalg.matrix_rank(rows) < rows.shape[1]:
        return False
    # At full rank a ray must leave some wall, and can be scaled to leave it at unit rate.
    lowest = np.where(np.arange(len(rows)) < len(system.rows), -1.0, 0.0)
    cost = rows[: len(system.rows)].sum(axis=0)
    constraints = scipy.optimize.LinearConstraint(rows, lowest, 0)
    result = scipy.optimize.milp(cost, constraints=constraints, bounds=(-np.inf, np.inf))
    return bool(result.success and result.fun > -0.5)


def find_interior(system: System) -> Interior:
    """Round a bounded, feasible system by the Dikin ellipsoid at its analytic centre."""
    centre, is_loose = _relative_interior(system)
    rows, limits = system.rows[is_loose], system.limits[is_loose]
    tight = np.vstack([system.equal_rows, system.rows[~is_loose]])
    if len(tight):
        targets = np.concatenate([system.targets, system.limits[~is_loose]])
        centre = centre + np.linalg.lstsq(tight, targets - tight @ centre)[0]
    axes = scipy.linalg.null_space(tight) if len(tight) else np.eye(len(centre))
    for _ in range(200 if axes.size else 0):
        # Damped Newton steps on the log barrier, in coordinates where its Hessian is the identity.
        walls, triangle = np.linalg.qr(rows @ axes / (limits - rows @ centre)[:, None])
        axes = scipy.linalg.solve_triangular(triangle, axes.T, trans="T").T
        step = -walls.sum(axis=0)
        if np.linalg.norm(step) < 0.01:
            break
        centre = centre + axes @ step / (1 + max((walls @ step).max(), 0))
    return Interior(centre, axes, rows @ axes / (limits - rows @ centre)[:, None])


def _relative_interior(system: System) -> tuple[np.ndarray, np.ndarray]:
    """Give a point that is off every wall that any point is off, and say which walls those are.

    One linear program does it: the polytope may be blown up by a factor of at least 1, until each
    slack that can be positive reaches 1.
    """
    count, size = system.rows.shape
    unused = np.zeros((len(system.targets), count))
    result = scipy.optimize.linprog(
        np.concatenate([np.zeros(size + 1), -np.ones(count)]),
        A_ub=np.column_stack([system.rows, -system.limits, np.eye(count)]),
        b_ub=np.zeros(count),
        A_eq=np.column_stack([system.equal_rows, -system.targets, unused]),
        b_eq=np.zeros(len(system.targets)),
        bounds=[(None, None)] * size + [(1, None)] + [(0, 1)] * count,
    )
    if not result.success:
        raise DataError(
            f"Cannot find the inside of the Polytope: {result.message} Rescale its variables."
        )
    return result.x[:size] / result.x[size], result.x[size + 1 :] > 0.5
