"""A bandit's belief as a fixed policy, which takes what the bandit would recommend.

A belief that has learnt from a log would look too good on it, since it favours the actions that
were lucky there. So each round of such a log judges the belief as it stood before that round.
"""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from pmbandit.actions import ActionSet
from pmbandit.errors import DataError, SamplerWarning
from pmbandit.posterior import Posterior
from pmbandit.reports.chronology import row_groups
from pmbandit.reports.experiment import Experiment
from pmbandit.reports.offpolicy.estimates import Rounds
from pmbandit.reports.summaries import Report
from pmbandit.rows.reader import to_frame
from pmbandit.rows.schema import Schema

_DRAWS, _REFITS = 400, 16
_PROBES, _CHANGES_IN_A_PROBE = 20, 30
"""A stretch in which the row changes this often is not shared with another log by chance."""


@runtime_checkable
class Believer(Protocol):
    """A `Bandit`."""

    def _experiment(self) -> Experiment: ...


class Belief:
    """A function from a context to the chance of each action, which is 1 for the best."""

    def __init__(self, report: Report) -> None:
        self._report, self._answers = report, dict[bytes, np.ndarray]()
        self.confidences: list[float] = []
        """For each context so far, the posterior probability that the answer was the best."""

    @classmethod
    def of(cls, experiment: Experiment, actions: ActionSet) -> "Belief":
        return cls(experiment.population([{}], actions, None, False, _DRAWS).report)

    def __call__(self, context: Mapping[str, Any]) -> np.ndarray:
        table = self._report.problem.actions
        row = table.context_row({n: v for n, v in context.items() if n in table.schema.by_name}, ())
        if row.tobytes() not in self._answers:
            here = self._report.within(row)
            scores = here.problem.rewards(here.thetas)
            best, is_allowed = here.advice(scores)
            rivals = scores.max(axis=1, where=is_allowed, initial=-np.inf)
            self.confidences.append(float(np.mean(scores[:, best] >= rivals)))
            self._answers[row.tobytes()] = np.bincount([best], minlength=table.count)
        return self._answers[row.tobytes()]


def rounds_seen(experiment: Experiment, schema: Schema, rows: np.ndarray) -> np.ndarray | None:
    """Return a log's rows in the bandit's own columns, if the bandit has learnt from that log."""
    if schema is not experiment.model.schema:
        first_steps = {each.steps.column.name: 1 for each in experiment.state.counting.hazards}
        try:
            table = to_frame(schema, rows).assign(**first_steps)
            rows = experiment.model.rows.read(table, "the log")
        except DataError:
            return None
    state = experiment.state
    counted = state.counting.counted(state.log, state.log.lines(), experiment.now)
    counted = counted[experiment.model.schema.has_outcomes(counted).any(axis=1)]
    # The bandit's rows are searched both in the order of their decisions and as they arrived.
    groups = row_groups(np.vstack([rows, experiment.rows, counted]))
    logged, known = groups[: len(rows)], groups[len(rows) :]
    if np.array_equal(np.sort(logged), np.sort(known[: len(experiment.rows)])):
        return rows
    changes = np.flatnonzero(np.diff(logged, prepend=-1, append=-1))
    length = min(_CHANGES_IN_A_PROBE, len(changes) - 1)
    firsts = np.unique(np.linspace(0, len(changes) - 1 - length, _PROBES).astype(int))
    probes = (logged[changes[first] : changes[first + length]] for first in firsts)
    text = known.tobytes()
    return rows if any(probe.tobytes() in text for probe in probes) else None


def earlier_beliefs(
    experiment: Experiment, actions: ActionSet, rounds: Rounds
) -> Iterator[tuple[slice, Belief]]:
    """Split a log's rounds into stretches, each with a belief from before it."""
    report = experiment.population([{}], actions, None, False, _DRAWS).report
    model, rng = experiment.model, experiment.rng
    posterior = Posterior.of(model, "auto")._replace(plan=experiment.state.posterior.plan)
    news, count = _without(experiment.rows, rounds.as_learnt(slice(None))), len(rounds.rows)
    for first, stop in pairwise(np.unique(np.linspace(0, count, _REFITS + 1).astype(int))):
        posterior, news = posterior.conditioned(news, rng), rounds.as_learnt(slice(first, stop))
        if first or not model.prior.improper:
            with warnings.catch_warnings(action="ignore", category=SamplerWarning):
                thetas = posterior.thetas(len(report.thetas), rng)
            yield slice(first, stop), Belief(replace(report, thetas=thetas))


def _without(rows: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
    """Remove one copy of each unwanted row, where there is one."""
    groups = row_groups(np.vstack([rows, unwanted]))
    own, counts = groups[: len(rows)], np.bincount(groups[len(rows) :], minlength=groups.max() + 1)
    return rows[pd.Series(own).groupby(own).cumcount().to_numpy() >= counts[own]]
