"""Read a simulation's named values as the flat rows of one model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, Choice
from pmbandit.actions.encoded import EncodedActions
from pmbandit.decision import ReadOnly
from pmbandit.model import CompiledModel
from pmbandit.policies.protocol import Observation
from pmbandit.problem import Problem
from pmbandit.rows.outcomes import with_outcome


class RoundReader:
    """Encodes rounds for a model, which ignores the contexts and outcomes that it has no use for.

    The latest set and context are remembered by identity, so a fixed one is checked once.
    """

    def __init__(self, model: CompiledModel) -> None:
        self.model = model
        self._problem: Any = None
        self._context: Mapping[str, Any] | None = None

    def problem(self, actions: ActionSet, context: Mapping[str, Any]) -> Problem:
        known = self._problem and self._problem.actions.set is actions
        if not known or context is not self._context:
            encoded = self._problem.actions if known else EncodedActions(self.model.schema, actions)
            self._problem = Problem.of(self.model, encoded, ReadOnly(self._known(context)))
            self._context = context
        return self._problem

    def rows(self, observation: Observation, asked: np.ndarray | None = None) -> np.ndarray:
        """Return an observation as checked rows. `asked` is those of its decision, if known."""
        actions, action, index, context, outcome = observation
        rows = (
            self.problem(actions, context).rows(Choice(action, index)) if asked is None else asked
        )
        if len(outcome) > 1:
            outcome = self._known(outcome) or outcome  # With no known name, let it be refused.
        rows = with_outcome(self.model.schema, rows, outcome, several=actions.several)
        self.model.rows.check_indices(rows, "this round")
        return rows

    def history(self, table: Mapping[str, Any]) -> np.ndarray:
        return self.model.rows.read(table, "the history")

    def _known(self, values: Mapping[str, Any]) -> dict[str, Any]:
        known = self.model.schema.by_name
        return {name: value for name, value in values.items() if name in known}
