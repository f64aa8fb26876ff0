"""Evaluate policies on logged data by rejection sampling."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy  # It loads each subpackage at first use.

from pmbandit.actions import Finite, as_choice
from pmbandit.errors import ReplayWarning, warn
from pmbandit.evaluation.replay_log import LoggedRounds
from pmbandit.evaluation.simulation.arguments import read_history, read_policies
from pmbandit.model import compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.options import require_rate
from pmbandit.policies import Observation, Player, Policy, Setting
from pmbandit.problem import Problems
from pmbandit.reports.offpolicy.valuation import FEWEST_EVENTS, FEWEST_ROWS, events_among
from pmbandit.samplers.protocol import SamplerOption
from pmbandit.seeds import RandomSeed, seed_sequence

_FALSE_ALARM = 1e-3


def replay(
    model: Any,
    actions: Any,
    log: Any,
    *,
    propensity: str | float = "propensity",
    payoff: Any = None,
    policies: Mapping[str, Policy | SamplerOption] | None = None,
    history: Any = None,
    reward: Any = None,
    sampler: SamplerOption = "auto",
    optimizer: Optimizer | None = None,
    probability: float = 0.9,
    random_seed: RandomSeed = None,
) -> pd.DataFrame:
    """Estimate what policies would have earned a round, from rounds that another policy played.

    A logged round counts for a policy if the policy picks the logged action, and a coin with the
    chance ``smallest propensity / its propensity`` agrees. The rounds that count are distributed
    as a live run of the policy, which learns from them alone.

    Parameters
    ----------
    model, history, reward, sampler, optimizer, policies, random_seed
        As for `simulate`.
    actions
        A table of actions, each of which the logging policy could take in every round.
    log
        The rounds in their order, with the model's columns.
    propensity
        The log's column with the chance that each logged action had, or one chance for all.
    payoff
        The log's column with what each round earned, or a function of the log that gives it. With
        the default reward, it is the outcome.
    probability
        The confidence level of the interval.

    Returns
    -------
    DataFrame
        For each policy: ``value``, its mean payoff; the interval from ``lower`` to ``upper``;
        ``rows``, the rounds that counted, which is the log's effective size; and ``events``, how
        many of their payoffs differ from the commonest one, as a click does.

    Warns
    -----
    ReplayWarning
        If too few rows or events count to conclude anything, or the log lacks a policy's choices.
    """
    require_rate("probability", probability)
    compiled, named = compile_model(model, reward), read_policies(policies, sampler)
    encoded = Problems(compiled).actions(actions)
    table = encoded.require_table("replay")
    rounds = LoggedRounds(compiled, encoded, log, propensity, payoff)
    coin_seed, policy_seed = seed_sequence(random_seed).spawn(2)
    least = rounds.propensities.min()
    coins = np.random.default_rng(coin_seed).random(len(rounds.payoffs))
    tried = np.flatnonzero(coins * rounds.propensities < least).tolist()
    setting = Setting(
        _compiled=compiled,
        history=read_history(compiled, history),
        horizon=math.ceil(least * len(coins)),
        optimizer=optimizer,
        truth={},
    )
    is_binary = bool(np.isin(rounds.payoffs, (0, 1)).all())
    lines = []
    for policy in named.values():
        player = policy(setting, np.random.default_rng(policy_seed))
        lines.append(_estimate(_payoffs(player, table, rounds, tried), probability, is_binary))
    result = pd.DataFrame(lines, pd.Index(list(named), name="policy"))
    _warn_of_gaps(result, table, rounds)
    return result


def _payoffs(player: Player, actions: Finite, rounds: LoggedRounds, tried: list[int]) -> np.ndarray:
    """Play the rounds that the coin let through, and return the payoffs of those that count."""
    counted = []
    for row in tried:
        context = rounds.context(row)
        answer = player.choose(actions, context)
        choice: Any = as_choice(answer, actions, "policy")
        if rounds.offered[choice.index] == rounds.logged[row]:
            outcome = rounds.outcome(row)
            player.learn(Observation(actions, choice.action, choice.index, context, outcome))
            counted.append(row)
        elif hasattr(player, "withdraw"):
            player.withdraw()
    return rounds.payoffs[counted]


def _estimate(payoffs: np.ndarray, probability: float, is_binary: bool) -> dict[str, float]:
    rows = len(payoffs)
    events = events_among(payoffs)
    value = payoffs.mean() if rows else math.nan
    lower = upper = math.nan
    if is_binary and rows:  # Clicks are too rare for a Normal approximation.
        lower, upper = scipy.stats.binomtest(int(payoffs.sum()), rows).proportion_ci(probability)
    elif events:
        lower, upper = scipy.stats.t.interval(
            probability, rows - 1, value, scipy.stats.sem(payoffs)
        )
    return {"value": value, "lower": lower, "upper": upper, "rows": rows, "events": events}


def _warn_of_gaps(result: pd.DataFrame, actions: Finite, rounds: LoggedRounds) -> None:
    logged = set(rounds.logged)
    unseen = [position for position, key in enumerate(rounds.offered) if key not in logged]
    if unseen:
        warn(
            f"{len(unseen)} of the actions never occur in the log, such as "
            f"{actions.row(unseen[0]).action}. The values leave out the rounds in which a policy "
            "chose one. Offer only the actions that the logging policy could take.",
            ReplayWarning,
        )
    # If every action always had the smallest propensity at least, a round counts that often.
    count, least = len(rounds.payoffs), rounds.propensities.min()
    short = result["rows"][scipy.stats.binom.cdf(result["rows"], count, least) < _FALSE_ALARM]
    if len(short) and not unseen:
        warn(
            f"The log does not cover these policies. About {count * least:.0f} rounds should count "
            f"for each, and these did: {short.to_dict()}. In some rounds their choices had less "
            "chance than any that was logged, so the values lean to the logging policy's. For more "
            "overlap, log with a floor=.",
            ReplayWarning,
        )
    thin = result[(result["rows"] < FEWEST_ROWS) | (result["events"] < FEWEST_EVENTS)]
    if len(thin):
        counts = "; ".join(
            f"{name!r}: rows {rows}, events {events}"
            for name, rows, events in thin[["rows", "events"]].itertuples()
        )
        warn(
            f"This log is too small to rank policies. Few of its {len(rounds.payoffs):,} rows "
            f"count ({counts}), and an estimate needs {FEWEST_ROWS} rows and {FEWEST_EVENTS} "
            "events. The share that counts is the smallest propensity, "
            f"{rounds.propensities.min():.3g}. Log more rounds, or log them more evenly.",
            ReplayWarning,
        )
