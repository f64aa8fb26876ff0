"""Evaluate fixed policies on anyone's log."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.evaluation.replay_log import LoggedRounds
from pmbandit.model import compile_model
from pmbandit.posterior import Posterior
from pmbandit.problem import Problems
from pmbandit.reports.offpolicy.valuation import valued
from pmbandit.samplers.protocol import SamplerOption
from pmbandit.seeds import RandomSeed, seed_sequence


def evaluate(
    model: Any,
    actions: Any,
    log: Any,
    *,
    policies: Mapping[str, Any],
    propensity: str | float = "propensity",
    propensities: Any = None,
    payoff: Any = None,
    history: Any = None,
    reward: Any = None,
    sampler: SamplerOption = "auto",
    probability: float = 0.9,
    random_seed: RandomSeed = None,
) -> pd.DataFrame:
    """Estimate what fixed policies would earn a round, from every round that another one played.

    The model only narrows the intervals: they hold if it is wrong, and if the log is a bandit's.

    Parameters
    ----------
    model, actions, log, propensity, payoff, history, reward, sampler, probability, random_seed
        As for `replay`. `history` must not hold rounds of the log.
    policies
        A mapping from name to ``policies.Uniform()``, to an action, to a chance for each action, to
        a function from a context to either of those, or to a `Bandit`, which takes what it would
        now recommend.
    propensities
        The chance of every action in every round, as `Bandit.propensities` has them. They narrow
        the intervals, and show exactly where the log does not cover a policy.

    Returns
    -------
    DataFrame
        For each policy: ``value``, the doubly robust estimate with adaptive weights, and its
        interval from ``lower`` to ``upper``; ``effective_rows``; the share of its choices that are
        ``uncovered``; the plain estimates ``importance_weighted``, ``self_normalized`` and
        ``doubly_robust``; and the ``rows`` whose action it might take, with their ``events``.

    Warns
    -----
    ReplayWarning
        If the log does not cover a policy, or holds too little for its interval.
    """
    compiled, rng = compile_model(model, reward), np.random.default_rng(seed_sequence(random_seed))
    table = Problems(compiled).actions(actions)
    table.require_table("evaluate")
    rounds = LoggedRounds(compiled, table, log, propensity, payoff, propensities).rounds
    posterior = Posterior.of(compiled, sampler).conditioned(
        compiled.rows.read_history(history), rng
    )
    return valued(posterior, table, rounds, policies, probability, rng)
