"""Read `truth=`: values of a model's variables, a function of the columns, or a list of either."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.errors import DataError, near_match
from pmbandit.model import CompiledModel
from pmbandit.model.meaning.roles import axes_of
from pmbandit.model.settled import Settled, reward_in_likelihood, shape_of
from pmbandit.optimizers import Objective
from pmbandit.optimizers.scores import Score
from pmbandit.problem import Problem
from pmbandit.rows.labels import in_order

_PROBED_ROWS = 256
_REWARD = "the reward"


class KeepsState(DataError):
    """A function gave two answers to one question, which spoils every trial."""


class Columns(dict[str, Any]):
    """A batch of rows by column. It also has "round", which is noted when it is read."""

    def __init__(self, columns: Mapping[str, Any], round: int, on_read: Callable[[], None]) -> None:
        super().__init__(columns)
        self._round, self._on_read = round, on_read

    def __missing__(self, name: str) -> np.ndarray:
        if name != "round":
            raise KeyError(f"{name!r} is not among the columns {[*self, 'round']}.")
        self._on_read()
        return np.full(len(next(iter(self.values()))), self._round)


class ColumnFunction:
    """A user's function from a batch of rows to an array, which may also depend on the round."""

    def __init__(self, function: Callable[[Columns], Any], what: str) -> None:
        self._function, self._what = function, what
        self.reads_round = False
        self._first_question: tuple[dict[str, np.ndarray], int] | None = None
        self._first_answer: np.ndarray | None = None

    def __call__(self, columns: Mapping[str, Any], round: int) -> np.ndarray:
        if self._first_question is None:
            kept = {name: np.array(values[:_PROBED_ROWS]) for name, values in columns.items()}
            self._first_question = kept, round
            self._first_answer = self(*self._first_question)
        return np.array(self._function(self.in_round(columns, round)), dtype=float)

    def in_round(self, columns: Mapping[str, Any], round: int) -> Columns:
        return Columns(columns, round, lambda: setattr(self, "reads_round", True))

    def require_no_state(self) -> None:
        """Ask the first question again. The function is called no fixed number of times a round."""
        if self._first_question is None or self._first_answer is None:
            return
        if not np.array_equal(self(*self._first_question), self._first_answer, equal_nan=True):
            raise KeepsState(
                f"{self._what} gave other expected rewards for the same rows, so it keeps state. "
                "It is called to find the best action too, and so cannot count rounds or plays. "
                "To change with time, read columns['round']. To react to past choices, compute a "
                "context from them with contexts=lambda rng, history: ..., and read that."
            )


