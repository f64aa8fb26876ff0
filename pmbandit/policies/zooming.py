"""The zooming algorithm for Lipschitz rewards."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, Box, Choice, Finite
from pmbandit.errors import DataError
from pmbandit.optimizers.scores import best_of
from pmbandit.options import require_number
from pmbandit.policies.formula import OfColumns, Payoffs
from pmbandit.policies.protocol import Observation, Player, Setting
from pmbandit.policies.rounds import RoundReader

_POINTS = 4096


@dataclass(frozen=True, kw_only=True, eq=False)
class Zooming:
    """The zooming algorithm of Kleinberg, Slivkins and Upfal, for a known horizon T.

    An active arm with n payoffs has the radius r = `scale` √(2 ln T / (n + 1)), and covers the
    actions within r / `lipschitz` of it. Each round activates an uncovered action, if there is
    one, and plays the active arm with the highest mean + 2r.

    The set must be the same in every round: a `Finite` one, or a `Box`, for which 4,096 random
    points stand in. Distance is Euclidean. Contexts and `history` are not used.

    Parameters
    ----------
    payoff
        As for `LinearThompson`.
    lipschitz
        A bound on the slope of the expected reward.
    scale
        1 is what the theory needs for payoffs in [0, 1]. Less often does better.
    """

    payoff: str | OfColumns | None = None
    lipschitz: float = 1.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        require_number("lipschitz", self.lipschitz)
        require_number("scale", self.scale)

    def __call__(self, setting: Setting, rng: np.random.Generator, /) -> Player:
        return _ZoomingPlayer(self, setting, rng)


class _ZoomingPlayer:
    def __init__(self, policy: Zooming, setting: Setting, rng: np.random.Generator) -> None:
        self._reader = RoundReader(setting._compiled)
        self._payoffs = Payoffs(policy.payoff, setting._compiled)
        self._lipschitz, self._rng = policy.lipschitz, rng
        self._widest = policy.scale * math.sqrt(2 * math.log(max(setting.horizon, 2)))
        self._actions: ActionSet | None = None
        self._active: list[Choice] = []
        self._places: dict[int, int] = {}
        self._gaps: list[np.ndarray] = []
        """For each active arm, how far the reward at each candidate may differ from its own."""
        self._counts, self._sums = np.zeros(0), np.zeros(0)

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice:
        if actions is not self._actions:
            self._begin(actions, context)
        if not self._coverings.all():
            self._activate(int(self._rng.choice(np.flatnonzero(self._coverings == 0))))
        means = self._sums / np.maximum(self._counts, 1)
        bounds = means + 2 * self._widest / np.sqrt(self._counts + 1)
        return self._active[best_of(bounds, self._rng)]

    def learn(self, observation: Observation, /) -> None:
        (payoff,) = self._payoffs(self._reader.rows(observation))
        if math.isnan(payoff):
            return
        place = self._places[id(observation.action)]
        self._counts[place] += 1
        self._sums[place] += payoff
        before, now = (self._widest / math.sqrt(self._counts[place] + n) for n in (0, 1))
        self._coverings -= (now < self._gaps[place]) & (self._gaps[place] <= before)

    def _begin(self, actions: ActionSet, context: Mapping[str, Any]) -> None:
        if self._actions is not None or not isinstance(actions, Finite | Box):
            raise DataError(
                f"Zooming needs one Finite set or Box for the whole trial, but got {actions}."
            )
        if isinstance(actions, Box):
            points = [actions.sample(self._rng).action for _ in range(_POINTS)]
            self._candidates = Finite({n: [point[n] for point in points] for n in actions.names})
        else:
            self._candidates = actions
        encode = self._reader.problem(actions, context).actions.encode
        columns, count = encode(self._candidates.columns), len(self._candidates)
        self._points = np.hstack([values.reshape(count, -1) for values in columns.values()])
        self._actions, self._coverings = actions, np.zeros(count, dtype=int)

    def _activate(self, candidate: int) -> None:
        action, index = self._candidates.row(candidate)
        self._places[id(action)] = len(self._active)
        self._active.append(Choice(action, index if self._candidates is self._actions else None))
        distances = np.linalg.norm(self._points - self._points[candidate], axis=1)
        self._gaps.append(self._lipschitz * distances)
        self._coverings += self._gaps[-1] <= self._widest
        self._counts, self._sums = np.append(self._counts, 0), np.append(self._sums, 0)
