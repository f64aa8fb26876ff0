"""Play one trial with every policy."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from pmbandit.actions import as_choice
from pmbandit.errors import ConstraintWarning, DataError, SamplerWarning
from pmbandit.evaluation.environments.kinds import Environment
from pmbandit.evaluation.environments.labeled import TableEnvironment
from pmbandit.evaluation.environments.sources import ContextTable, as_contexts, as_offers, for_trial
from pmbandit.evaluation.simulation.feedback import Arrival, Feedback, FeedbackQueue
from pmbandit.evaluation.simulation.past import Past
from pmbandit.evaluation.simulation.records import as_arrays
from pmbandit.evaluation.simulation.scenario import Scenario, Stream, Streams
from pmbandit.evaluation.simulation.scoring import RegretMeter
from pmbandit.policies import Observation, Policy, Setting, Thompson
from pmbandit.policies.ruled import AgentPlayer
from pmbandit.problem import read_actions
from pmbandit.rows.columns import read_row


class Run(NamedTuple):
    """One policy in one trial. A run that failed has an `error` and no `rounds`."""

    rounds: Mapping[str, np.ndarray]
    seconds: float = np.nan
    doubts: tuple[str, ...] = ()
    is_several: bool = False
    error: str = ""


class Trial(NamedTuple):
    number: int
    truth: Mapping[str, Any]
    runs: list[Run]
    doubt: str | None = None
    """About the draw of the truth."""


@dataclass
class _Progress:
    round: int = 0


def play_trial(scenario: Scenario, number: int, *, strict: bool = False) -> Trial:
    """Play a trial, and keep what goes wrong as text unless `strict`.

    A failure in the very first round of the first trial is always raised: the call is at fault.
    """
    streams, is_first = partial(scenario.stream, number), number == scenario.trials[0]
    runs: list[Run] = []

    def failure(error: Exception, where: str, *, is_raised: bool) -> Run:
        if is_raised or strict:
            error.add_note(f"In {where} of trial {number}, with random_seed={scenario.seed}.")
            raise error
        return Run({}, error=f"{type(error).__name__} in {where}: {error}")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SamplerWarning)  # They are counted, and given once.
        warnings.simplefilter("ignore", ConstraintWarning)  # What came of them is recorded.
        try:
            environment, doubt = scenario.draw_environment(streams(Stream.TRUTH))
        except Exception as error:
            run = failure(error, "the set-up", is_raised=is_first)
            return Trial(number, {}, [run] * len(scenario.policies))
        for name, policy in scenario.policies.items():
            progress = _Progress()
            try:
                runs.append(_play(scenario, policy, environment, streams, progress))
            except Exception as error:
                where = f"round {progress.round} of policy {name!r}"
                runs.append(failure(error, where, is_raised=is_first and not progress.round))
    return Trial(number, environment.truth, runs, doubt)


def _play(
    scenario: Scenario,
    policy: Policy,
    environment: Environment,
    streams: Streams,
    progress: _Progress,
) -> Run:
    action_rng, context_rng = streams(Stream.ACTIONS), streams(Stream.CONTEXTS)
    offers = as_offers(scenario.model, for_trial(scenario.actions, action_rng))
    contexts = as_contexts(scenario.model, for_trial(scenario.contexts, context_rng))
    if isinstance(environment, TableEnvironment):
        contexts = environment.contexts
    is_changing = callable(offers)
    past = Past(scenario.model.schema) if is_changing or callable(contexts) else None
    is_steady = contexts is None and not is_changing
    meter = RegretMeter(
        environment, streams, scenario.optimizer, scenario.judged, is_steady=is_steady
    )
    queue = None
    if scenario.feedback or scenario.delay:
        queue = FeedbackQueue(scenario.feedback or Feedback(), streams(Stream.FEEDBACK))
    setting = Setting(
        model=scenario.model,
        history=scenario.history,
        horizon=scenario.horizon,
        optimizer=scenario.optimizer,
        truth=environment.truth,
        constraints=scenario.constraints,
    )

    started = perf_counter()
    player = policy(setting, streams(Stream.POLICY))
    seconds = perf_counter() - started
    adviser: Any = None
    advice_rng, simple_regret = streams(Stream.ADVICE), []
    if scenario.simple_regret:  # A player with no posterior has the model's kept for it.
        if scenario.delay and not hasattr(player, "recommend"):
            raise DataError(
                "A model with steps cannot recommend for a policy that has no posterior of its "
                "own. Leave that policy out, or pass simple_regret=False."
            )
        adviser = player if hasattr(player, "recommend") else Thompson()(setting, advice_rng)
    actions = offers
    log: list[Any] = []
    context: Mapping[str, Any] = {}
    for progress.round in range(scenario.horizon):
        if isinstance(contexts, ContextTable):
            position = int(context_rng.integers(contexts.length))
            context = contexts.row(position)
            if isinstance(environment, TableEnvironment):
                environment.position = position
        elif contexts is not None:
            given = read_row(scenario.model.schema, contexts(context_rng, past), "the context")
            # The function may hand back the same dict or array, changed, in the next round.
            context = {n: v.copy() if isinstance(v, np.ndarray) else v for n, v in given.items()}
        if is_changing:
            actions = read_actions(scenario.model, offers(action_rng, past))

        started = perf_counter()
        answer = player.choose(actions, context)
        seconds += perf_counter() - started
        choice = as_choice(answer, actions, "policy")
        best, earned, outcome = meter.measure(actions, context, choice)
        if adviser:
            advice = as_choice(adviser.recommend(actions, context, advice_rng), actions, "policy")
            simple_regret.append(max(best - meter.reward_of(actions, advice), 0.0))
        action, index = choice
        observation = Observation(actions, action, index, context, outcome)
        log += best, earned, index, action, context, outcome
        observation, delay = (
            scenario.delay.split(observation) if scenario.delay else (observation, 0)
        )
        if past is not None:
            past.add(observation)

        if not outcome and hasattr(player, "close_latest"):
            player.close_latest()
        if queue is None:
            arrivals = [Arrival(observation, 0)] if outcome else []
        else:
            arrivals = queue.exchange(progress.round, observation, delay)
        for arrived, delay in arrivals:
            started = perf_counter()
            if isinstance(player, AgentPlayer):
                player.learn_delayed(arrived, delay)
            else:
                player.learn(arrived)
            seconds += perf_counter() - started
            if adviser and adviser is not player:
                adviser.learn(arrived)

    rounds = as_arrays(log, scenario.record, scenario.model.schema)
    if propensities := getattr(player, "propensities", None):
        rounds["propensity"] = np.array(propensities)
    if isinstance(player, AgentPlayer) and player.fallbacks:
        rounds["fallback"] = np.array(player.fallbacks)
    if scenario.judged:
        rounds["violation"] = np.array(meter.violations)
    if adviser:
        rounds["simple_regret"] = np.array(simple_regret)
    doubts = tuple(getattr(player, "doubts", ()))
    return Run(rounds, seconds / scenario.horizon, doubts, actions.several)
