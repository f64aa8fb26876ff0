"""Read a simulation's named values as the flat rows of one model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, Choice
from pmbandit.model import CompiledModel
from pmbandit.optimizers.offer import Offer
from pmbandit.policies.protocol import Observation
from pmbandit.rows.outcomes import with_outcome


class RowReader:
    """Encodes rounds for a model, which ignores the contexts and outcomes that it has no use for.

    The latest set and context are remembered by identity, so a fixed one is checked once.
    """

    def __init__(self, model: CompiledModel) -> None:
        self.model = model
        self._actions: ActionSet | None = None
        self._context: Mapping[str, Any] | None = None
        self._offer: Offer
        self._context_row: np.ndarray

    def situation(self, actions: ActionSet, context: Mapping[str, Any]) -> tuple[Offer, np.ndarray]:
        """Return the checked set, and a row that holds the context."""
        if actions is not self._actions:
            self._offer = Offer(self.model, actions)
            self._actions, self._context = actions, None
        if context is not self._context:
            self._context_row = self._offer.context_row(self._known(context) or None)
            self._context = context
        return self._offer, self._context_row

    def rows(self, observation: Observation) -> np.ndarray:
        """Return an observation as checked rows."""
        actions, action, index, context, outcome = observation
        offer, context_row = self.situation(actions, context)
        rows = offer.rows(Choice(action, index), context_row)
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
