"""Run trials through joblib: in this process, on local cores or on a cluster."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache

import cloudpickle
from threadpoolctl import ThreadpoolController

from pmbandit.evaluation.simulation.dataset import bytes_of, require_room
from pmbandit.evaluation.simulation.scenario import Scenario
from pmbandit.evaluation.simulation.trial import Trial, play_trial
from pmbandit.progress import directly, progress_bar

WORTH_WORKERS = 200_000
"""From this many decisions on, `cores=None` starts workers, which takes seconds."""


def run_trials(scenario: Scenario, cores: int | None, progressbar: bool) -> list[Trial]:
    """Return the trials in order. After Ctrl-C, return those that were finished, if any."""
    bar = progress_bar("Trials", len(scenario.trials), is_shown=progressbar)
    finished: dict[int, Trial] = {}
    try:
        with directly(), bar as advance, _started(scenario, cores) as trials:
            for trial in trials:
                if not finished:
                    require_room(scenario, bytes_of(trial))
                finished[trial.number] = trial
                advance()
    except KeyboardInterrupt:
        if not finished:
            raise
    return [finished[number] for number in scenario.trials if number in finished]


@contextmanager
def _started(scenario: Scenario, cores: int | None) -> Iterator[Iterator[Trial]]:
    import joblib

    jobs = joblib.effective_n_jobs(cores)
    decisions = len(scenario.trials) * len(scenario.policies) * scenario.horizon
    if cores is None and jobs == 1 and decisions >= WORTH_WORKERS:
        jobs = joblib.cpu_count()
    jobs = min(jobs, len(scenario.trials))
    if jobs == 1:
        yield (_play_alone(scenario, number) for number in scenario.trials)
        return
    packed = cloudpickle.dumps(scenario)
    tasks = (joblib.delayed(_play_packed)(packed, number) for number in scenario.trials)
    if not joblib.parallel.get_active_backend()[0].supports_return_generator:
        yield iter(joblib.Parallel(jobs)(tasks))
        return
    trials = joblib.Parallel(jobs, return_as="generator_unordered")(tasks)
    try:
        yield trials
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib remarks on the cancelled tasks.
            trials.close()


def _play_packed(packed: bytes, number: int) -> Trial:
    return _play_alone(_unpacked(packed), number)


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Scenario:
    return cloudpickle.loads(packed)


def _play_alone(scenario: Scenario, number: int) -> Trial:
    # One BLAS thread everywhere: workers do not fight, and sums do not depend on `cores`.
    with _thread_pools().limit(limits=1):
        return play_trial(scenario, number)


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Numba calls SciPy's BLAS, which is found only once loaded.

    return ThreadpoolController()
