"""Which actions of a table a rule may choose among."""

from functools import cached_property, lru_cache
from typing import Any, cast

import numpy as np

from pmbandit.actions import Finite
from pmbandit.actions.encoded import EncodedActions
from pmbandit.problem import Problem
from pmbandit.rules.safety.constraints import holding
from pmbandit.rules.safety.fallback import is_safest, named_fallback
from pmbandit.rules.safety.limits import Limits


class Screen:
    """Constraints and distinctness come first, and then caution among what is left.

    `bounds` are caution's lower credible bounds.
    """

    def __init__(
        self, limits: Limits, bounds: np.ndarray | None, slack: float, fallback: Any
    ) -> None:
        self._limits, self._bounds, self._slack, self._fallback = limits, bounds, slack, fallback
        actions, constraints = limits.problem.actions, limits.constraints
        self.drawn = [each for each in constraints if each.is_drawn]
        self._is_free = limits.taken.is_free() if limits.taken else np.ones(actions.count, bool)
        sure = limits._replace(constraints=tuple(c for c in constraints if c not in self.drawn))
        is_allowed = sure.shortfalls(actions.examples) == 0
        self._is_allowed = self._is_free & is_allowed
        if limits.taken and is_allowed.any() and not self._is_allowed.any():
            raise limits.taken.exhausted()

    def masks(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Say what is kept under each θ, and whether nothing qualified. One row may serve all."""
        return self._masks(thetas) if self.drawn else self._steady

    @cached_property
    def _steady(self) -> tuple[np.ndarray, np.ndarray]:
        return self._masks(np.empty((0, 0)))

    def _masks(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        masks = self._is_allowed[None]
        if self.drawn:
            masks = masks & holding(self.drawn, self._limits.problem, thetas)
        is_empty = ~masks.any(axis=1)
        if is_empty.any():
            masks = np.where(is_empty[:, None], self._is_fallback, masks)
        if self._bounds is not None:
            best = np.where(masks, self._bounds, -np.inf).max(axis=1, keepdims=True)
            masks = masks & (self._bounds >= best - self._slack)
        return masks, is_empty

    @cached_property
    def _is_fallback(self) -> np.ndarray:
        """What is kept when nothing qualifies, which may be nothing."""
        limits, actions = self._limits, self._limits.problem.actions
        if is_safest(self._fallback):
            safety = np.where(self._is_free, limits.safety(actions.examples), -np.inf)
            return safety == safety.max()
        named = named_fallback(self._fallback, actions)
        return np.arange(actions.count) == (-1 if named is None else named.index)


def narrowed(problem: Problem, mask: np.ndarray) -> Problem:
    if mask.all():
        return problem
    return problem._replace(actions=_part(problem.actions, mask.tobytes()))


@lru_cache(maxsize=64)
def _part(actions: EncodedActions, mask: bytes) -> EncodedActions:
    table = cast(Finite, actions.set)
    return EncodedActions(actions.schema, table.take(np.frombuffer(mask, bool)))
