"""What the posterior says about each action: whether to stop, and with which."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.actions import Choice, maximize
from pmbandit.decision import ReadOnly
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.scores import one_row
from pmbandit.options import require_rate
from pmbandit.problem import Problem, blocks
from pmbandit.rules.safety.constraints import Constraints, holding
from pmbandit.rules.safety.limits import Limits, warn_unsafe

_GUARDED_SEARCHES = 100
"""Within constraints each search is slow, so the expected loss rests on so many draws."""


@dataclass(frozen=True, eq=False)
class Recommendation:
    """The action with the best posterior mean: the one to keep if the experiment stops now.

    Attributes
    ----------
    action, index
        As in a `Decision`.
    mean, lower, upper
        The posterior mean of its expected reward, and an equal-tailed credible interval.
    probability_best
        Its chance of being the best action. None unless the set is a table.
    expected_loss
        How much less it earns a round than the best action, on average over the posterior.
    probability_safe
        Its chance of keeping every constraint, if there are any. "Best" then means among the
        actions that keep them.
    """

    action: Mapping[str, Any]
    index: int | np.ndarray | None
    mean: float
    lower: float
    upper: float
    probability_best: float | None
    expected_loss: float
    probability_safe: float | None = None


@dataclass(frozen=True)
class Report:
    """Posterior draws of one quantity over a set of actions, in one context.

    It is also the `Objective` of the quantity's mean, signed so that more is better.
    """

    problem: Problem
    thetas: np.ndarray
    sign: float = 1.0
    constraints: Constraints = ()

    def within(self, row: np.ndarray) -> "Report":
        """Return the same report in another context."""
        model, actions, _, _, reward = self.problem
        return replace(self, problem=Problem.at(model, actions, row, reward))

    def __call__(self, columns: Mapping[str, Any], /) -> np.ndarray:
        parts = blocks(self.thetas, len(next(iter(columns.values()))))
        total = sum(self.problem.rewards(thetas, columns).sum(axis=0) for thetas in parts)
        return np.asarray(total) * (self.sign / len(self.thetas))

    def gradient(self, columns: Mapping[str, Any], /) -> Mapping[str, np.ndarray]:
        found = [self.problem.objective(theta).gradient(columns) for theta in self.thetas]
        return {name: self.sign * np.mean([g[name] for g in found], axis=0) for name in found[0]}

    @property
    def predictor(self) -> "Report":
        return self  # A mean of links is not the link of a mean.

    def is_linear(self, names: Collection[str], /) -> bool:
        return self.problem.objective(self.thetas[0]).is_linear(names)

    def rewards(self) -> xr.DataArray:
        index, draws = self.problem.actions.labels("rewards()"), np.arange(len(self.thetas))
        if index.nlevels > 1:  # Its levels become coords, which may not be named as the dims are.
            index = index.rename([f"{n}_" if n in ("draw", "action") else n for n in index.names])
            coords: Any = xr.Coordinates.from_pandas_multiindex(index, "action")  # type: ignore[arg-type]
        else:
            coords = {"action": index.to_numpy()}
        table = xr.DataArray(
            self.problem.rewards(self.thetas), coords, ("draw", "action"), "reward"
        )
        return table.assign_coords(draw=draws)

    def probability_best(self) -> pd.Series:
        index = self.problem.actions.labels("probability_best()")
        return pd.Series(self._chances(), index, name="probability_best")

    def summary(self, probability: float, last: np.ndarray | None) -> pd.DataFrame:
        """`last` is the latest decision's θ."""
        index = self.problem.actions.labels("summary()")
        scores, is_safe = self.sign * self.problem.rewards(self.thetas), self.is_safe()
        columns = self._statistics(scores, probability)
        columns["expected_loss"] = self.losses(scores, is_safe)
        columns["probability_best"] = self._chances()
        if self.constraints:
            columns["probability_safe"] = is_safe.mean(axis=0)
        columns["last_draw"] = np.nan if last is None else self.problem.rewards(last[None])[0]
        return pd.DataFrame(columns, index)

    def best(self, optimizer: Optimizer | None, rng: np.random.Generator) -> Choice:
        """Return the allowed action with the best mean, or else the safest."""
        if not self.constraints:
            return maximize(self, self.problem.actions.set, rng, optimizer=optimizer)[0]
        return self._limits.best(self, rng, optimizer)

    def recommend(
        self, probability: float, optimizer: Optimizer | None, rng: np.random.Generator
    ) -> Recommendation:
        require_rate("probability", probability)
        problem, actions, thetas = self.problem, self.problem.actions.set, self.thetas
        action, index = choice = self.best(optimizer, rng)
        rows = action if actions.several else one_row(action)
        scores = self.sign * problem.rewards(thetas, rows).sum(axis=1)
        numbers = {name: float(v) for name, v in self._statistics(scores, probability).items()}
        if self.constraints:
            numbers["probability_safe"] = float(self.is_safe(rows).all(axis=1).mean())
            if not self._limits.allows(choice):
                warn_unsafe(self.constraints)
        loss: Any
        if self.constraints and actions.is_table:
            loss = self.losses(self.sign * problem.rewards(thetas), self.is_safe())[index]
        else:
            some = rng.permutation(len(thetas))[: _GUARDED_SEARCHES if self.constraints else None]
            best = np.array([self._most(thetas[[draw]], optimizer, rng) for draw in some])
            loss = np.where(best > scores[some], best - scores[some], 0).mean()
        chance = float(self._chances()[index]) if actions.is_table else None
        return Recommendation(
            ReadOnly(action), index, probability_best=chance, expected_loss=float(loss), **numbers
        )

    def is_safe(self, candidates: Any = None) -> np.ndarray:
        """Say by draw whether each candidate, or action of the table, keeps the constraints."""
        if not self.constraints:
            return np.broadcast_to(True, (len(self.thetas), self.problem.actions.count))
        return holding(self.constraints, self.problem, self.thetas, candidates)

    def losses(self, scores: np.ndarray, is_safe: np.ndarray) -> np.ndarray:
        """Return by how much each action falls short of the best safe one, on average."""
        best = scores.max(axis=1, keepdims=True, where=is_safe, initial=-np.inf)
        return np.subtract(best, scores, np.zeros(scores.shape), where=best > scores).mean(axis=0)

    def advice(self, scores: np.ndarray) -> tuple[int, np.ndarray]:
        """Do as `best` does for a table with these scores, and say which actions are allowed."""
        table = self.problem.actions.examples
        is_allowed = self._limits.shortfalls(table) == 0
        if not is_allowed.any():
            return int(self._limits.safety(table).argmax()), is_allowed
        return np.flatnonzero(is_allowed).item(scores.mean(axis=0)[is_allowed].argmax()), is_allowed

    @property
    def _limits(self) -> Limits:
        return Limits(self.problem, self.constraints, self.thetas)

    def _most(self, theta: np.ndarray, optimizer: Any, rng: np.random.Generator) -> float:
        """Return the best safe score under one θ, which has a leading axis."""
        one, actions = replace(self, thetas=theta), self.problem.actions.set
        f: Any = one if self.sign < 0 else self.problem.objective(theta[0])
        if not self.constraints:
            return maximize(f, actions, rng, optimizer=optimizer)[1]
        choice = one._limits.nearest(f, rng, optimizer)
        return actions._score(f, choice) if one._limits.allows(choice) else -np.inf

    def _chances(self) -> np.ndarray:
        shares = np.where(self.is_safe(), 1, -1) if self.constraints else None
        return self.problem.wins(self.thetas, self.sign, shares) / len(self.thetas)

    def _statistics(self, scores: np.ndarray, probability: float) -> dict[str, Any]:
        tail, values = (1 - require_rate("probability", probability)) / 2, self.sign * scores
        lower, upper = np.quantile(values, [tail, 1 - tail], axis=0, method="inverted_cdf")
        return {"mean": values.mean(axis=0), "lower": lower, "upper": upper}
