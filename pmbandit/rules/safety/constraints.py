"""Bounds on quantities of the model, and where they hold under given draws."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from pmbandit.errors import DataError, ModelError
from pmbandit.model import CompiledModel
from pmbandit.model.functions.reward import Reward
from pmbandit.options import MOST_DRAWS
from pmbandit.problem import Problem, quantity_of

_FEWEST_DRAWS, _TAIL_DRAWS = 400, 20
"""A probability is judged from so many draws at least, and so many on its rarer side."""


@dataclass(frozen=True, eq=False)
class Constraint:
    """Allow only the actions that keep a quantity of the model within bounds.

    Parameters
    ----------
    quantity
        Anything with one value a row, in a form that ``reward=`` takes.
    lower, upper
        Its bounds, which it may equal. Give one or both.
    probability
        The posterior probability with which the bounds must hold, such as 0.9. Or ``"drawn"``: they
        must hold under the decision's own draw of θ, so an action is tried about as often as it may
        be safe, and many decisions may break them.
    """

    quantity: Any
    _: KW_ONLY
    lower: float | None = None
    upper: float | None = None
    probability: float | Literal["drawn"]

    def __post_init__(self) -> None:
        ends = [end for end in (self.lower, self.upper) if end is not None]
        is_finite = all(isinstance(end, Real) and abs(end) < 1e300 for end in ends)
        if not ends or not is_finite or ends[0] > ends[-1]:
            raise DataError(
                "A Constraint needs finite bounds in order, as in upper=0.02 or lower=1, upper=5, "
                f"not lower={self.lower!r}, upper={self.upper!r}."
            )
        is_rate = isinstance(self.probability, float | np.floating) and 0 < self.probability < 1
        if not (is_rate or self.is_drawn):
            raise DataError(
                "A Constraint's probability must lie strictly between 0 and 1, such as 0.9, or be "
                f"'drawn' to go by each decision's own draw. It is {self.probability!r}."
            )
        if self.draws > MOST_DRAWS:
            raise DataError(f"Draws cannot show a probability of {self.probability}. Use 0.9999.")

    @property
    def is_drawn(self) -> bool:
        """Whether it is judged under each decision's own draw."""
        return isinstance(self.probability, str) and self.probability == "drawn"

    @property
    def level(self) -> float:
        """Its probability. Where there is no decision, "drawn" stands for one half."""
        return 0.5 if self.is_drawn else float(self.probability)

    @property
    def draws(self) -> int:
        """How many posterior draws judge its probability."""
        return max(_FEWEST_DRAWS, round(_TAIL_DRAWS / min(self.level, 1 - self.level)))

    def __str__(self) -> str:
        name = self.quantity if isinstance(self.quantity, str) else self.quantity.name
        lower = "" if self.lower is None else f"{self.lower:g} ≤ "
        return f"{lower}{name or 'a quantity'}{'' if self.upper is None else f' ≤ {self.upper:g}'}"


Constraints = tuple[Constraint, ...]


def read_constraints(given: Any, model: CompiledModel | None = None) -> Constraints:
    """Read `constraints=`, and check it against any model."""
    found = tuple(given) if isinstance(given, list | tuple) else (given,) * (given is not None)
    for constraint in found:
        if not isinstance(constraint, Constraint):
            raise DataError(
                "constraints must be a list such as [pb.Constraint('toxicity', upper=0.3, "
                f"probability=0.9)], not {given!r}."
            )
        if model:
            quantity_bounded(model, constraint)
    return found


def quantity_bounded(model: CompiledModel, constraint: Constraint) -> Reward:
    try:
        if constraint.quantity is None:
            raise ModelError("It is None.")
        return quantity_of(model, constraint.quantity)
    except ModelError as error:
        raise ModelError(f"A constraint's quantity must be fit to be a reward. {error}") from None


def round_off(constraint: Constraint) -> float:
    """Return by how much a quantity may pass a bound and still keep it."""
    return 1e-9 * max(abs(constraint.lower or 0), abs(constraint.upper or 0)) or 1e-12


def margins(
    constraint: Constraint,
    problem: Problem,
    thetas: np.ndarray,
    candidates: Mapping[str, Any] | None,
) -> np.ndarray:
    """Return by draw how far each candidate is within the bounds, or less than 0 if it is not."""
    quantity, name = quantity_bounded(problem.model, constraint), f"The constraint {constraint}"
    problem.actions.require_given(problem.row, quantity.read, name)
    try:
        values = problem._replace(reward=quantity).rewards(thetas, candidates)
    except ModelError as error:
        raise ModelError(f"{name} must be defined wherever a reward is. {error}") from None
    below = math.inf if constraint.upper is None else constraint.upper - values
    above = math.inf if constraint.lower is None else values - constraint.lower
    return np.minimum(below, above) + round_off(constraint)


def holding(
    constraints: Sequence[Constraint],
    problem: Problem,
    thetas: np.ndarray,
    candidates: Mapping[str, Any] | None = None,
) -> np.ndarray:
    """Say under which draws each candidate, or each action of the table, keeps them all."""
    return np.all([margins(each, problem, thetas, candidates) >= 0 for each in constraints], axis=0)
