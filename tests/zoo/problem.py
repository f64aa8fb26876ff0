"""What a test needs to know about a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import pymc as pm


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    """A model with everything needed to play it.

    Attributes
    ----------
    model
        Any rows that it holds are placeholders, so pass ``history=[]``.
    actions
        A mapping of equally long columns, or a Box.
    reward
        A Deterministic's name, an expression, or None for the mean of the observed variable.
    contexts
        Equally long columns to draw rows from: all that are neither actions nor outcomes.
    truth
        A value for every free variable, on its natural scale.
    reference
        The independent oracle that suits: a long `pm.sample`, `pm.sample_smc`, or enumeration.
    """

    model: pm.Model
    actions: Any
    reward: Any = None
    contexts: Mapping[str, Any] | None = None
    truth: Mapping[str, Any]
    reference: Literal["nuts", "smc", "enumerate"] = "nuts"
