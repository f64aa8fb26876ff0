"""What it costs to check the model."""

from time import perf_counter
from unittest import mock

import numpy as np
import players
import problems
from timing import seconds

import pmbandit as pb
from pmbandit.reports.check.watch import ModelWatch


def self_checks(size, rng):
    """The checks are timed within the run, since they cost less than runs vary.

    Each repeat has a new model, so its time includes building the graphs that a check needs.
    """
    check, spent = ModelWatch.before_decision, []

    def timed(*arguments):
        began = perf_counter()
        check(*arguments)
        spent.append(perf_counter() - began)

    for build in (problems.linear, problems.beta_arms):
        for _ in range(size.repeats):
            problem = build(rng)
            seconds(players.pmbandit(problem, rng), 15)  # Compiles, and is too short for a check.
            spent.clear()
            with mock.patch.object(ModelWatch, "before_decision", timed):
                total = seconds(players.pmbandit(problem, rng), size.rounds(10_000)).sum()
            label = f"self-checks / the rest of 10,000 rounds, {build.__name__}"
            yield label, [sum(spent)], [total - sum(spent)]


def long_history(size, rng):
    for build in (problems.linear, problems.beta_arms):
        problem = build(rng)
        played = rng.integers(len(problem.actions), size=size.rounds(100_000))
        name = next(data.name for data in problem.model.data_vars if data.name != problem.column)
        history = {problem.column: problem.actions[played]}
        history[name] = np.array([problem.outcome(index, rng) for index in played])
        for _ in range(size.repeats):
            bandit = pb.Bandit(problem.model, {problem.column: problem.actions}, history)
            checking = seconds(bandit.check)  # The summary then finds the check done.
            yield (
                f"check / summary, 100,000 rows, {build.__name__}",
                checking,
                seconds(bandit.summary),
            )
