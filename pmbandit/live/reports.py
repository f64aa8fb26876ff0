"""What the posterior says about each action: whether to stop, and with which."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions import Finite, maximize
from pmbandit.decision import ReadOnly
from pmbandit.errors import DataError
from pmbandit.live.experiment import Experiment
from pmbandit.live.rewards import MOST_DRAWS, require_finite, reward_table, wins
from pmbandit.model import CompiledModel
from pmbandit.model.functions.native import compiling
from pmbandit.model.functions.reward import Reward
from pmbandit.model.meaning.means import named_reward
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.offer import Offer
from pmbandit.optimizers.protocol import Objective
from pmbandit.optimizers.scores import one_row
from pmbandit.options import require_count, require_rate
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
class _Average:
    """The mean of some objectives, times a sign."""

    parts: Sequence[Objective]
    sign: float = 1.0

    def __call__(self, columns: Mapping[str, Any], /) -> np.ndarray:
        return np.asarray(sum(f(columns) for f in self.parts)) * (self.sign / len(self.parts))

    def gradient(self, columns: Mapping[str, Any], /) -> Mapping[str, np.ndarray]:
        found = [f.gradient(columns) for f in self.parts]
        return {name: self.sign * np.mean([g[name] for g in found], axis=0) for name in found[0]}

    @property
    def predictor(self) -> Objective:
        return self  # A mean of links is not the link of a mean.

    def is_linear(self, names: Collection[str], /) -> bool:
        return self.parts[0].is_linear(names)


class Report:
    """Posterior draws of one quantity over a set of actions, in one context."""

    def __init__(
        self,
        experiment: Experiment,
        offer: Offer,
        context: Any,
        quantity: Any,
        minimize: bool,
        draws: int,
    ) -> None:
        require_count("draws", draws, 1, MOST_DRAWS)
        model = experiment.model
        variable = named_reward(model.source, quantity)
        self._reward = model.reward if variable is None else _compiled(model, variable)
        self._experiment, self._offer, self._draws = experiment, offer, draws
        self._row = offer.context_row(context, self._reward)
        self._sign = -1.0 if minimize else 1.0

    def probability_best(self) -> pd.Series:
        actions = require_finite(self._offer, "probability_best()")
        chances = wins(self._objectives, actions) / self._draws
        return pd.Series(chances, _action_index(self._offer, actions), name="probability_best")

    def summary(self, probability: float) -> pd.DataFrame:
        require_rate("probability", probability)
        actions = require_finite(self._offer, "summary()")
        scores = reward_table(self._objectives, actions)
        columns = self._statistics(scores, scores.max(axis=1, keepdims=True), probability)
        columns["probability_best"] = wins(self._objectives, actions) / self._draws
        columns["last_draw"] = self._last_draw(actions)
        return pd.DataFrame(columns, _action_index(self._offer, actions))

    def recommend(self, probability: float, optimizer: Optimizer | None) -> Recommendation:
        require_rate("probability", probability)
        actions, objectives = self._offer.actions, self._objectives
        rng = self._experiment.report_rng
        choice, _ = maximize(_Average(objectives), actions, rng, optimizer=optimizer)
        rows = choice.action if actions.several else one_row(choice.action)
        scores = np.array([f(rows).sum() for f in objectives])
        best = [maximize(f, actions, rng, optimizer=optimizer)[1] for f in objectives]
        statistics = self._statistics(scores, np.maximum(best, scores), probability)
        chance = None
        if isinstance(actions, Finite):
            chance = float(wins(objectives, actions)[choice.index] / self._draws)
        numbers = {name: float(value) for name, value in statistics.items()}
        return Recommendation(
            ReadOnly(choice.action), choice.index, probability_best=chance, **numbers
        )

    @cached_property
    def _objectives(self) -> list[Objective]:
        """The quantity under each draw, signed so that more is better."""
        thetas = self._experiment.belief.thetas(self._draws, self._experiment.report_rng)
        drawn = (self._offer.objective(theta, self._row, self._reward) for theta in thetas)
        return [f if self._sign > 0 else _Average([f], -1.0) for f in drawn]

    def _statistics(
        self, scores: np.ndarray, best: np.ndarray, probability: float
    ) -> dict[str, Any]:
        values, tails = self._sign * scores, [(1 - probability) / 2, (1 + probability) / 2]
        lower, upper = np.quantile(values, tails, axis=0, method="inverted_cdf")
        loss = (best - scores).mean(axis=0)
        return {"mean": values.mean(axis=0), "lower": lower, "upper": upper, "expected_loss": loss}

    def _last_draw(self, actions: Finite) -> np.ndarray:
        """Return the quantity under the latest decision's θ, if that fits today's model."""
        experiment, unknown = self._experiment, np.full(len(actions), np.nan)
        if not experiment.log.records:
            return unknown
        try:
            theta = experiment.model.layout.pack(experiment.theta(len(experiment.log.records) - 1))
        except DataError:
            return unknown
        return self._offer.objective(theta, self._row, self._reward)(actions.columns)


@lru_cache(maxsize=32)
def _compiled(model: CompiledModel, variable: Any) -> Reward:
    with compiling():
        return model.quantity(variable)


def _action_index(offer: Offer, actions: Finite) -> pd.Index:
    """Name actions by their values and labels, or by their positions if a column is an array."""
    if any(column.shape for column in offer.columns.values()):
        return pd.RangeIndex(len(actions), name="index")
    rows = offer.fill(offer.encoded, np.full(offer.model.schema.width, np.nan))
    values = {name: decode(column, rows) for name, column in offer.columns.items()}
    return pd.DataFrame(values).set_index(list(values)).index
