"""Measure the regret of policies by simulation."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pmbandit.errors import DataError, SamplerWarning, SimulationWarning
from pmbandit.evaluation.dataset import as_dataset, expected_bytes, require_room
from pmbandit.evaluation.experiment import Experiment
from pmbandit.evaluation.feedback import Feedback
from pmbandit.evaluation.records import GROUPS
from pmbandit.evaluation.trial import Trial, play_trial
from pmbandit.evaluation.workers import run_trials
from pmbandit.history.tables import as_columns, to_frame
from pmbandit.model import CompiledModel, compat, compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.policies import Policy, Thompson
from pmbandit.samplers.protocol import Sampler, require_count
from pmbandit.seeds import RandomSeed, seed_sequence


def simulate(
    model: Any,
    actions: Any,
    *,
    horizon: int,
    trials: int | Sequence[int] = 1,
    policies: Mapping[str, Policy | Sampler | str] | None = None,
    truth: Any = None,
    contexts: Any = None,
    history: Any = None,
    reward: Any = None,
    sampler: str | Sampler = "auto",
    optimizer: Optimizer | None = None,
    environment: Any = None,
    feedback: Feedback | None = None,
    record: Collection[str] = GROUPS,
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
        it. The default is one policy named ``"thompson"``.
    truth
        A value for every free variable, or `per_trial` of that. Without it, each trial draws θ
        from the model given `history`, and the regret is Bayesian.
    contexts
        A table to draw rows from, a function ``(rng, history)``, or `per_trial` of either.
    environment
        What gives rewards and outcomes, if not `model`: another model, a `LabelledTable`, or a
        function ``(columns, rng)`` that returns the expected rewards and the outcomes of a batch
        of rows. `per_trial` may draw either of the last two.
    feedback
        A `Feedback` that delays, batches or withholds outcomes.
    record
        Which of ``"actions"``, ``"contexts"`` and ``"outcomes"`` to keep beside the regret.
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
        ``seconds`` (a decision), ``doubtful_draws`` and ``error`` are by policy and trial.

    Warns
    -----
    SimulationWarning
        If trials failed, which leaves their regret NaN, or if Ctrl-C left only some trials. A
        failure in the very first round, or in every run, is raised instead.
    """
    require_count("horizon", horizon, 1)
    if cores is not None:
        require_count("cores", cores, 1)
    if optimizer is not None and not callable(optimizer):
        raise DataError(f"optimizer must be a function (f, actions, rng), not {optimizer!r}.")
    if not isinstance(feedback, Feedback | None):
        raise DataError(f"feedback must be a Feedback, as in Feedback(delay=5), not {feedback!r}.")
    compiled = compile_model(model, reward)
    experiment = Experiment(
        trials=_trial_numbers(trials),
        policies=named_policies(policies, sampler),
        record=_groups(record),
        model=compiled,
        environment=_environment(environment, compiled, reward),
        actions=actions,
        contexts=contexts,
        truth=truth,
        history=read_history(compiled, history),
        optimizer=optimizer,
        feedback=feedback,
        horizon=horizon,
        seed=_seed(random_seed),
    )
    experiment = replace(
        experiment,
        actions=experiment.as_actions(actions),
        contexts=experiment.as_contexts(contexts),
    )
    require_room(experiment, expected_bytes(experiment))
    finished = run_trials(experiment, cores, progressbar)
    if all(run.error for trial in finished for run in trial.runs):
        play_trial(experiment, finished[0].number, strict=True)  # For the original traceback.
    result = as_dataset(experiment, finished)
    _report(experiment, finished)
    return result


def _trial_numbers(trials: Any) -> Sequence[int]:
    if not isinstance(trials, range | list | tuple | np.ndarray):
        require_count("trials", trials, 1)
        return range(trials)
    for number in trials:
        require_count("Each of trials", number, 0)
    if not 0 < len(trials) == len(set(trials)):
        raise DataError(f"trials must name at least one trial, and none twice, not {trials!r}.")
    return [int(number) for number in trials]


