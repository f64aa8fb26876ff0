"""Score choices against an environment, and draw their outcomes."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, Choice, best_value
from pmbandit.errors import DataError
from pmbandit.evaluation.environments.kinds import Environment
from pmbandit.evaluation.simulation.scenario import Stream, Streams
from pmbandit.optimizers import Objective, Optimizer
from pmbandit.optimizers.protocol import THOROUGH
from pmbandit.rules.safety.constraints import Constraints

_BLOCK = 256
"""How many outcomes of one action are drawn at once where nothing changes between rounds."""


class RegretMeter:
    """One policy's view of an environment.

    With `is_steady`, every round has the same actions and no context. Unless the environment
    changes, each action of a finite set then has a stream of its own, so its k-th outcome is the
    same for every policy.
    """

    def __init__(
        self,
        environment: Environment,
        streams: Streams,
        optimizer: Optimizer | None,
        constraints: Constraints,
        *,
        is_steady: bool,
    ) -> None:
        self._environment, self._streams, self._optimizer = environment, streams, optimizer
        self._is_steady, self._constraints = is_steady, constraints
        self.violations: list[bool] = []
        self._limits: Any = None
        self._outcome_rng, self._search_rng = streams(Stream.OUTCOMES), streams(Stream.SEARCH)
        self._stacks: dict[Any, Iterator[dict[str, Any]]] = {}
        self._scores: np.ndarray | None = None
        self._best: float | None = None
        self._f: Objective

    def measure(
        self, actions: ActionSet, context: Mapping[str, Any], choice: Choice
    ) -> tuple[float, float, dict[str, Any]]:
        """Return the best expected reward on offer, that of the choice, and its outcome."""
        best = self._best
        if best is None or not self._is_steady or self._environment.changes:
            best = self._best = self._search(actions, context)
        earned = self.reward_of(actions, choice)
        if self._limits:
            self.violations.append(not self._limits.allows(choice))
        if not (self._limits and self.violations[-1]):  # The search may have missed it.
            best = max(best, earned)
        if self._is_steady and self._scores is not None and not self._environment.changes:
            if choice.index not in self._stacks:
                self._stacks[choice.index] = self._stack(actions, context, choice)
            return best, earned, next(self._stacks[choice.index])
        drawn = self._environment.outcomes((actions, context, choice), 1, self._outcome_rng)
        if not actions.several:
            return best, earned, next(_one_by_one(drawn, 1))
        revealed = {name: values for name, values in drawn.items() if not _missing(values).all()}
        return best, earned, revealed

    def reward_of(self, actions: ActionSet, choice: Choice) -> float:
        """Return the expected reward of a choice in the round that was last measured."""
        if self._scores is None:
            return actions._score(self._f, choice)
        return self._scores.item(choice.index)  # type: ignore[arg-type]

    def _search(self, actions: ActionSet, context: Mapping[str, Any]) -> float:
        f = self._f = self._environment.objective(actions, context)
        self._scores = f(actions.examples()) if actions.is_table else None
        if self._constraints:
            self._limits = self._environment.limits(actions, context, self._constraints)  # type: ignore[attr-defined]
            best = actions._score(f, self._limits.nearest(f, self._search_rng, None, THOROUGH))
        elif self._scores is not None:
            best = float(self._scores.max())
        else:
            best = best_value(f, actions, self._search_rng, self._optimizer)
        if not math.isfinite(best):
            raise DataError(
                f"The best expected reward is {best}, so regret has no meaning. Make the "
                "environment's reward finite on the action set."
            )
        return best

    def _stack(
        self, actions: ActionSet, context: Mapping[str, Any], choice: Choice
    ) -> Iterator[dict[str, Any]]:
        rng = self._streams(Stream.OUTCOMES, choice.index)
        while True:
            drawn = self._environment.outcomes((actions, context, choice), _BLOCK, rng)
            yield from _one_by_one(drawn, _BLOCK)


def _one_by_one(drawn: Mapping[str, np.ndarray], count: int) -> Iterator[dict[str, Any]]:
    """Yield each row's outcomes, without those that are NaN and so were not revealed."""
    columns = [
        (name, values.tolist() if values.ndim == 1 else values, _missing(values).tolist())
        for name, values in drawn.items()
    ]
    for row in range(count):
        yield {name: values[row] for name, values, missing in columns if not missing[row]}


def _missing(values: np.ndarray) -> np.ndarray:
    return (values != values).reshape(len(values), -1).all(axis=1)
