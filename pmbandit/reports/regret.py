"""What each round lost against its best action: under a truth, or under posterior draws."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pmbandit.actions import ActionSet, best_value
from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError
from pmbandit.model import CompiledModel
from pmbandit.optimizers import Optimizer
from pmbandit.options import MOST_DRAWS, require_cells, require_count
from pmbandit.problem import Problem
from pmbandit.reports.experiment import Experiment
from pmbandit.truth import Truths


class Round(NamedTuple):
    actions: ActionSet
    """What could have been chosen."""
    context: np.ndarray
    rows: np.ndarray
    """What was chosen."""


class _Alike(NamedTuple):
    """Rounds that had the same actions and context."""

    problem: Problem
    numbers: list[int]


def regret_by_decision(experiment: Experiment, truth: Any, draws: int) -> xr.DataArray:
    """Give the regret of a bandit's own decisions."""
    log = experiment.state.log
    if not log.decisions and len(experiment.rows):
        raise DataError(
            "This bandit has made no decision, and regret() is of its own decisions. For the rows "
            "of a history, as from thompson_step, use pb.regret(model, actions, history, truth)."
        )
    rounds = []
    for number in range(log.decisions):
        asked = log.decision(number)
        rounds.append(Round(asked.actions, asked.context, log.progress(number).rows))
    if truth is None:
        return posterior_regret(experiment, rounds, draws)
    return true_regret(experiment.model, rounds, truth, experiment.rng, experiment.optimizer)


def posterior_regret(experiment: Experiment, rounds: Sequence[Round], draws: int) -> xr.DataArray:
    """Give each round's regret under each of some posterior draws."""
    require_count("draws", draws, 1, MOST_DRAWS)
    require_cells("regrets", draws=draws, decisions=len(rounds))
    model, alike = experiment.model, list(_alike(experiment.model, rounds))
    thetas = experiment.thetas(draws, (problem.scope for problem, _ in alike))
    regret = np.empty((draws, len(rounds)))
    for problem, numbers in alike:
        rows, starts = _stacked(rounds, numbers)
        columns = [column.of(rows).copy() for column in model.reward.columns]
        for draw, theta in enumerate(thetas):
            earned = np.add.reduceat(model.reward.function(theta, *columns)[0], starts)
            f = problem.objective(theta)
            best = best_value(f, problem.actions.set, experiment.rng, experiment.optimizer)
            regret[draw, numbers] = max(best, earned.max()) - earned
    coords = {"draw": np.arange(draws), "round": np.arange(len(rounds))}
    return xr.DataArray(regret, coords, ("draw", "round"), name="regret")


def true_regret(
    model: CompiledModel,
    rounds: Sequence[Round],
    truth: Any,
    rng: np.random.Generator,
    optimizer: Optimizer | None,
) -> xr.DataArray:
    """Give each round's regret under anything that `truth=` takes."""
    truths, regret = Truths(model, truth, len(rounds)), np.empty(len(rounds))

    def measure(problem: Problem, numbers: list[int]) -> None:
        (rows, starts), first = _stacked(rounds, numbers), numbers[0]
        earned = np.add.reduceat(truths[first].rewards(rows, first), starts)
        f = truths[first].objective(problem, first)
        best = best_value(f, problem.actions.set, rng, optimizer)
        regret[numbers] = max(best, earned.max()) - earned

    for problem, numbers in _alike(model, rounds):
        if not truths.changes:
            measure(problem, numbers)
        if truths.changes:  # A function shows that only once it has been called.
            for number in numbers:
                measure(problem, [number])
    return xr.DataArray(regret, {"round": np.arange(len(rounds))}, "round", name="regret")


def _alike(model: CompiledModel, rounds: Sequence[Round]) -> Iterator[_Alike]:
    groups: dict[tuple[int, bytes], list[int]] = {}
    for number, each in enumerate(rounds):
        groups.setdefault((id(each.actions), each.context.tobytes()), []).append(number)
    actions = None
    for numbers in groups.values():
        first = rounds[numbers[0]]
        if actions is None or actions.set is not first.actions:
            actions = EncodedActions(model.schema, first.actions)
        yield _Alike(Problem(model, actions, {}, first.context, model.reward), numbers)


def _stacked(rounds: Sequence[Round], numbers: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of some rounds, and where each round's begin."""
    chosen = [rounds[number].rows for number in numbers]
    return np.concatenate(chosen), np.cumsum([0, *map(len, chosen[:-1])])
