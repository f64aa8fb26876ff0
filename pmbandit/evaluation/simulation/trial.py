"""Play one trial with every policy."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from pmbandit.actions import as_choice
from pmbandit.errors import ConstraintWarning, DataError, SamplerWarning
from pmbandit.evaluation.environments.kinds import Environment, ModelEnvironment
from pmbandit.evaluation.environments.labeled import TableEnvironment
from pmbandit.evaluation.simulation.feedback import Arrival, Feedback, FeedbackQueue
from pmbandit.evaluation.simulation.offers import Offers
from pmbandit.evaluation.simulation.records import Played, as_arrays
from pmbandit.evaluation.simulation.scenario import Scenario, Stream, Streams
from pmbandit.evaluation.simulation.scoring import RegretMeter
from pmbandit.policies import Observation, Policy, Setting, Thompson
from pmbandit.policies.ruled import AgentPlayer
from pmbandit.truth import KeepsState


class Run(NamedTuple):
    """One policy in one trial. A run that failed has an `error` and no `rounds`."""

    rounds: Mapping[str, np.ndarray]
    seconds: float = np.nan
    doubts: tuple[str, ...] = ()
    is_several: bool = False
    is_approximate: bool = False
    error: str = ""


class Trial(NamedTuple):
    number: int
    truth: Mapping[str, Any]
    runs: list[Run]
    doubt: str | None = None
    """About the draw of the truth."""
    is_truth_by_round: bool = False


@dataclass
class Progress:
    """The round that a run has reached, to say where it failed."""

    round: int = 0


def play_trial(scenario: Scenario, number: int, *, strict: bool = False) -> Trial:
    """Play a trial, and keep what goes wrong as text unless `strict`.

    A failure in the very first round of the first trial is always raised: the call is at fault.
    """
    streams, is_first = partial(scenario.stream, number), number == scenario.trials[0]
    runs: list[Run] = []

    def failure(error: Exception, where: str, *, is_raised: bool) -> Run:
        if is_raised or strict or isinstance(error, KeepsState):
            error.add_note(f"In {where} of trial {number}, with random_seed={scenario.seed}.")
            raise error
        return Run({}, error=f"{type(error).__name__} in {where}: {error}")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SamplerWarning)  # They are counted, and given once.
        warnings.simplefilter("ignore", ConstraintWarning)  # What came of them is recorded.
        try:
            environment, doubt = scenario.draw_environment(number)
        except Exception as error:
            run = failure(error, "the set-up", is_raised=is_first)
            return Trial(number, {}, [run] * len(scenario.policies))
        for name, policy in scenario.policies.items():
            progress = Progress()
            try:
                runs.append(play_run(scenario, policy, environment, streams, progress))
            except Exception as error:
                where = f"round {progress.round} of policy {name!r}"
                runs.append(failure(error, where, is_raised=is_first and not progress.round))
    return Trial(number, environment.truth, runs, doubt, _is_by_round(environment))


def _is_by_round(environment: Environment) -> bool:
    return isinstance(environment, ModelEnvironment) and environment.is_truth_by_round


def play_run(
    scenario: Scenario,
    policy: Policy,
    environment: Environment,
    streams: Streams,
    progress: Progress,
) -> Run:
    contexts = (
        environment.contexts if isinstance(environment, TableEnvironment) else scenario.contexts
    )
    rngs = streams(Stream.ACTIONS), streams(Stream.CONTEXTS)
    offers = Offers(scenario.model, scenario.actions, contexts, *rngs)
    meter = RegretMeter(
        environment, streams, scenario.optimizer, scenario.judged, is_steady=offers.is_steady
    )
    queue = None
    if scenario.feedback or scenario.delay:
        queue = FeedbackQueue(scenario.feedback or Feedback(), streams(Stream.FEEDBACK))
    setting = Setting(
        _compiled=scenario.model,
        history=scenario.history,
        horizon=scenario.horizon,
        optimizer=scenario.optimizer,
        truth={} if _is_by_round(environment) else environment.truth,
        constraints=scenario.constraints,
    )

    started = process_time()
    player = policy(setting, streams(Stream.POLICY))
    seconds = process_time() - started
    if not hasattr(player, "choose"):
        raise DataError(
            "A policy is called as policy(setting, rng), and must return a player that has choose "
            f"and learn, not {player!r}. If this function makes a sampler, call it first."
        )
    adviser: Any = None
    advice_rng, simple_regret = streams(Stream.ADVICE), []
    if scenario.simple_regret:  # A player with no posterior has the model's kept for it.
        if scenario.delay and not hasattr(player, "recommend"):
            raise DataError(
                "A model with steps cannot recommend for a policy that has no posterior of its "
                "own. Leave that policy out, or pass simple_regret=False."
            )
        adviser = player if hasattr(player, "recommend") else Thompson()(setting, advice_rng)
    agent = player if isinstance(player, AgentPlayer) else None
    log: list[Played] = []
    for progress.round in range(scenario.horizon):
        actions, context = offers.next_round()
        environment.begin(progress.round, offers.context_position)

        started = process_time()
        answer = player.choose(actions, context)
        seconds += process_time() - started
        choice = as_choice(answer, actions, "policy")
        best, earned, outcome = meter.measure(actions, context, choice)
        if adviser:
            advice = as_choice(adviser.recommend(actions, context, advice_rng), actions, "policy")
            simple_regret.append(max(best - meter.reward_of(actions, advice), 0.0))
        action, index = choice
        observation = Observation(actions, action, index, context, outcome)
        theta = agent.theta if agent and "theta" in scenario.record else {}
        log.append(Played(best, earned, index, action, context, outcome, theta))
        observation, delay = (
            scenario.delay.split(observation) if scenario.delay else (observation, 0)
        )
        if offers.past is not None:
            offers.past.add(observation)

        if not outcome and hasattr(player, "close_latest"):
            player.close_latest()
        if queue is None:
            arrivals = [Arrival(observation, 0)] if outcome else []
        else:
            arrivals = queue.exchange(progress.round, observation, delay)
        for arrived, delay in arrivals:
            started = process_time()
            if agent:
                agent.learn_delayed(arrived, delay)
            else:
                player.learn(arrived)
            seconds += process_time() - started
            if adviser and adviser is not player:
                adviser.learn(arrived)

    rounds = as_arrays(log, scenario.record, scenario.model.schema)
    if propensities := getattr(player, "propensities", None):
        rounds["propensity"] = np.array(propensities)
    if agent and agent.fallbacks:
        rounds["fallback"] = np.array(agent.fallbacks)
    if scenario.judged:
        rounds["violation"] = np.array(meter.violations)
    if adviser:
        rounds["simple_regret"] = np.array(simple_regret)
    doubts = tuple(getattr(player, "doubts", ()))
    return Run(
        rounds,
        seconds / scenario.horizon,
        doubts,
        actions.several,
        bool(agent and agent.is_approximate),
    )
