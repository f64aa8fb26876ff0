"""Vectors under linear constraints."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from pmbandit.actions.inequalities import read_constraints
from pmbandit.actions.values import TOLERANCE, outside, read_only
from pmbandit.actions.vector import VectorSet, read_column
from pmbandit.errors import DataError
from pmbandit.optimizers.geometry import Interior, System, find_interior, is_bounded
from pmbandit.optimizers.lattice import search_lattice
from pmbandit.optimizers.programs import best_vertex, solved
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.regions import Rounded


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Polytope(VectorSet):
    """The vectors x with ``A_ub @ x <= b_ub``, ``A_eq @ x == b_eq`` and x within `bounds`.

    The notation is that of `scipy.optimize.linprog`. The set must be feasible and bounded.

    Parameters
    ----------
    column
        The name of a column that holds a vector a row, or a list of names, one for each entry.
        Those names may then be the keys of `bounds`, `integrality` and each row of a matrix.
    A_ub, b_ub, A_eq, b_eq
        The inequalities and the equalities, one a row.
    bounds
        One pair ``(lower, upper)`` for all variables, or a pair for each. None in a pair means no
        bound. As in `linprog`, variables are non-negative by default.
    integrality
        1 for an integer variable and 0 for a continuous one: for all variables, or for each.
        Where all are integers, so is the action's dtype.
    """

    column: Any
    A_ub: np.ndarray
    b_ub: np.ndarray
    A_eq: np.ndarray
    b_eq: np.ndarray
    bounds: np.ndarray
    integrality: np.ndarray
    member: np.ndarray
    _VECTOR_AXES = ("A_ub", 1), ("A_eq", 1), ("bounds", 0), ("integrality", 0)

    def __init__(
        self,
        column: Any,
        *,
        A_ub: Any = None,
        b_ub: Any = None,
        A_eq: Any = None,
        b_eq: Any = None,
        bounds: Any = (0, None),
        integrality: Any = None,
    ) -> None:
        column, named = read_column(column)
        arrays, terms = read_constraints(A_ub, b_ub, A_eq, b_eq, bounds, integrality, named)
        vars(self).update(arrays, column=column, _written=terms)
        self._require_size(len(self.bounds))
        result = solved(np.zeros(len(self.bounds)), self.arguments)
        member = self._snap(result.x) if result.success else None
        if member is None:
            raise DataError(
                f"The Polytope for {column!r} is infeasible: no "
                f"{'integer ' * bool(self.integrality.any())}point meets all its constraints. "
                "Loosen them; variables are non-negative unless bounds= says otherwise."
            )
        if not np.isfinite(self.bounds).all() and not is_bounded(self.system):
            raise DataError(
                f"The Polytope for {column!r} is unbounded, so a best action need not exist. "
                "Limit every variable, by bounds= or by a constraint."
            )
        vars(self).update(member=member)

    def __repr__(self) -> str:
        return (
            f"Polytope({self.column!r}, variables: {len(self.bounds)}, integer: "
            f"{self.integrality.sum()}, inequalities: {len(self.b_ub)}, equalities: "
            f"{len(self.b_eq)})"
        )

    @property
    def arguments(self) -> dict[str, Any]:
        """The set as keyword arguments for `scipy.optimize.linprog`."""
        names = ("A_ub", "b_ub", "A_eq", "b_eq", "bounds", "integrality")
        return {name: getattr(self, name) for name in names}

    @cached_property
    def system(self) -> System:
        """The constraints, bounds among them, with each row scaled to a largest entry of 1."""
        identity = np.eye(len(self.bounds))
        is_fixed = np.equal(*self.bounds.T)  # Its coefficient must not dwarf the others of a row.
        room = self.b_ub - self.A_ub[:, is_fixed] @ self.bounds[is_fixed, 0]
        rows = np.vstack([self.A_ub * ~is_fixed, -identity, identity])
        limits = np.concatenate([room, -self.bounds[:, 0], self.bounds[:, 1]])
        return System(*_scaled(rows, limits), *_scaled(self.A_eq, self.b_eq))

    @cached_property
    def interior(self) -> Interior:
        """The set in well-scaled coordinates, with integrality left out."""
        return find_interior(self.system)

    def _located(self, point: np.ndarray) -> np.ndarray:
        lower, upper = self.bounds.T
        slack = TOLERANCE * self._scale(point)
        faults = {
            "entry {} is beyond its bounds": (point < lower - slack) | (point > upper + slack),
            "entry {} is not an integer": self.integrality
            & (np.abs(point - point.round()) > 10 * TOLERANCE),
            "it breaks row {} of A_ub": self.A_ub @ point - self.b_ub > np.abs(self.A_ub) @ slack,
            "it breaks row {} of A_eq": np.abs(self.A_eq @ point - self.b_eq)
            > np.abs(self.A_eq) @ slack,
        }
        for reason, is_broken in faults.items():
            if is_broken.any():
                raise outside(self.column, point, reason.format(is_broken.argmax()))
        snapped = self._snap(point)
        if snapped is None:
            raise outside(self.column, point, "it narrowly breaks a constraint")
        return snapped

    def _examples(self) -> np.ndarray:
        if self.integrality.any():
            return self.member[None]
        return np.stack([self.member, self._sample(np.random.default_rng(0))])

    def _sample(self, rng: np.random.Generator) -> np.ndarray:
        """Walk from the centre by hit and run. With integers, give a member near the end."""
        interior = self.interior
        steps = min(20 * interior.axes.shape[1], 200)
        point = interior.centre + interior.axes @ interior.walk(1, steps, rng)[0]
        if self.integrality.any():
            point = self._member_near(np.floor(point + rng.random(len(point))), point)
        return self._located(point.astype(float))

    def _definition(self) -> dict[str, Any]:
        bounds = np.where(np.isinf(self.bounds), None, self.bounds)  # type: ignore[call-overload]
        return self.arguments | {"column": self.column, "bounds": bounds}

    def _inside(self) -> np.ndarray:
        return self.member

    def _extreme(self, slope: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return best_vertex(slope, self, rng)

    def _slope(self, f: Objective) -> np.ndarray:
        if not self.integrality.all() and (
            isinstance(self.column, str) or not self.integrality.any()
        ):
            return super()._slope(f)
        size = len(self.member)  # An integer column has no gradient.
        scores = f({self.column: self.member + np.eye(size + 1, size, dtype=int)})
        with np.errstate(invalid="ignore"):
            return scores[:-1] - scores[-1]

    def _columns(self, points: np.ndarray) -> dict[str, np.ndarray]:
        columns = super()._columns(points)
        if not isinstance(self.column, str):
            whole = compress(self.column, self.integrality)
            columns |= {name: columns[name].round().astype(np.int64) for name in whole}
        return columns

    def _relaxed(self, bounds: np.ndarray) -> "Polytope":
        return Polytope(self.column, **self.arguments | {"bounds": bounds, "integrality": 0})

    def _search_curved(self, f: Objective, rng: np.random.Generator, effort: Effort) -> np.ndarray:
        if self.integrality.any():
            return search_lattice(f, self, rng, effort)
        return super()._search_curved(f, rng, effort)

    def _region(self) -> Rounded:
        return Rounded(self.column, self.bounds, self.interior)

    def _member_near(self, rounded: np.ndarray, point: np.ndarray) -> np.ndarray:
        target = np.where(self.integrality, rounded, point)
        # Each extra variable is at least the distance from the target in one entry.
        size, identity = len(point), np.eye(len(point))
        walls = [[self.A_ub, 0 * self.A_ub], [identity, -identity], [-identity, -identity]]
        program = {
            "A_ub": np.block(walls),
            "b_ub": np.concatenate([self.b_ub, target, -target]),
            "A_eq": np.hstack([self.A_eq, 0 * self.A_eq]),
            "b_eq": self.b_eq,
            "bounds": np.array([*self.bounds, *[(0, np.inf)] * size]),
            "integrality": np.concatenate([self.integrality, np.zeros(size, dtype=bool)]),
        }
        result = solved(np.repeat([0.0, 1.0], size), program, mip_rel_gap=0.5)
        return result.x[:size] if result.success else self.member

    def _scale(self, point: np.ndarray) -> np.ndarray:
        """Give the size of each entry, for judging round-off."""
        widths = self.bounds[:, 1] - self.bounds[:, 0]
        return np.abs(point) + np.minimum(np.where(widths > 0, widths, 1), 1 + np.abs(point).max())

    def _snap(self, point: np.ndarray) -> np.ndarray | None:
        """Move a nearly feasible point onto the constraints that it breaks, if it can be done."""
        system = self.system
        rows = np.vstack([system.rows, system.equal_rows, -system.equal_rows])
        limits = np.concatenate([system.limits, system.targets, -system.targets])
        allowance = 1e-12 * np.abs(rows) @ self._scale(point)
        held, free = np.zeros(len(rows), dtype=bool), ~self.integrality
        for _ in range(20):
            held |= rows @ point - limits > allowance
            point = np.clip(point, *self.bounds.T)
            point = np.where(free, point, point.round()) + 0.0
            excess = rows @ point - limits
            if (excess <= allowance).all():
                return read_only(point if free.any() else point.astype(np.int64))
            held |= excess > allowance
            point[free] -= np.linalg.lstsq(rows[held][:, free], excess[held])[0]
        return None


def _scaled(rows: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.abs(rows).max(axis=1)
    keep = (sizes > 0) & np.isfinite(limits)
    return read_only(rows[keep] / sizes[keep, None]), read_only(limits[keep] / sizes[keep])
