"""The regret of any table of past rounds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.actions.encoded import EncodedActions
from pmbandit.bandit import Bandit
from pmbandit.errors import DataError, near_match
from pmbandit.model import CompiledModel, compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.protocol import require_optimizer
from pmbandit.problem import Problems
from pmbandit.reports.regret import Round, posterior_regret, true_regret
from pmbandit.rows.cells import decode
from pmbandit.rows.reader import as_columns, check_complete, partial_rows, to_frame
from pmbandit.rows.sheet import cell_columns
from pmbandit.seeds import RandomSeed, seed_sequence

_WHERE = "the history"


def regret(
    model: Any,
    actions: Any,
    history: Any,
    truth: Any = None,
    *,
    reward: Any = None,
    optimizer: Optimizer | None = None,
    round: str | None = None,
    draws: int = 200,
    random_seed: RandomSeed = None,
) -> xr.DataArray:
    """Give each past round's regret: the best action's expected reward less the chosen one's.

    Parameters
    ----------
    model, actions, reward, optimizer, random_seed
        As for `Bandit`. Every round is taken to have offered these actions.
    history
        A table with a row for each round, in order, as `thompson_step` takes it. With a truth it
        needs only the actions and the contexts.
    truth
        As for `simulate`. Without it, the result is the posterior of the regret, given the history.
    round
        Where a choice is several rows, the name of a column that has one value for each choice.
    draws
        The number of posterior draws.

    Returns
    -------
    xarray.DataArray
        It has the dim ``round`` and, without a truth, ``draw``. The actions are among its coords,
        so both `plot_regret` and `plots.plot_actions` take it.
    """
    compiled = compile_model(model, reward)
    require_optimizer(optimizer)
    encoded = Problems(compiled).actions(actions)
    rows, columns = _read(compiled, encoded, history)
    blank = encoded.is_filled | compiled.schema.is_outcome
    rounds = [
        Round(encoded.set, np.where(blank, np.nan, own[0]), own)
        for own in np.split(rows, _starts(encoded, columns, round, len(rows)))[1:]
    ]
    for number, each in enumerate(rounds):
        encoded.require_given(each.context, compiled.reward.read, "The reward")
        _require_offered(encoded, each, number)

    if truth is None:
        told = rows[compiled.schema.has_outcomes(rows).any(axis=1)]
        if len(rows) and not len(told):
            check_complete(compiled.schema, rows, _WHERE)
        table = to_frame(compiled.schema, told)
        bandit = Bandit(compiled, encoded.set, table, optimizer=optimizer, random_seed=random_seed)
        result = posterior_regret(bandit._summarized(), rounds, draws)
    else:
        rng = np.random.default_rng(seed_sequence(random_seed))
        result = true_regret(compiled, rounds, truth, rng, optimizer)
    if len(rounds) == len(rows):
        result = result.assign_coords(_action_coords(encoded, rows))
    return result


def _read(
    model: CompiledModel, actions: EncodedActions, history: Any
) -> tuple[np.ndarray, Mapping[str, Any]]:
    """Return a history's rows, which need no outcomes, and all of its columns."""
    if history is None or isinstance(history, str):
        return model.rows.read_history(history), {}
    columns = as_columns(model.schema, history, _WHERE)
    rows = partial_rows(model.schema, columns, _WHERE, {*actions.inputs, *model.reward.read})
    model.rows.check_indices(rows, _WHERE)
    return rows, columns


def _starts(
    actions: EncodedActions, columns: Mapping[str, Any], name: str | None, count: int
) -> np.ndarray:
    """Return the first row of each round."""
    if not actions.set.several or not count:
        return np.arange(count)
    if name is None or name not in columns:
        raise DataError(
            f"A choice from {actions.set!r} is several rows, so round= must name the history's "
            f"column that tells the rounds apart, not {name!r}.{near_match(str(name), columns)}"
        )
    codes, _ = pd.factorize(pd.Series(list(columns[name])))
    if codes.min() < 0 or (np.diff(codes) < 0).any():
        raise DataError(
            f"Each row needs its {name!r}, and a round's rows must be together. Sort them."
        )
    return np.flatnonzero(np.diff(codes, prepend=-1))


def _require_offered(actions: EncodedActions, played: Round, number: int) -> None:
    action = {
        name: column.as_given(column.of(played.rows)) for name, column in actions.columns.items()
    }
    try:
        actions.located(
            action if actions.set.several else {n: v[0] for n, v in action.items()}, _WHERE
        )
    except DataError as error:
        raise DataError(
            f"The action of round {number} is not among the actions, so its regret has no "
            f"meaning. Add it to them, or leave that round out. {error}"
        ) from None


def _action_coords(actions: EncodedActions, rows: np.ndarray) -> dict[str, Any]:
    """Return each round's action, with a vector as its entries or as its position in a table."""
    coords, is_table = {}, actions.set.is_table
    for cell in cell_columns(actions.schema):
        is_entry = cell.name not in actions.schema.by_name
        if actions.is_filled[cell.start] and not (is_entry and is_table):
            coords[f"action_{cell.name}"] = "round", np.array(list(decode(cell, rows)))
    if is_table and len(rows):
        coords["index"] = "round", actions.positions(rows)
    return coords
