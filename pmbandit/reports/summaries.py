"""What the posterior says about each action: whether to stop, and with which."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.actions import maximize
from pmbandit.decision import ReadOnly
from pmbandit.model import CompiledModel
from pmbandit.model.functions.native import compiling
from pmbandit.model.functions.reward import Reward
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.scores import one_row
from pmbandit.options import require_rate
from pmbandit.problem import Problem, blocks
from pmbandit.rows.cells import decode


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
    """

    action: Mapping[str, Any]
    index: int | np.ndarray | None
    mean: float
    lower: float
    upper: float
    probability_best: float | None
    expected_loss: float


@dataclass(frozen=True)
class Report:
    """Posterior draws of one quantity over a set of actions, in one context.

    It is also the `Objective` of the quantity's mean, signed so that more is better.
    """

    problem: Problem
    thetas: np.ndarray
    sign: float = 1.0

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
        index, draws = self._index("rewards()"), np.arange(len(self.thetas))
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
        index = self._index("probability_best()")
        return pd.Series(self._chances(), index, name="probability_best")

    def summary(self, probability: float, last: np.ndarray | None) -> pd.DataFrame:
        """`last` is the latest decision's θ."""
        index, scores = self._index("summary()"), self.sign * self.problem.rewards(self.thetas)
        columns = self._statistics(scores, scores.max(axis=1, keepdims=True), probability)
        columns["probability_best"] = self._chances()
        columns["last_draw"] = np.nan if last is None else self.problem.rewards(last[None])[0]
        return pd.DataFrame(columns, index)

    def recommend(
        self, probability: float, optimizer: Optimizer | None, rng: np.random.Generator
    ) -> Recommendation:
        require_rate("probability", probability)
        problem, actions, thetas = self.problem, self.problem.actions.set, self.thetas
        (action, index), _ = maximize(self, actions, rng, optimizer=optimizer)
        rows = action if actions.several else one_row(action)
        scores = self.sign * problem.rewards(thetas, rows).sum(axis=1)
        drawn: Any = map(problem.objective, thetas)
        if self.sign < 0:
            drawn = (Report(problem, theta[None], self.sign) for theta in thetas)
        best = [maximize(f, actions, rng, optimizer=optimizer)[1] for f in drawn]
        statistics = self._statistics(scores, np.maximum(best, scores), probability)
        chance = float(self._chances()[index]) if actions.is_table else None
        numbers = {name: float(value) for name, value in statistics.items()}
        return Recommendation(ReadOnly(action), index, probability_best=chance, **numbers)

    def _chances(self) -> np.ndarray:
        return self.problem.wins(self.thetas, self.sign) / len(self.thetas)

    def _statistics(
        self, scores: np.ndarray, best: np.ndarray, probability: float
    ) -> dict[str, Any]:
        tail, values = (1 - require_rate("probability", probability)) / 2, self.sign * scores
        lower, upper = np.quantile(values, [tail, 1 - tail], axis=0, method="inverted_cdf")
        loss = (best - scores).mean(axis=0)
        return {"mean": values.mean(axis=0), "lower": lower, "upper": upper, "expected_loss": loss}

    def _index(self, feature: str) -> pd.Index:
        """Name actions by their values and labels, or by position if a column is an array."""
        actions = self.problem.actions
        actions.require_table(feature)
        if any(column.shape for column in actions.columns.values()):
            return pd.RangeIndex(actions.count, name="index")
        rows = actions.fill(actions.encoded, actions.blank)
        values = {name: decode(column, rows) for name, column in actions.columns.items()}
        return pd.DataFrame(values).set_index(list(values)).index


@lru_cache(maxsize=32)
def compiled_quantity(model: CompiledModel, variable: Any) -> Reward:
    with compiling():
        return model.quantity(variable)
