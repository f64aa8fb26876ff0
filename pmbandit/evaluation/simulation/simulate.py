"""Measure the regret of policies by simulation."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import xarray as xr

from pmbandit.errors import DataError, SamplerWarning, SimulationWarning, warn
from pmbandit.evaluation.environments.sources import as_contexts, as_offers
from pmbandit.evaluation.simulation.arguments import (
    read_environment,
    read_history,
    read_judged,
    read_policies,
    read_record,
    read_seed,
    read_simple_regret,
    read_trials,
)
from pmbandit.evaluation.simulation.dataset import as_dataset, expected_bytes, require_room
from pmbandit.evaluation.simulation.delays import modelled_delay
from pmbandit.evaluation.simulation.feedback import Feedback
from pmbandit.evaluation.simulation.records import USUAL_RECORD
from pmbandit.evaluation.simulation.scenario import Scenario
from pmbandit.evaluation.simulation.trial import Trial, play_trial
from pmbandit.evaluation.simulation.workers import run_trials
from pmbandit.model import compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.protocol import require_optimizer
from pmbandit.options import require_count
from pmbandit.policies import Policy
from pmbandit.rules.safety.constraints import Constraint, read_constraints
from pmbandit.samplers.protocol import SamplerOption
from pmbandit.seeds import RandomSeed


def simulate(
    model: Any,
    actions: Any,
    *,
    horizon: int,
    trials: int | Sequence[int] = 1,
    policies: Mapping[str, Policy | SamplerOption] | None = None,
    truth: Any = None,
    contexts: Any = None,
    history: Any = None,
    reward: Any = None,
    sampler: SamplerOption = "auto",
    optimizer: Optimizer | None = None,
    constraints: Constraint | Sequence[Constraint] | None = None,
    environment: Any = None,
    feedback: Feedback | None = None,
    record: Collection[str] = USUAL_RECORD,
    simple_regret: bool | None = None,
    cores: int | None = None,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> xr.Dataset:
    """Play policies against simulated truths, and record their regret.

    Policies meet the same truths, and the same contexts and action sets unless those react to
    history. A policy's results depend neither on the other policies nor on `cores`.

    Parameters
    ----------
    model, history, reward, sampler, optimizer, random_seed
        As for `Bandit`. Every policy starts from `history`.
    actions
        An action set, a function ``(rng, history)`` that gives each round's, or `per_trial` of
        either. There `history` maps each column to its values so far in the trial.
    horizon
        The number of rounds in a trial.
    trials
        The number of trials, or the numbers of those to run, as in ``[17]`` or ``range(50, 99)``.
    policies
        A mapping from name to policy. A sampler, or its name, stands for Thompson sampling with
        it, and one of `pmbandit.rules` for itself. The default is one named ``"thompson"``.
    truth
        A mapping from variable to value, which may name Deterministics in place of what they are
        made from. Or a function of a batch of columns that gives their expected rewards, and may
        read ``columns["round"]``. Or a list with one of those for each round. `per_trial` may draw
        any of them. Without it, each trial draws θ from the model given `history`, and the regret
        is Bayesian.
    contexts
        A table to draw rows from, a function ``(rng, history)``, or `per_trial` of either.
    constraints
        As for `Bandit`. Policies made of rules keep them, unless they have their own. Regret is
        against the best action that truly keeps them. The default is all those of the policies.
    environment
        What gives rewards and outcomes, if not `model`: another model, a `LabeledTable`, or a
        function ``(columns, rng)`` that returns the expected rewards and the outcomes of a batch
        of rows, and may read ``columns["round"]``. `per_trial` may draw either of the last two.
    feedback
        A `Feedback` that delays, batches or withholds outcomes.
    record
        Which of ``"actions"``, ``"contexts"``, ``"outcomes"`` and ``"theta"`` to keep beside the
        regret. The last is the draw behind each decision, and is not kept by default.
    simple_regret
        Whether to record, in each round, the regret of the action with the best posterior mean.
        By default it is recorded if a policy is `rules.TopTwo`.
    cores
        The number of worker processes. The default follows ``joblib.parallel_config``; without
        that, it is every core for a long simulation and no worker for a short one.
    progressbar
        Whether to count the trials on standard error.

    Returns
    -------
    xarray.Dataset
        ``regret`` has dims ``(policy, trial, round)``: the best expected reward on offer less that
        of the choice, which is ``reward``. So have ``index``, ``action_*``, ``context_*`` and
        ``outcome_*``; a choice of several rows adds the dim ``slot``. ``truth_*`` is by trial.
        ``simple_regret`` and, with constraints, ``violation`` and ``fallback`` are like ``regret``.
        ``seconds`` (processor time for a decision), ``doubtful_draws``, ``approximate`` and
        ``error`` are by policy and trial.

    Warns
    -----
    SimulationWarning
        If trials failed, which leaves their regret NaN, or if Ctrl-C left only some trials. A
        failure in the very first round, or in every run, is raised instead.
    """
    require_count("horizon", horizon, 1)
    if cores is not None:
        require_count("cores", cores, 1)
    require_optimizer(optimizer)
    if not isinstance(feedback, Feedback | None):
        raise DataError(f"feedback must be a Feedback, as in Feedback(delay=5), not {feedback!r}.")
    compiled, named = compile_model(model, reward), read_policies(policies, sampler)
    environment = read_environment(environment, compiled, reward)
    scenario = Scenario(
        constraints=read_constraints(constraints),
        judged=read_judged(constraints, named, environment),
        trials=read_trials(trials),
        policies=named,
        record=read_record(record),
        simple_regret=read_simple_regret(simple_regret, named),
        model=compiled,
        environment=environment,
        truth=truth,
        history=read_history(compiled, history),
        optimizer=optimizer,
        feedback=feedback,
        delay=modelled_delay(environment, named),
        horizon=horizon,
        seed=read_seed(random_seed),
        actions=as_offers(compiled, actions),
        contexts=as_contexts(compiled, contexts),
    )
    require_room(scenario, expected_bytes(scenario))
    finished = run_trials(scenario, cores, progressbar)
    if all(run.error for trial in finished for run in trial.runs):
        play_trial(scenario, finished[0].number, strict=True)  # For the original traceback.
    result = as_dataset(scenario, finished)
    _report(scenario, finished)
    return result


def _report(scenario: Scenario, trials: Sequence[Trial]) -> None:
    if len(trials) < len(scenario.trials):
        warn(
            f"Interrupted: the result has the {len(trials)} of {len(scenario.trials)} trials "
            f"that were finished, with random_seed={scenario.seed}.",
            SimulationWarning,
        )
    failures = [(trial.number, run.error) for trial in trials for run in trial.runs if run.error]
    if failures:
        numbers = list(dict.fromkeys(number for number, _ in failures))
        warn(
            f"{len(numbers)} of {len(trials)} trials failed, starting with {numbers[:10]}. Their "
            "regret is NaN, and result.error has the reasons. To repeat one, pass "
            f"random_seed={scenario.seed}, trials=[{numbers[0]}]. It gave {failures[0][1]}",
            SimulationWarning,
        )
    doubts = [doubt for trial in trials for run in trial.runs for doubt in run.doubts]
    if doubts:
        message = f"{len(doubts)} draws were doubtful; see result.doubtful_draws. {doubts[0]}"
        warn(message, SamplerWarning)
    doubts = [trial.doubt for trial in trials if trial.doubt]
    if doubts:
        message = f"The draws of {len(doubts)} trials' truths were doubtful. {doubts[0]}"
        warn(message, SamplerWarning)
