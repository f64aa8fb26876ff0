"""Read a fixed policy, in any of its forms, as the chance of each action in each round."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError
from pmbandit.reports.contexts import distinct
from pmbandit.reports.offpolicy.belief import Belief, Believer
from pmbandit.rows.cells import decode
from pmbandit.rules.outlook import ShippedRule

Fixed = Callable[[dict[str, Any]], np.ndarray]


def read_fixed(policies: Any, actions: EncodedActions) -> dict[str, Fixed | np.ndarray]:
    """Return by name the chances of the actions, or a function from a context to those."""
    is_named = isinstance(policies, Mapping) and all(isinstance(name, str) for name in policies)
    if not is_named or not policies:
        raise DataError(
            "policies must map names to fixed policies, as in {'uniform': pb.policies.Uniform(), "
            f"'always the first': {actions.set.row(0).action}}}, not {policies!r}."  # type: ignore[attr-defined]
        )
    return {name: _fixed(policy, actions, f"policy {name!r}") for name, policy in policies.items()}


def _fixed(policy: Any, actions: EncodedActions, what: str) -> Fixed | np.ndarray:
    if isinstance(policy, Believer) and not isinstance(policy, type):
        policy = Belief.of(policy._experiment(), actions.set)
    elif hasattr(policy, "_as_fixed") and not isinstance(policy, type):
        policy = policy._as_fixed(actions.set)
    elif isinstance(policy, ShippedRule | type) or policy.__class__.__module__.startswith(
        "pmbandit"
    ):
        raise DataError(
            f"The {what} is not a fixed one. Give pb.policies.Uniform(), an action, a function of "
            "the context or a Bandit. For a policy that learns, use pb.replay."
        )
    if callable(policy):
        return lambda context: _chances(policy(context), actions, what)
    return _chances(policy, actions, what)


def _chances(answer: Any, actions: EncodedActions, what: str) -> np.ndarray:
    """Read an action, or else a chance for each: by position, or by action."""
    labels = None
    if isinstance(answer, Mapping) and not answer.keys() & actions.columns.keys():
        labels, answer = list(answer), pd.Series(answer, dtype=object)
    found = np.zeros(actions.count)
    is_action = isinstance(answer, pd.Series) and set(answer.index) == actions.columns.keys()
    if is_action or not isinstance(answer, list | np.ndarray | pd.Series) or not np.ndim(answer):
        found[actions.position(answer, what)] = 1
        return found
    values = pd.to_numeric(np.ravel(answer), errors="coerce").astype(float)
    if labels is not None:
        np.add.at(found, [actions.position(label, what) for label in labels], values)
    elif isinstance(answer, pd.Series):
        np.add.at(found, actions.positions_of(answer.index, what), values)
    elif len(values) == actions.count:
        np.add.at(found, actions.firsts, values)
    if not (values >= 0).all() or abs(found.sum() - 1) > 1e-6:
        raise DataError(
            f"The {what} gave {answer!r}. Give an action as a mapping, or a chance for each of the "
            f"{actions.count} actions, which must sum to 1."
        )
    return found


def chances_by_round(
    policy: Fixed | np.ndarray, actions: EncodedActions, rows: np.ndarray, others: Any
) -> np.ndarray:
    """`others` has any columns that the model lacks, which a function may read too."""
    if not callable(policy):
        return np.broadcast_to(policy, (len(rows), actions.count))
    contexts, group = distinct(rows, ~(actions.is_filled | actions.schema.is_outcome))
    named: list[dict[str, Any]] = [{} for _ in contexts]
    for column in actions.schema.flat_columns:
        values = decode(column, contexts).tolist()
        for place in np.flatnonzero(~np.isnan(contexts[:, column.start])):
            named[place][column.name] = values[place]
    if not others:
        return np.array([*map(policy, named)])[group]
    pairs = zip(group, zip(*others.values(), strict=True), strict=True)
    return np.array(
        [policy(dict(zip(others, rest, strict=True)) | named[at]) for at, rest in pairs]
    )
