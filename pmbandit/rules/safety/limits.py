"""What one round allows, and the search of any action set within that."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pmbandit.actions import Choice, maximize
from pmbandit.errors import ConstraintWarning, warn
from pmbandit.optimizers.protocol import AUTO, Effort, Objective, Optimizer
from pmbandit.optimizers.scores import one_row
from pmbandit.problem import Problem
from pmbandit.rules.safety.constraints import Constraints, margins, round_off
from pmbandit.rules.safety.distinct import Taken

_RULED_OUT = -1e100
"""Below any reward, and finite, so that a search can still tell near misses from far ones."""
_CELLS = 2_000_000


class Limits(NamedTuple):
    problem: Problem
    constraints: Constraints
    thetas: np.ndarray
    """Posterior draws."""
    theta: np.ndarray | None = None
    """The draw for the constraints that are drawn. If None, they must be likelier than not."""
    taken: Taken | None = None

    def shortfalls(self, candidates: Mapping[str, Any], strictness: float = 0.0) -> np.ndarray:
        """Return by how much each candidate misses the constraints, or 0.

        A search is strict by a part of the round-off that is forgiven later.
        """
        total = np.zeros(len(next(iter(candidates.values()))))
        for constraint in self.constraints:
            thetas = self.thetas
            if constraint.is_drawn and self.theta is not None:
                thetas = self.theta[None]
            # Of n + 1 exchangeable draws, a new one is below the k-th with chance k / (n + 1).
            rank = max(int((1 - constraint.level) * (len(thetas) + 1) + 1e-9) - 1, 0)
            for part, found in self._margins(constraint, thetas, candidates):
                slack = np.partition(found, rank, axis=0)[rank]
                total[part] += np.maximum(strictness * round_off(constraint) - slack, 0)
        return total

    def safety(self, candidates: Mapping[str, Any]) -> np.ndarray:
        """Return what grows with the chance of keeping every constraint, then with nearness."""
        count = len(next(iter(candidates.values())))
        is_safe, misses = np.ones((len(self.thetas), count), dtype=bool), np.zeros(count)
        for constraint in self.constraints:
            for part, found in self._margins(constraint, self.thetas, candidates):
                is_safe[:, part] &= found >= 0
                misses[part] += np.clip(-found, 0, 1e200).mean(axis=0) / round_off(constraint)
        return np.log(is_safe.sum(axis=0) + 1 / (2 + np.log1p(misses)))

    def allows(self, choice: Choice) -> bool:
        rows = choice.action if self.problem.actions.set.several else one_row(choice.action)
        is_new = self.taken is None or not self.taken.crowding(rows).any()
        return is_new and not self.shortfalls(rows).any()

    def nearest(
        self,
        f: Objective,
        rng: np.random.Generator,
        optimizer: Optimizer | None,
        effort: Effort = AUTO,
    ) -> Choice:
        """Return the best allowed action by `f`, or else the one that misses by least."""
        return maximize(_Guarded(f, self), self.problem.actions.set, rng, optimizer, effort)[0]

    def best(self, f: Objective, rng: np.random.Generator, optimizer: Optimizer | None) -> Choice:
        """Return the best allowed action by `f`, or else the one that is likeliest to be safe."""
        choice = self.nearest(f, rng, optimizer)
        if self.allows(choice):
            return choice
        if self.taken and (free := self._replace(taken=None)).allows(
            free.nearest(f, rng, optimizer)
        ):
            if not self.taken.narrow():
                raise self.taken.exhausted()
            return self.best(f, rng, optimizer)
        unbounded = self._replace(constraints=())
        choice = unbounded.nearest(self.safety, rng, optimizer)  # type: ignore[arg-type]
        if self.taken and not unbounded.allows(choice):
            raise self.taken.exhausted()
        return choice

    def _margins(self, constraint: Any, thetas: np.ndarray, candidates: Mapping[str, Any]) -> Any:
        count = len(next(iter(candidates.values())))
        step = max(_CELLS // len(thetas), 1)
        for part in (slice(start, start + step) for start in range(0, count, step)):
            some = candidates if count <= step else {n: v[part] for n, v in candidates.items()}
            yield part, margins(constraint, self.problem, thetas, some)


def warn_unsafe(constraints: Constraints) -> None:
    warn(
        f"No action meets {' and '.join(map(str, constraints))} as surely as was asked, so the one "
        "that is likeliest to be safe was taken. More rows or a firmer prior may let one qualify. "
        "If none does, add a safer action or loosen the constraint.",
        ConstraintWarning,
    )


@dataclass(frozen=True)
class _Guarded:
    """An objective that rules candidates out. Its cliffs call for a search without gradients."""

    f: Objective
    limits: Limits

    def __call__(self, columns: Mapping[str, Any], /) -> np.ndarray:
        limits = self.limits
        misses = limits.shortfalls(columns, strictness=0.5)
        if limits.taken:
            misses += limits.taken.crowding(columns, 1.001)
        return np.where(
            misses > 0, _RULED_OUT * (1 + np.log1p(misses.clip(0, 1e200))), self.f(columns)
        )

    def gradient(self, columns: Mapping[str, Any], /) -> Mapping[str, np.ndarray]:
        arrays = {name: np.asarray(values) for name, values in columns.items()}
        return {n: np.zeros(v.shape) for n, v in arrays.items() if v.dtype.kind in "fiu"}

    @property
    def predictor(self) -> Objective:
        inner = getattr(self.f, "predictor", self.f)
        return self if inner is self.f else _Guarded(inner, self.limits)

    def is_linear(self, names: Collection[str], /) -> bool:
        return False
