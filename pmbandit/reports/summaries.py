"""What the posterior says about each action: whether to stop, and with which."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.actions import Choice, maximize
from pmbandit.decision import ReadOnly
from pmbandit.notebook import card, labelled
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.scores import one_row
from pmbandit.options import require_rate
from pmbandit.problem import Problem, blocks
from pmbandit.rules.safety.constraints import Constraints, holding
from pmbandit.rules.safety.limits import Limits, warn_unsafe
from pmbandit.wording import chance, interval, listing, number

_SEARCHES = 40
"""Under so many draws is a set that is not a table searched, for the expected loss."""
_SEARCHED_PATHS = 100
"""A Gaussian process is dear to evaluate, so the mean that is searched is of only so many draws."""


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

    def _repr_html_(self) -> str:
        best, safe = self.probability_best, self.probability_safe
        facts = {
            "action": listing(self.action),
            "expected reward": interval(self.mean, self.lower, self.upper),
            "chance that it is the best": None if best is None else chance(best),
            "expected loss a round": number(self.expected_loss, 2),
            "chance that it keeps the constraints": None if safe is None else chance(safe),
        }
        return card("Recommendation", labelled(facts))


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
        found = self.problem.objective(np.ascontiguousarray(self.thetas)).gradient(columns)
        return {name: self.sign * values for name, values in found.items()}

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
        mean, actions = self, self.problem.actions.set
        if self.problem.model.processes and not actions.is_table:
            mean = replace(self, thetas=self.thetas[:_SEARCHED_PATHS])
        if not self.constraints:
            return maximize(mean, actions, rng, optimizer=optimizer)[0]
        return self._limits.best(mean, rng, optimizer)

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
        if actions.is_table:
            loss = self._table_loss(scores)
        else:
            loss = self._searched_loss(scores, optimizer, rng)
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
        return _shortfall(best, scores).mean(axis=0)

    def advice(self, scores: np.ndarray) -> tuple[int, np.ndarray]:
        """Do as `best` does for a table with these scores, and say which actions are allowed."""
        table = self.problem.actions.examples
        is_allowed = self._limits.shortfalls(table) == 0
        if not is_allowed.any():
            return int(self._limits.safety(table).argmax()), is_allowed
        return np.flatnonzero(is_allowed).item(scores.mean(axis=0)[is_allowed].argmax()), is_allowed

    def is_open(self) -> np.ndarray:
        """Say which actions of a table no constraint with a probability rules out."""
        sure = tuple(each for each in self.constraints if not each.is_drawn)
        return (
            self._limits._replace(constraints=sure).shortfalls(self.problem.actions.examples) == 0
        )

    @property
    def _limits(self) -> Limits:
        return Limits(self.problem, self.constraints, self.thetas)

    def _table_loss(self, scores: np.ndarray) -> float:
        parts = (replace(self, thetas=t) for t in blocks(self.thetas, self.problem.actions.count))
        best = np.concatenate(
            [
                (self.sign * self.problem.rewards(part.thetas)).max(
                    1, where=part.is_safe(), initial=-np.inf
                )
                for part in parts
            ]
        )
        return _shortfall(best, scores).mean()

    def _searched_loss(self, scores: np.ndarray, optimizer: Any, rng: np.random.Generator) -> float:
        """Search under a few draws only, and try what they find under every draw.

        What such rivals miss shows under the searched draws, each without its own answer.
        """
        searched, rivals = rng.permutation(len(self.thetas))[:_SEARCHES], []
        for draw in searched:
            choice = self._best_under(self.thetas[[draw]], optimizer, rng)
            rows = choice.action if self.problem.actions.set.several else one_row(choice.action)
            values = self.sign * self.problem.rewards(self.thetas, rows).sum(axis=1)
            is_safe = self.is_safe(rows).all(axis=1) if self.constraints else True
            rivals.append(_shortfall(np.where(is_safe, values, -np.inf), scores))
        losses = np.array(rivals)
        own = losses[:, searched].max(axis=0)
        losses[np.arange(len(searched)), searched] = 0
        return losses.max(axis=0).mean() + np.mean(own - losses[:, searched].max(axis=0))

    def _best_under(self, theta: np.ndarray, optimizer: Any, rng: np.random.Generator) -> Choice:
        """Search under one θ, which has a leading axis."""
        one = replace(self, thetas=theta)
        f: Any = one if self.sign < 0 else self.problem.objective(theta[0])
        if self.constraints:
            return one._limits.nearest(f, rng, optimizer)
        return maximize(f, self.problem.actions.set, rng, optimizer=optimizer)[0]

    def _chances(self) -> np.ndarray:
        shares = np.where(self.is_safe(), 1, -1) if self.constraints else None
        return self.problem.wins(self.thetas, self.sign, shares) / len(self.thetas)

    def _statistics(self, scores: np.ndarray, probability: float) -> dict[str, Any]:
        tail, values = (1 - require_rate("probability", probability)) / 2, self.sign * scores
        lower, upper = np.quantile(values, [tail, 1 - tail], axis=0, method="inverted_cdf")
        return {"mean": values.mean(axis=0), "lower": lower, "upper": upper}


def _shortfall(best: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Either may be -inf."""
    return np.subtract(best, scores, np.zeros(scores.shape), where=best > scores)
