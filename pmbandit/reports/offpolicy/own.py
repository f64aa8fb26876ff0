"""A bandit's own log, as rounds to value other policies on."""

from functools import partial
from typing import Any

import numpy as np

from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError, near_match
from pmbandit.log.ledger import Log
from pmbandit.options import require_cells
from pmbandit.reports.offpolicy.estimates import Rounds, Steps
from pmbandit.rows.reader import to_frame
from pmbandit.state import State


def chances_of(log: Log, logged: list[np.ndarray | None], actions: EncodedActions) -> np.ndarray:
    """Return by decision the chance that each action of a table had, or NaN if not logged."""
    require_cells("chances", decisions=log.decisions, actions=actions.count)
    found, places = np.full((log.decisions, actions.count), np.nan), dict[Any, np.ndarray]()
    for number, chances in enumerate(logged):
        if chances is None:
            continue
        if (table := log.decision(number).actions) not in places:
            is_alike = set(table.names) <= log.schema.by_name.keys()
            own = EncodedActions(log.schema, table) if is_alike else None
            places[table] = (
                actions.positions(own.fill(own.encoded, own.blank))
                if own
                else np.full(len(chances), -1)
            )
        found[number] = np.bincount(places[table] + 1, chances, actions.count + 1)[1:]
    return found


def own_rounds(
    state: State, now: float, chances: np.ndarray, actions: EncodedActions, payoff: Any
) -> Rounds:
    """Keep the decisions that have a propensity and a payoff, and whose action was taken as made.

    Even where a deadline has steps, a payoff is known only once they are all over.
    """
    log, counting, lines, schema = state.log, state.counting, state.log.lines(), actions.schema
    counted = counting.counted(log, lines, now)
    is_kept = ~np.isnan(lines["propensity"])
    if not is_kept.any():
        raise DataError(
            "No decision in this log has a propensity. Run the bandit with a floor= or with "
            "propensities=True."
        )
    is_kept &= (lines["rows"] == lines["suggested"])[:, actions.is_filled].all(axis=1)
    is_kept &= schema.has_outcomes(counted).any(axis=1)
    lines, rows = lines[is_kept], counted[is_kept]
    payoffs = payoffs_of(to_frame(schema, rows), payoff) if len(rows) else np.empty(0)
    if not (is_kept := ~np.isnan(payoffs)).any():
        raise DataError(
            "No decision with a propensity has an outcome that counts yet. Wait for some."
        )
    lines, rows, chances = lines[is_kept], rows[is_kept], chances[lines["id"][is_kept]]
    known = None if np.isnan(chances).any() else chances
    steps = Steps(lines, partial(counting.as_learnt, log, now=now)) if counting.hazards else None
    positions, propensities = actions.positions(rows), lines["propensity"]
    return Rounds(rows, positions, payoffs[is_kept], propensities, known, steps=steps)


def payoffs_of(frame: Any, payoff: Any) -> np.ndarray:
    """Read `payoff=`. It is NaN where it is not known."""
    if not callable(payoff) and not (isinstance(payoff, str) and payoff in frame):
        raise DataError(
            f"payoff= must be a function of the rows, or name one of {list(frame)[:20]}, but is "
            f"{payoff!r}.{near_match(payoff, frame)}"
        )
    found = np.asarray(payoff(frame) if callable(payoff) else frame[payoff])
    if found.shape != (len(frame),) or found.dtype.kind not in "biuf" or np.isinf(found).any():
        raise DataError(
            f"payoff= must give a finite number for each of the {len(frame)} rows, but gave "
            f"{found.dtype} values of shape {found.shape}."
        )
    return found.astype(float)