class Truth:
    """The true reward in one round, and the outcomes that go with it."""

    def __init__(self, model: CompiledModel, given: Any) -> None:
        self._model = model
        self.functions: dict[str, ColumnFunction] = {}
        if callable(given):
            self.functions[_REWARD] = ColumnFunction(given, "The truth")
            given = {}
        given = dict(given.items()) if isinstance(given, pd.Series) else given
        if not isinstance(given, Mapping):
            raise DataError(
                "Give the truth as a mapping from variable to value, a function of the columns, "
                f"or a list with one of those for each round, not {given!r:.80}."
            )
        free = {slot.name for slot in model.layout.slots}
        deterministics = [variable.name for variable in model.source.deterministics]
        self._constants: dict[str, np.ndarray] = {}
        for name in (name for name in given if name not in free):
            if name not in deterministics:
                known = [*free, *deterministics]
                raise DataError(
                    f"{name!r} in the truth is not one of the model's free variables or "
                    f"Deterministics, {sorted(known)}.{near_match(name, known)}"
                )
            self._read_deterministic(name, given[name])

        self._free = {name: value for name, value in given.items() if name in free}
        self._names = (*self._constants, *self.functions)
        self.is_theta = not self._names
        """Whether the truth is a value of every free variable, and nothing else."""
        if self.is_theta:
            self.theta = model.layout.pack(self._free)
        else:
            self._settled = _settled(model, self._names)
            self._require_settled(self._settled.read_by_reward(), "the reward")
            self._refuse_overridden()
            unread = model.layout.values(model.constrain(model.parameters.start))
            self.theta = model.layout.pack(unread | self._free)

    @classmethod
    def at(cls, model: CompiledModel, theta: np.ndarray) -> "Truth":
        """Return the truth that is a flat θ. Unlike a user's, it may have overflowed."""
        truth = cls(model, model.layout.values(np.nan_to_num(theta)))
        truth.theta = theta
        return truth

    @property
    def values(self) -> dict[str, Any]:
        """The values that were given, in the model's order of labels."""
        free = self._model.layout.values(self.theta)
        given = (slot.name for slot in self._model.layout.fixed_slots if slot.name in self._free)
        return {name: free[name] for name in given} | self._constants

    def objective(self, problem: Problem, round: int) -> Objective:
        if self.is_theta:
            return problem.objective(self.theta)
        actions = problem.actions
        return Score(
            lambda columns: self.rewards(actions.fill(actions.encode(columns), problem.row), round)
        )

    def rewards(self, rows: np.ndarray, round: int) -> np.ndarray:
        if self.is_theta:
            reward = self._model.reward
            return reward.function(self.theta, *(c.of(rows).copy() for c in reward.columns))[0]
        values = self._values_on(rows, round)
        if _REWARD in self.functions:
            return values[0]
        return self._settled.rewards(self.theta, values, rows)

    def with_outcomes(self, rows: np.ndarray, round: int, rng: np.random.Generator) -> np.ndarray:
        if self.is_theta:
            return self._model.draw_outcomes(self.theta, rows, rng)
        self._require_settled(self._settled.read_by_outcomes(), "the outcomes")
        return self._settled.draw_outcomes(self.theta, rows, rng, self._values_on(rows, round))

    def _read_deterministic(self, name: str, value: Any) -> None:
        shape, what = _shape(self._model, name), f"{name!r} in the truth"
        if None in shape:
            if not callable(value):
                raise DataError(
                    f"{what} has a value for each row, so give it a function of the columns, as "
                    f"in {{{name!r}: lambda columns: ...}}."
                )
            self.functions[name] = ColumnFunction(value, what)
            return
        axes = axes_of(self._model.source, self._model.source[name])
        array = np.asarray(in_order(value, axes, what))
        if array.shape != shape or array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise DataError(
                f"{what} must be finite numbers of shape {shape}, but is {value!r:.80}."
            )
        self._constants[name] = array

    def _require_settled(self, read: Sequence[str], what: str) -> None:
        if missing := [name for name in read if name not in self._free]:
            raise DataError(
                f"The truth leaves {missing} open, and {what} cannot be had without. Give those a "
                "value too, or name Deterministics that stand between them and the rows. A "
                "function that draws the outcomes itself is an environment=."
            )

    def _refuse_overridden(self) -> None:
        whole = _settled(self._model, ())
        read_before = {*whole.read_by_reward(), *whole.read_by_outcomes()}
        read = {*self._settled.read_by_reward(), *self._settled.read_by_outcomes()}
        for name in (name for name in self._free if name in read_before - read):
            raise DataError(
                f"The truth has both {name!r} and {list(self._names)}, which would override it. "
                "Give one or the other."
            )

    def _values_on(self, rows: np.ndarray, round: int) -> list[np.ndarray]:
        values = [*self._constants.values()]
        for name, function in self.functions.items():
            shape = (None,) if name == _REWARD else _shape(self._model, name)
            wanted = tuple(len(rows) if length is None else length for length in shape)
            values.append(function(self._by_column(rows), round))
            if values[-1].shape != wanted or not np.isfinite(values[-1]).all():
                raise DataError(
                    f"The truth's function for {name} must give finite numbers of shape {wanted} "
                    f"for {len(rows)} rows, but gave {values[-1]!r:.80}."
                )
        return values

    def _by_column(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the actions and contexts of some rows, with labels where the model has them."""
        columns = {}
        for name, column in self._model.schema.by_name.items():
            values = column.of(rows)
            if column.is_outcome or np.isnan(values).any():
                continue
            if column.labels:
                columns[name] = np.array(column.labels)[values.astype(int)]
            else:
                columns[name] = values.astype(int if column.is_integer else float)
        return columns


class Truths:
    """What `truth=` says of each round."""

    def __init__(self, model: CompiledModel, given: Any, rounds: int) -> None:
        self.is_listed = isinstance(given, list | tuple)
        if self.is_listed and len(given) < rounds:
            raise DataError(
                f"A list as the truth needs an entry for each of the {rounds} rounds, and has "
                f"{len(given)}. For one truth in all of them, give a mapping by variable."
            )
        entries = given[:rounds] if self.is_listed else [given]
        read = {id(each): each for each in entries}
        truths = {
            key: each if isinstance(each, Truth) else Truth(model, each)
            for key, each in read.items()
        }
        self._truths = [truths[id(each)] for each in entries]

    def __getitem__(self, round: int) -> Truth:
        return self._truths[round if self.is_listed else 0]

    @property
    def changes(self) -> bool:
        """Whether the truth differs between rounds, as far as its use so far has shown."""
        return self.is_listed or any(each.reads_round for each in self[0].functions.values())

    @property
    def values(self) -> dict[str, Any]:
        """The values that were given. Those of a list have a leading axis of rounds."""
        if not self.is_listed:
            return self[0].values
        by_round = [truth.values for truth in self._truths]
        names = [name for name in by_round[0] if all(name in values for values in by_round)]
        return {name: np.array([values[name] for values in by_round]) for name in names}


@lru_cache(maxsize=64)
def _settled(model: CompiledModel, names: tuple[str, ...]) -> Settled:
    source = model.source
    return Settled(
        model, [reward_in_likelihood(model) if n == _REWARD else source[n] for n in names]
    )


@lru_cache(maxsize=256)
def _shape(model: CompiledModel, name: str) -> tuple[int | None, ...]:
    return shape_of(model, model.source[name])
