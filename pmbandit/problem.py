"""A round's actions and context, and f on them under one θ or many."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmbandit.actions import ActionSet, Choice, as_action_set
from pmbandit.actions.covering import Scope
from pmbandit.actions.encoded import EncodedActions
from pmbandit.decision import ReadOnly
from pmbandit.errors import DataError, ModelError
from pmbandit.model import CompiledModel
from pmbandit.model.functions.native import compiling
from pmbandit.model.functions.reward import Reward
from pmbandit.model.meaning.means import by_names, named_reward
from pmbandit.options import require_cells
from pmbandit.rows.columns import read_row
from pmbandit.rows.reader import to_frame

_BLOCK = 2_000_000
"""How many rewards are held at once where a sum over the draws is all that is needed."""


class Problem(NamedTuple):
    model: CompiledModel
    actions: EncodedActions
    context: Mapping[str, Any]
    row: np.ndarray
    """The context as a row."""
    reward: Reward

    @classmethod
    def of(
        cls,
        model: CompiledModel,
        actions: EncodedActions,
        context: Mapping[str, Any],
        reward: Reward | None = None,
    ) -> "Problem":
        """Check a context, which must cover what the reward reads besides the action."""
        reward = reward or model.reward
        return cls(model, actions, context, actions.context_row(context, reward.read), reward)

    @classmethod
    def at(
        cls, model: CompiledModel, actions: EncodedActions, row: np.ndarray, reward: Reward
    ) -> "Problem":
        """Do the same for a context that is already a row."""
        actions.require_given(row, reward.read, "The reward")
        return cls(model, actions, {}, row, reward)

    @property
    def scope(self) -> Scope:
        return Scope(self.actions, self.row[None])

    def objective(self, theta: np.ndarray) -> "DrawnReward":
        return DrawnReward(self, theta)

    def rows(self, choice: Choice) -> np.ndarray:
        return self.actions.rows(choice, self.row)

    def rewards(self, thetas: np.ndarray, candidates: Any = None) -> np.ndarray:
        """Score candidates, or the whole table, in one compiled call: (draw, candidate)."""
        encoded = self.actions.encoded if candidates is None else self.actions.encode(candidates)
        arrays = self._arrays(encoded)
        require_cells("rewards", draws=len(thetas), actions=len(arrays[0]))
        scores = self.reward.for_each(np.ascontiguousarray(thetas), *arrays)
        if scores.size and math.isnan(scores.item(first := scores.argmax())):
            draw, place = divmod(first, scores.shape[1])
            raise self._undefined(self.actions.fill(encoded, self.row)[[place]], thetas[draw])
        return scores

    def row_rewards(self, thetas: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Score whole rows, whose contexts may differ. The result is finite: (draw, row)."""
        require_cells("rewards", draws=len(thetas), actions=len(rows))
        scores = self.reward.for_each(thetas, *(c.of(rows).copy() for c in self.reward.columns))
        for draw, place in np.argwhere(~np.isfinite(scores))[:1]:
            raise self._undefined(rows[[place]], thetas[draw], str(scores[draw, place]))
        return scores

    def value(self, theta: np.ndarray, choice: Choice) -> float:
        rows = self.rows(choice)
        (scores,) = self.reward.function(theta, *(c.of(rows).copy() for c in self.reward.columns))
        if math.isnan(value := float(scores.sum())):
            raise self._undefined(rows[[scores.argmax()]], theta)
        return value

    def picked_rewards(self, thetas: np.ndarray, picks: Any, candidates: Any = None) -> np.ndarray:
        """Return `rewards` for some of a pool. A table's are kept, since pools outlast rounds."""
        actions = self.actions
        is_table = candidates is None or candidates is actions.examples
        if not is_table or 2 * len(picks) < len(thetas):
            return self.rewards(thetas[picks], candidates)
        if actions.scored[0] is not thetas or actions.scored[1] is not self.row:
            actions.scored = thetas, self.row, self.rewards(thetas)
        return actions.scored[2][picks]

    def wins(self, thetas: np.ndarray, sign: float = 1.0, shares: Any = None) -> np.ndarray:
        """Count the draws under which each action of the table is best. A tie is split evenly.

        `shares`, by draw and action, is what a win counts, and -1 where an action cannot win.
        """
        counts, predictor = np.zeros(self.actions.count), self._predictor()
        if shares is not None:
            shares = blocks(np.broadcast_to(shares, (len(thetas), len(counts))), len(counts))
        for block in blocks(thetas, len(counts)):
            scores, worth = sign * self.rewards(block), 1.0 if shares is None else next(shares)
            scores = scores if shares is None else np.where(worth < 0, -np.inf, scores)
            is_best = (scores == scores.max(axis=1, keepdims=True)) & (worth >= 0)
            ties = is_best.sum(axis=1)
            if predictor is not self and ties.max() > 1:  # A link may have saturated.
                scores = np.where(is_best, sign * predictor.rewards(block), -np.inf)
                is_best &= scores == scores.max(axis=1, keepdims=True)
                ties = is_best.sum(axis=1)
            counts += (1 / np.maximum(ties, 1)) @ (is_best if shares is None else is_best * worth)
        return counts

    def _predictor(self) -> "Problem":
        inner = self.reward.predictor(self.actions.inputs)
        return self if inner is self.reward else self._replace(reward=inner)

    def _arrays(self, encoded: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        arrays = []
        for column in self.reward.columns:
            array = encoded.get(column.name)
            if array is None:
                array = np.empty((len(next(iter(encoded.values()))), *column.shape))
                array[:] = self.row[column.span].reshape(column.shape)
                for place, name in enumerate(column.part_names):
                    if name in encoded:
                        array[:, place] = encoded[name]
            arrays.append(array)
        return arrays

    def _undefined(self, rows: np.ndarray, theta: np.ndarray, score: str = "nan") -> ModelError:
        model, score = self.model, score.replace("nan", "NaN")
        model.rows.check_indices(rows, "the actions, with this context")
        (row,) = to_frame(model.schema, rows).to_dict("records")
        action = {name: value for name, value in row.items() if not np.all(pd.isna(value))}
        return ModelError(
            f"The reward is {score} at the action {action}, with θ = {model.layout.show(theta)}. "
            "Narrow the action set, or make the reward defined on all of it."
        )


class DrawnReward:
    """f_θ for one θ and one context: the `Objective` that optimisers are given."""

    __slots__ = ("_problem", "theta")

    def __init__(self, problem: Problem, theta: np.ndarray) -> None:
        self._problem, self.theta = problem, theta

    def __call__(self, columns: Mapping[str, Any], /) -> np.ndarray:
        problem = self._problem
        encoded = problem.actions.encode(columns)
        (scores,) = problem.reward.function(self.theta, *problem._arrays(encoded))
        if len(scores) and math.isnan(scores.item(scores.argmax())):  # It stops at the first NaN.
            rows = problem.actions.fill(encoded, problem.row)
            raise problem._undefined(rows[[scores.argmax()]], self.theta)
        return scores

    def gradient(self, columns: Mapping[str, Any], /) -> dict[str, np.ndarray]:
        """If `theta` is a matrix of draws, give the mean of their gradients."""
        _, actions, _, _, reward = problem = self._problem
        encoded = actions.encode(columns)
        moving = tuple(c for c in actions.inputs if c in reward.read and not c.is_integer)
        found = {n: 0 * v for n, v in encoded.items() if not actions.columns[n].is_integer}
        if moving:
            function = reward.gradient_function if self.theta.ndim == 1 else reward.mean_gradient
            gradients = function(moving)(self.theta, *problem._arrays(encoded))
            for column, gradient in zip(moving, gradients, strict=True):
                if column.name in encoded:
                    found[column.name] = gradient
                for place, name in enumerate(column.part_names):
                    if name in encoded:
                        found[name] = gradient[:, place]
        return found

    @property
    def predictor(self) -> "DrawnReward":
        inner = self._problem._predictor()
        return self if inner is self._problem else DrawnReward(inner, self.theta)

    def is_linear(self, names: Collection[str], /) -> bool:
        inputs = self._problem.actions.inputs
        columns = [c for c in inputs if {c.name, *c.part_names}.intersection(names)]
        return self._problem.reward.is_linear(columns)


def blocks(thetas: np.ndarray, candidates: int) -> Iterator[np.ndarray]:
    step = max(_BLOCK // max(candidates, 1), 1)
    return (thetas[start : start + step] for start in range(0, len(thetas), step))


def posed_once_each(
    model: CompiledModel, actions: EncodedActions, contexts: Iterable[Mapping[str, Any]]
) -> list[Problem]:
    """Return a problem for each context. Equal ones of plain values share theirs."""
    known: dict[Any, Problem] = {}
    found = []
    for place, context in enumerate(contexts):
        kinds = (*map(type, context.values()),)
        key = (*context.items(), kinds) if {*kinds} <= {str, int, float, bool} else place
        if key not in known:
            known[key] = Problem.of(model, actions, ReadOnly(context))
        found.append(known[key])
    return found


def quantity_of(model: CompiledModel, quantity: Any) -> Reward:
    """Compile anything that `reward=` takes. None is the model's own reward."""
    if not isinstance(quantity, str):
        named_reward(model.source, quantity)  # It refuses what the cache could not hash.
    return model.reward if quantity is None else _compiled(model, quantity)


@lru_cache(maxsize=64)
def _compiled(model: CompiledModel, quantity: Any) -> Reward:
    with compiling():
        return model.quantity(by_names(model.source, named_reward(model.source, quantity)))


def read_actions(model: CompiledModel, actions: Any) -> ActionSet:
    """Read any form that `actions=` takes."""

    def only_column() -> str:
        others = [column for column in model.schema.columns if not column.is_outcome]
        names = [column.name for column in model.reward.read or others]
        if len(names) != 1:
            raise DataError(
                f"A bare list of actions must have just one column to fill, but there are {names}. "
                "Name it, as in {'arm': [0, 1, 2]}, where arm is a pm.Data of the model."
            )
        return names[0]

    return as_action_set(actions, only_column)._matched(model.schema)


class Problems:
    """Poses problems from what users pass, and checks a set that comes again only once."""

    def __init__(self, model: CompiledModel, actions: Any = None) -> None:
        self.model = model
        self._latest: EncodedActions | None = None
        self.default = None if actions is None else self.actions(actions)
        self._usual: Problem | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # The compiled model's insides are rebuilt, and never copied.
        return Problems, (self.model, self.default and self.default.set)

    def __call__(self, context: Any, actions: Any = None, reward: Reward | None = None) -> Problem:
        is_usual = context is None and actions is None and reward is None
        if is_usual and self._usual:
            return self._usual
        values = ReadOnly(read_row(self.model.schema, context, "the context"))
        problem = Problem.of(self.model, self.actions(actions), values, reward)
        self._usual = problem if is_usual else self._usual
        return problem

    def adopt(self, actions: ActionSet | None) -> None:
        """Take a log's usual actions, unless they have a column or a label that the model lacks."""
        with suppress(DataError):
            self.default = None if actions is None else self.actions(actions)

    def actions(self, actions: Any) -> EncodedActions:
        if actions is None:
            if self.default is None:
                raise DataError("There is no action set. Pass actions= to Bandit() or to ask().")
            return self.default
        if self._latest is None or actions is not self._latest.set:
            self._latest = EncodedActions(self.model.schema, read_actions(self.model, actions))
        return self._latest
