"""The policy that learns nothing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, Choice
from pmbandit.policies.protocol import Observation, Player, Setting


@dataclass(frozen=True)
class Uniform:
    """Choose at random from each round's action set."""

    def __call__(self, setting: Setting, rng: np.random.Generator, /) -> Player:
        return _UniformPlayer(rng)

    def _as_fixed(self, actions: Any) -> np.ndarray:
        return np.full(len(actions), 1 / len(actions))


@dataclass(frozen=True)
class _UniformPlayer:
    rng: np.random.Generator

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice:
        return actions.sample(self.rng)

    def learn(self, observation: Observation, /) -> None:
        """Ignore it."""
