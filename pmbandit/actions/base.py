"""What every action set offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pmbandit.errors import DataError
from pmbandit.optimizers.products import Factors
from pmbandit.optimizers.protocol import AUTO, THOROUGH, Effort, Objective, Optimizer
from pmbandit.optimizers.scores import one_row, total
from pmbandit.rows.schema import Schema


class Choice(NamedTuple):
    """One member of an action set.

    Attributes
    ----------
    action
        A Python scalar, a string or a read-only array for each column. For a choice of several
        rows, each value is an array with a leading axis.
    index
        The position in a finite set, the positions of several rows, or None.
    """

    action: dict[str, Any]
    index: int | np.ndarray | None  # type: ignore[assignment]


Scored = tuple[Choice, float]


class ActionSet(ABC):
    """What may be chosen: immutable data that is validated when it is built."""

    names: tuple[str, ...]
    """The columns that an action fills."""
    several: ClassVar[bool] = False
    """Whether a choice is several rows, scored by their sum."""
    is_table: ClassVar[bool] = False
    """Whether the set is a table with one action a row."""
    _written: Any = None
    """What `_matched` needs to know of how the set was given, such as its labels."""

    @abstractmethod
    def locate(self, action: Mapping[str, Any]) -> Choice:
        """Find an action in the set, undoing round-off. Raise `DataError` if it is not there."""

    @abstractmethod
    def examples(self) -> Mapping[str, np.ndarray]:
        """Give rows that show each column's shape, type and extreme values: of a table, all."""

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Choice:
        """Draw a member at random."""

    @abstractmethod
    def _search(self, f: Objective, rng: np.random.Generator, effort: Effort) -> Scored:
        """Give the best choice that the built-in search finds, and its score."""

    @abstractmethod
    def _definition(self) -> dict[str, Any]:
        """Give what `_from_definition` rebuilds the set from. These fields are stored."""

    @classmethod
    def _from_definition(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_definition, (self._definition(),), {"_written": self._written}

    def _matched(self, schema: Schema) -> "ActionSet":
        """Give the set with its names and labels matched to a model's, and in that order."""
        return self

    def _factors(self) -> Factors:
        """Split the set into parts that are chosen independently."""
        return Factors([], {}, [self])

    def _grid(self, count: int) -> Mapping[str, np.ndarray] | None:
        """List the rows of a table, or about `count` points of a line. Other sets give None."""
        return self.examples() if self.is_table or self.several else None

    def _score(self, f: Objective, choice: Choice) -> float:
        return total(f(choice.action if self.several else one_row(choice.action)))


def maximize(
    f: Objective,
    actions: ActionSet,
    rng: np.random.Generator,
    optimizer: Optimizer | None = None,
    effort: Effort = AUTO,
) -> Scored:
    """Give the best choice in a set, and f there (for several rows, their sum).

    The answer of a user's `optimizer` is checked against the set.
    """
    if optimizer is None:
        return actions._search(f, rng, effort)
    choice = actions.locate(optimizer(f, actions, rng))
    return choice, actions._score(f, choice)


def best_value(
    f: Objective, actions: ActionSet, rng: np.random.Generator, optimizer: Optimizer | None
) -> float:
    """Return the most that `f` offers, by a more thorough search than a decision makes.

    A user's `optimizer` may know better still, so its answer counts too.
    """
    _, value = actions._search(f, rng, THOROUGH)
    return max(value, maximize(f, actions, rng, optimizer=optimizer)[1]) if optimizer else value


def as_choice(answer: Any, actions: Any, chooser: str) -> Choice:
    """Return what a rule or a policy chose as a checked member of the set."""
    if type(answer) is Choice:
        return answer
    is_position = isinstance(answer, int | np.integer) and not isinstance(answer, bool)
    if is_position and actions.is_table and 0 <= answer < len(actions):
        return actions.row(answer)
    if isinstance(answer, Mapping):
        return actions.locate(answer)
    raise DataError(
        f"A {chooser} chose {answer!r} from {actions}. Return a mapping from action column to "
        "value, or a position in a Finite set."
    )
