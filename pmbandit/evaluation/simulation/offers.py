"""Each round's action set and context in one trial, for `simulate` and `calibrate`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet
from pmbandit.actions.covering import Scope
from pmbandit.evaluation.environments.sources import ContextTable, as_contexts, as_offers, for_trial
from pmbandit.evaluation.simulation.past import Past
from pmbandit.model import CompiledModel
from pmbandit.policies.rounds import RoundReader
from pmbandit.problem import read_actions
from pmbandit.rows.columns import read_row

_NO_CONTEXT: Mapping[str, Any] = {}

_MOST_FORESEEN = 2000


class Offers:
    def __init__(
        self,
        model: CompiledModel,
        actions: Any,
        contexts: Any,
        action_rng: np.random.Generator,
        context_rng: np.random.Generator,
    ) -> None:
        self._model, self._action_rng, self._context_rng = model, action_rng, context_rng
        self._actions = as_offers(model, for_trial(actions, action_rng))
        self._contexts = as_contexts(model, for_trial(contexts, context_rng))
        self.is_steady = self._contexts is None and not callable(self._actions)
        """Whether every round has the same actions and no context."""
        reacts = callable(self._actions) or callable(self._contexts)
        self.past = Past(model.schema) if reacts else None
        """Where functions read the trial's history, the one that each round must be added to."""
        self.context_position = 0
        """Of the latest context, if it came from a table."""

    def foreseen(self, model: CompiledModel, horizon: int) -> Iterator[Scope]:
        """Yield what some rounds would offer a model if nothing were played, which uses them up."""
        reader = RoundReader(model)
        for _ in range(1 if self.is_steady else min(horizon, _MOST_FORESEEN)):
            yield reader.problem(*self.next_round()).scope

    def next_round(self) -> tuple[ActionSet, Mapping[str, Any]]:
        actions, contexts, context = self._actions, self._contexts, _NO_CONTEXT
        if isinstance(contexts, ContextTable):
            self.context_position = int(self._context_rng.integers(contexts.length))
            context = contexts.row(self.context_position)
        elif contexts is not None:
            given = contexts(self._context_rng, self.past)
            values = read_row(self._model.schema, given, "the context")
            # The function may hand back the same dict or array, changed, in the next round.
            context = {n: v.copy() if isinstance(v, np.ndarray) else v for n, v in values.items()}
        if callable(actions):
            actions = read_actions(self._model, actions(self._action_rng, self.past))
        return actions, context