def named_policies(policies: Any, sampler: Any) -> dict[str, Policy]:
    if policies is None:
        return {"thompson": Thompson(sampler=sampler)}
    if not (isinstance(sampler, str) and sampler == "auto"):
        raise DataError(
            "sampler= and policies= were both given. Put the sampler among the policies, as in "
            "policies={'thompson': 'smc', ...}."
        )
    is_named = isinstance(policies, Mapping) and all(isinstance(name, str) for name in policies)
    if not is_named or not policies:
        raise DataError(
            "policies must map names to policies, as in {'thompson': 'auto', 'uniform': "
            f"pb.policies.Uniform()}}, not {policies!r}."
        )
    checked = {}
    for name, policy in policies.items():
        if isinstance(policy, type) and policy.__module__.startswith("pmbandit."):
            raise DataError(f"Policy {name!r} is a class. Call it, as in {policy.__name__}().")
        if not callable(policy) and not isinstance(policy, str | Sampler):
            raise DataError(
                f"Policy {name!r} must be a sampler, a sampler's name, one of pb.policies, or a "
                f"function (setting, rng) that returns a player; it is {type(policy).__name__}."
            )
        checked[name] = policy if callable(policy) else Thompson(sampler=policy)
    return checked


def _groups(record: Any) -> tuple[str, ...]:
    names = [record] if isinstance(record, str) else record
    if not isinstance(names, Collection) or not all(name in GROUPS for name in names):
        raise DataError(f"record must be a list of some of {list(GROUPS)}, not {record!r}.")
    return tuple(group for group in GROUPS if group in names)


def _environment(environment: Any, model: CompiledModel, reward: Any) -> Any:
    if not isinstance(environment, compat.MODEL_TYPE):
        return model if environment is None else environment
    if not isinstance(reward, str | None):
        raise DataError(
            "The reward is an expression of one model, so the environment cannot share it. "
            "Make it a Deterministic with the same name in both, and pass that name."
        )
    return compile_model(environment, reward)


def read_history(model: CompiledModel, history: Any) -> Mapping[str, Any]:
    """Return the rows with all their columns, since a policy's own model may read others."""
    rows = model.first_rows(history)
    if not len(rows):
        return {}
    table = to_frame(model.schema, rows) if isinstance(history, str) else history
    return dict(as_columns(model.schema, table, "the history"))


def _seed(random_seed: RandomSeed) -> int:
    """Return an int that gives the same results when passed as `random_seed`."""
    sequence = seed_sequence(random_seed)
    if isinstance(random_seed, int | np.integer):
        return int(random_seed)
    return int(sequence.generate_state(1, np.uint64)[0])


def _report(experiment: Experiment, trials: Sequence[Trial]) -> None:
    if len(trials) < len(experiment.trials):
        message = (
            f"Interrupted: the result has the {len(trials)} of {len(experiment.trials)} trials "
            f"that were finished, with random_seed={experiment.seed}."
        )
        warnings.warn(message, SimulationWarning, stacklevel=3)
    failures = [(trial.number, run.error) for trial in trials for run in trial.runs if run.error]
    if failures:
        numbers = list(dict.fromkeys(number for number, _ in failures))
        message = (
            f"{len(numbers)} of {len(trials)} trials failed, starting with {numbers[:10]}. Their "
            "regret is NaN, and result.error has the reasons. To repeat one, pass "
            f"random_seed={experiment.seed}, trials=[{numbers[0]}]. It gave {failures[0][1]}"
        )
        warnings.warn(message, SimulationWarning, stacklevel=3)
    doubts = [doubt for trial in trials for run in trial.runs for doubt in run.doubts]
    if doubts:
        message = f"{len(doubts)} draws were doubtful; see result.doubtful_draws. {doubts[0]}"
        warnings.warn(message, SamplerWarning, stacklevel=3)
    doubts = [trial.doubt for trial in trials if trial.doubt]
    if doubts:
        message = f"The draws of {len(doubts)} trials' truths were doubtful. {doubts[0]}"
        warnings.warn(message, SamplerWarning, stacklevel=3)
