"""A checked log of past rounds, for `replay` and `evaluate`."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions.encoded import EncodedActions
from pmbandit.actions.values import as_floats
from pmbandit.errors import DataError, near_match
from pmbandit.model import CompiledModel
from pmbandit.reports.offpolicy.estimates import Rounds
from pmbandit.reports.offpolicy.order import order_of_play
from pmbandit.reports.offpolicy.own import payoffs_of
from pmbandit.reports.offpolicy.valuation import default_payoff
from pmbandit.rows.cells import decode, encode
from pmbandit.rows.columns import entries, read_values
from pmbandit.rows.labels import renamed
from pmbandit.rows.reader import as_columns, to_frame
from pmbandit.rows.schema import Column, Schema

_WHERE = "the log"


class LoggedRounds:
    """Each round's action, context, outcome, payoff and propensity."""

    def __init__(
        self,
        model: CompiledModel,
        actions: EncodedActions,
        table: Any,
        propensity: Any,
        payoff: Any,
        chances: Any = None,
    ) -> None:
        ids = _decision_ids(table)
        schema, table = model.schema, _without_roles(table, model.schema)
        rows = model.rows.read(table, _WHERE)
        if not len(rows):
            raise DataError("The log has no rows. Give a table with one past round a row.")
        given = as_columns(schema, table, _WHERE)
        payoff = default_payoff(model) if payoff is None else payoff
        extra = {
            n: entries(v) for n, v in given.items() if n not in schema.by_name and np.iterable(v)
        }
        extra = {n: v for n, v in extra.items() if isinstance(n, str) and len(v) == len(rows)}
        if callable(payoff):
            frame = to_frame(schema, rows).assign(**extra)
            given, payoff = {**given, "payoff": payoffs_of(frame, payoff)}, "payoff"
        self.payoffs = _numbers(given, payoff, "payoff", len(rows))
        if isinstance(propensity, numbers.Real):
            self.propensities = np.full(len(rows), float(propensity))
        else:
            self.propensities = _numbers(given, propensity, "propensity", len(rows))
        for row in np.flatnonzero(~((self.propensities > 0) & (self.propensities <= 1)))[:1]:
            raise DataError(
                f"The propensity in row {row} of the log is {self.propensities[row]}. It is the "
                "chance that the logged action had, so it must be above 0 and at most 1."
            )

        is_action = actions.is_filled
        if np.isnan(rows[:, is_action]).any():
            raise DataError(f"Every row of the log needs its action, {list(actions.columns)}.")
        self.offered, self.logged = actions.firsts, actions.positions(rows)
        """The first position in the table of each of its actions, and of each logged one or -1."""
        known = self._chances(chances, actions)
        rounds = Rounds(rows, self.logged, self.payoffs, self.propensities, known, extra)
        if ids is not None:  # However it was sorted since, its ids have the order.
            rounds = rounds.taken(np.argsort(ids, kind="stable"))
        self.rounds = rounds.taken(order_of_play(rounds, actions))
        rows, self.logged, self.payoffs, self.propensities = self.rounds[:4]
        others = [
            part
            for column in schema.columns
            for part in (column.parts if is_action[column.span].any() else (column,))
            if not is_action[part.start]
        ]
        self._rows = rows
        self._contexts = [column for column in others if not column.is_outcome]
        self._outcomes = [column for column in others if column.is_outcome]
        self._values = {column: decode(column, rows).tolist() for column in others}

    def _chances(self, given: Any, actions: EncodedActions) -> np.ndarray | None:
        if given is None:
            return None
        values, places = as_floats(given, "propensities="), actions.firsts
        if isinstance(given, pd.DataFrame) and isinstance(given.columns, pd.RangeIndex):
            places = actions.positions_of(given.columns, "propensities=")
        elif isinstance(given, pd.DataFrame):
            places = np.array([actions.position(label, "propensities=") for label in given])
        if values.shape != (len(self.logged), len(places)) or (values < 0).any():
            raise DataError(
                f"propensities= must have a chance for each of {len(self.logged)} rounds and "
                f"{len(places)} actions, but has shape {values.shape}, or a negative entry."
            )
        found = values @ (places[:, None] == np.arange(actions.count))
        own = found[np.arange(len(found)), self.logged]
        for row in np.flatnonzero((self.logged >= 0) & ~np.isclose(own, self.propensities, 0.01))[
            :1
        ]:
            raise DataError(
                f"In row {row}, propensities= gives the logged action {own[row]:.4g}, and the log "
                f"{self.propensities[row]:.4g}. Line up their rows, and the actions with the table."
            )
        return found

    def context(self, row: int) -> dict[str, Any]:
        return self._known(self._contexts, row)

    def outcome(self, row: int) -> dict[str, Any]:
        return self._known(self._outcomes, row)

    def _known(self, columns: Sequence[Column], row: int) -> dict[str, Any]:
        return {c.name: self._values[c][row] for c in columns if pd.notna(self._rows[row, c.start])}


def _decision_ids(table: Any) -> np.ndarray | None:
    """Return the ids of a table that came from `Bandit.decisions`."""
    if not isinstance(table, pd.DataFrame) or not {"status", "doubtful"} <= {*table}:
        return None
    ids = table.index if table.index.name == "id" else table.get("id")
    return None if ids is None else ids.to_numpy()


def _without_roles(table: Any, schema: Schema) -> Any:
    """Take the headers of `Bandit.decisions`, such as action_price, for the model's names."""
    if not isinstance(table, pd.DataFrame):
        return table
    names = {f"{role}_{n}": n for role in ("action", "context", "outcome") for n in schema.by_name}
    names = {old: new for old, new in names.items() if old in table and old not in schema.by_name}
    return table.drop(columns=[*names.values()], errors="ignore").rename(columns=names)


def _numbers(given: Mapping[str, Any], name: Any, option: str, length: int) -> np.ndarray:
    name = renamed([name], given).get(name, name) if isinstance(name, str) else name
    if not isinstance(name, str) or name not in given:
        raise DataError(
            f"{option}= must name a column of the log, which has {list(given)[:20]}, but is "
            f"{name!r}.{near_match(name, given)}"
        )
    column = Column(name, 0)
    values = encode(column, read_values(column, given[name], _WHERE), _WHERE)
    if len(values) != length:
        raise DataError(f"Column {name!r} has {len(values)} rows, and the log has {length}.")
    return values
