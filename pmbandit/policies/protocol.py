"""What `simulate` asks of a policy, and what it tells one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from pmbandit.actions import ActionSet
from pmbandit.model import CompiledModel
from pmbandit.optimizers import Optimizer
from pmbandit.rules.safety.constraints import Constraint


@dataclass(frozen=True, kw_only=True, eq=False)
class Setting:
    """What a policy knows when a trial starts.

    Attributes
    ----------
    model
        The ``pm.Model`` given to `simulate`. If a reward was given too, it is a copy with the same
        variables, whose default reward is that one.
    history
        The rows given to `simulate`, as a mapping of columns; empty if there are none.
    horizon
        The number of rounds.
    optimizer
        The optimiser given to `simulate`, or None.
    truth
        The trial's θ, for oracles and for bounds that assume a known norm. It is empty unless the
        environment is a model at one θ. A policy that reads it is not a fair competitor.
    constraints
        Those given to `simulate`.
    """

    _compiled: CompiledModel
    history: Mapping[str, Any]
    horizon: int
    optimizer: Optimizer | None
    truth: Mapping[str, Any]
    constraints: tuple[Constraint, ...] = ()

    @property
    def model(self) -> Any:
        """The ``pm.Model``."""
        return self._compiled.with_its_reward

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A Setting has no {name!r}. Wrap a rule in pb.policies.WithRule.")


class Observation(NamedTuple):
    """A past round, whose outcome has arrived.

    `actions` is the set that was offered, and `index` the position chosen in it, if it is finite.
    The others map columns to values. For a choice of several rows, `action`, `index` and `outcome`
    have a leading axis.
    """

    actions: ActionSet
    action: dict[str, Any]
    index: Any  # type: ignore[assignment]
    context: Mapping[str, Any]
    outcome: Mapping[str, Any]


class Player(Protocol):
    """One policy in one trial. It may keep a list `doubts`, with a message for each poor draw.

    For simple regret it may have ``recommend(actions, context, rng)``, which answers as `choose`
    does. Otherwise the simulation's model recommends, from the outcomes that the player has seen.
    """

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Any:
        """Return an action as a mapping from column to value, or a position in a `Finite` set."""

    def learn(self, observation: Observation, /) -> None:
        """Take in an outcome. It may come late, out of order, or never."""


class Policy(Protocol):
    """Anything that starts a player, such as a class with this constructor."""

    def __call__(self, setting: Setting, rng: np.random.Generator, /) -> Player:
        """Return a fresh player, which takes all its randomness from `rng`."""
