"""Compare `ask`'s draws with an independent oracle after 200 rounds, for each model of the zoo.

Run it as `python -m tests.zoo.compare [name ...]`. It exits with 1 if any disagrees or warns.
"""

import logging
import sys
import time
import warnings

import arviz as az
import numpy as np
import pymc as pm
from scipy import stats

import pmbandit as pb
from tests.zoo import ZOO
from tests.zoo.play import a_context, play

ROUNDS, ASKS = 200, 2000
FALSE_ALARM = 0.01 / len(ZOO)


def oracle(name, history):
    """Return draws of shape (chain, draw, ...) by PyMC alone, on a fresh copy of the model."""
    problem = ZOO[name].__wrapped__()
    model = problem.model
    data, row_dims = {}, set()
    for column in model.data_vars:
        dims = model.named_vars_to_dims.get(column.name) or (None,)
        parts = list(model.coords.get(dims[-1]) or ())
        if column.name in history:
            values = np.array(history[column.name].tolist())
        elif column.ndim == 2 and parts and set(parts) <= set(history):
            values = history[parts].to_numpy(float)
        else:
            continue
        if values.dtype.kind == "U":
            labels = next(list(c) for c in model.coords.values() if c and set(values) <= set(c))
            values = np.array([labels.index(value) for value in values])
        data[column.name] = values.astype(column.dtype)
        row_dims |= {dims[0]} - {None}
    options = {
        "progressbar": False,
        "random_seed": 1,
        "cores": 1,
        "compute_convergence_checks": False,
    }
    with model:
        pm.set_data(data, coords={dim: range(len(history)) for dim in row_dims})
        if problem.reference == "enumerate":
            (rv,) = model.free_RVs
            log_density = model.compile_logp()
            weights = np.exp([log_density({rv.name: np.array(value)}) for value in range(100)])
            rng = np.random.default_rng(1)
            return {rv.name: rng.choice(100, (2, 20_000), p=weights / weights.sum())}
        if problem.reference == "smc":
            result = pm.sample_smc(4000, chains=2, **options)
        else:
            names = [rv.name for rv in model.free_RVs]
            result = pm.sample(
                2500, tune=700, chains=2, target_accept=0.9, var_names=names, **options
            )
    return {rv.name: result.posterior[rv.name].values for rv in model.free_RVs}


def mean_and_error(series):
    """Return the mean of (chain, draw) values, and its Monte Carlo error."""
    if series.std() == 0:
        return series.mean(), 0.0
    return series.mean(), series.std() / np.sqrt(
        min(float(az.ess(series, method="mean")), series.size)
    )


def scores(ours, theirs):
    """Yield z-scores for the difference in the mean and in the mean absolute deviation."""
    for name in theirs:
        pair = [
            draws[name].reshape(*draws[name].shape[:2], -1).astype(float)
            for draws in (ours, theirs)
        ]
        for element in range(pair[0].shape[-1]):
            centre = np.median(pair[1][..., element])
            for kind, summary in (("mean", np.positive), ("spread", np.abs)):
                (a, a_error), (b, b_error) = (
                    mean_and_error(summary(p[..., element] - centre)) for p in pair
                )
                yield (
                    (a - b) / max(np.hypot(a_error, b_error), 1e-9),
                    f"{kind} of {name}[{element}]",
                )


def largest_score(ours, theirs):
    """Return the largest |z|, the most that is allowed, and where it is."""
    found = list(scores(ours, theirs))
    worst, where = max(found, key=lambda pair: abs(pair[0]))
    return abs(worst), stats.norm.isf(FALSE_ALARM / (2 * len(found))), where


def compare(name):
    problem, rng = ZOO[name](), np.random.default_rng(2)
    with warnings.catch_warnings(record=True, action="always") as caught:
        bandit = play(problem, ROUNDS)
        thetas = [bandit.ask(a_context(problem, rng)).theta for _ in range(ASKS)]
    ours = {key: np.array([[theta[key] for theta in thetas]]) for key in thetas[0]}
    worst, limit, where = largest_score(ours, oracle(name, bandit.history))
    doubts = [warning for warning in caught if issubclass(warning.category, pb.SamplerWarning)]
    print(
        f"{name:18} {type(bandit.sampler).__name__:5} largest |z| {worst:.1f} of {limit:.1f} "
        f"allowed, in the {where}; {len(doubts)} warnings",
        flush=True,
    )
    return worst < limit and not doubts


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    start = time.perf_counter()
    failed = [name for name in sys.argv[1:] or ZOO if not compare(name)]
    print(
        f"PyMC {pm.__version__}, {time.perf_counter() - start:.0f} s; disagree: {failed or 'none'}"
    )
    sys.exit(bool(failed))
