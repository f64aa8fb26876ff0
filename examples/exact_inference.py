"""What exact inference buys: the right model against conjugate and Laplace stand-ins.

Each stand-in is tuned on trials of its own, over a grid that grows while its best point lies on an
edge. It then meets the same fresh trials as Thompson sampling and `Lookahead` on the exact
posterior, which are not tuned at all.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
from linear_experiment import draw_actions
from mushroom import ACTIONS, EDIBLE, POISONOUS, mushroom_model, mushroom_table, read_mushrooms
from quickstart import pricing_model

import pmbandit as pb
from pmbandit.policies import Laplace, LinearThompson

LAPLACE_SCALES = (0.25, 0.5, 0.75, 1.0)
MOST_EXTENSIONS = 4


@dataclass(frozen=True)
class Problem:
    model: pm.Model
    actions: object
    conjugate: Callable
    """Gives the conjugate stand-in for a prior sd and a noise sd."""
    prior_sds: tuple
    noise_sds: tuple
    horizon: int
    trials: int
    tuning_trials: int
    options: dict = field(default_factory=dict)
    laplace_trials: int | None = None
    """Fewer tuning trials for Laplace, where it is slow."""


def linear(**options):
    return lambda prior, noise: LinearThompson(prior_covariance=prior**2, noise_sd=noise, **options)


def sparse(_):
    """3 of 50 coefficients are ±3 and the rest 0. The model has a horseshoe prior."""
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 50)))
        y = pm.Data("y", np.zeros(0))
        theta = pb.priors.horseshoe("theta", global_scale=0.05, slab_scale=3, shape=50)
        pm.Normal("reward", x @ theta, 1, observed=y)

    def draw_environment(rng):
        theta = np.zeros(50)
        theta[rng.choice(50, 3, replace=False)] = rng.choice([-3, 3], 3)
        return lambda columns, rng: (columns["x"] @ theta, rng.normal(columns["x"] @ theta))

    actions = pb.per_trial(lambda rng: {"x": rng.uniform(-0.5, 0.5, (200, 50))})
    options = {"environment": pb.per_trial(draw_environment)}
    grid = (0.1, 0.2, 0.4, 0.8, 1.6), (0.125, 0.25, 0.5, 1, 2)
    return Problem(model, actions, linear(), *grid, 300, 20, 60, options, laplace_trials=8)


def heavy_tailed(_):
    """The linear experiment with Student-t noise, ν = 1.5."""
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 10)))
        y = pm.Data("y", np.zeros(0))
        theta = pm.Normal("theta", 0, np.sqrt(10), shape=10)
        pm.StudentT("reward", nu=1.5, mu=x @ theta, sigma=1, observed=y)
    grid = (0.8, 1.6, 3.2, 6.4), (0.5, 1, 2, 4)
    return Problem(model, pb.per_trial(draw_actions), linear(), *grid, 500, 180, 40)


def hierarchical(_):
    """30 arms around a common mean, whose spread varies widely between trials."""
    with pm.Model() as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        y = pm.Data("y", np.zeros(0))
        spread = pm.LogNormal("spread", -0.7, 1)
        effect = pm.Normal("mean", 0, 2) + spread * pm.Normal("offset", shape=30)
        pm.Normal("reward", effect[arm], 1, observed=y)

    def conjugate(prior, noise):  # It learns the common mean too, but not the spread.
        return LinearThompson(prior_covariance=4 + prior**2 * np.eye(30), noise_sd=noise)

    grid = (0.25, 0.5, 1, 2), (0.25, 0.5, 1, 2)
    return Problem(model, {"arm": range(30)}, conjugate, *grid, 300, 240, 40)


def count(_):
    """Overdispersed counts with a log-linear mean in five features."""
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 5)))
        y = pm.Data("y", np.zeros(0, dtype=int))
        log_mean = pm.Normal("intercept", 0, 1) + x @ pm.Normal("theta", 0, 0.5, shape=5)
        pm.NegativeBinomial("reward", mu=pm.math.exp(log_mean), alpha=2, observed=y)
    actions = pb.per_trial(lambda rng: {"x": rng.uniform(-1, 1, (50, 5))})
    conjugate = linear(features=lambda columns: np.insert(columns["x"], 0, 1, axis=1))
    return Problem(model, actions, conjugate, (0.5, 1, 2, 4, 8), (1, 2, 4, 8), 500, 300, 40)


def pricing(_):
    """The quickstart's demand model, on 39 prices. The stand-in is a GP on the revenue."""
    prices = np.linspace(1, 20, 39)
    kernel = np.exp(-0.5 * ((prices[:, None] - prices) / 5) ** 2)

    def conjugate(prior, noise):
        return LinearThompson(
            features=lambda columns: columns["price"][:, None] == prices,
            payoff=lambda columns: columns["price"] * columns["sold"],
            prior_mean=4,
            prior_covariance=prior**2 * kernel,
            noise_sd=noise,
        )

    grid, options = ((1, 2, 4, 8), (1, 2, 4, 8)), {"reward": "revenue"}
    return Problem(pricing_model(), {"price": prices}, conjugate, *grid, 500, 150, 40, options)


def mushroom(path):
    """As in mushroom.py. The stand-in regresses the payoff on the features."""
    features, edible = read_mushrooms(path)
    conjugate = linear(
        features=lambda columns: columns["eat"][:, None] * columns["x"],
        payoff=lambda columns: np.where(columns["edible"] == 1, EDIBLE, POISONOUS),
    )
    options = {"reward": "value", "environment": mushroom_table(features, edible)}
    model, grid = mushroom_model(features.shape[1]), ((0.5, 1, 2, 4), (0.5, 1, 2, 4))
    return Problem(model, ACTIONS, conjugate, *grid, 2000, 6, 2, options)


PROBLEMS = {f.__name__: f for f in (sparse, heavy_tailed, hierarchical, count, pricing, mushroom)}


def tune(make, axes, summary):
    """Return the settings for which `make` gives the policy of least regret."""
    axes, regret = [list(axis) for axis in axes], {}
    for _ in range(1 + MOST_EXTENSIONS):
        if not (new := [point for point in product(*axes) if point not in regret]):
            break
        regret.update(zip(new, summary({str(p): make(*p) for p in new})["regret"], strict=True))
        best = min(regret, key=regret.get)
        for axis, value in zip(axes, best, strict=True):
            if value == min(axis):
                axis.append(value / 2)
            elif value == max(axis):
                axis.append(value * 2)
    else:
        print(f"The best setting, {best}, may lie on the edge of its grid.")
    return best


def compare(problem, options):
    def run(policies, trials, seed):
        return pb.simulate(
            problem.model,
            problem.actions,
            horizon=20 if options.quick else problem.horizon,
            trials=2 if options.quick else max(2, round(options.effort * trials)),
            policies=policies,
            record=[],
            cores=options.cores,
            random_seed=seed,
            **problem.options,
        )

    def tuned(make, axes, trials):
        return tune(make, axes, lambda some: pb.summarize(run(some, trials, options.seed + 1)))

    prior, noise = tuned(
        problem.conjugate, (problem.prior_sds, problem.noise_sds), problem.tuning_trials
    )
    trials = problem.laplace_trials or problem.tuning_trials
    [scale] = tuned(lambda scale: Laplace(scale=scale), [LAPLACE_SCALES], trials)
    policies = {
        "Thompson": "auto",
        "Lookahead": pb.rules.Lookahead(),
        f"conjugate, prior sd {prior}, noise sd {noise}": problem.conjugate(prior, noise),
        "Laplace": Laplace(),
        f"Laplace, tuned to scale {scale}": Laplace(scale=scale),
    }
    result = run(policies, problem.trials, options.seed)
    table = pb.summarize(result)[["regret", "se", "worst", "ms_per_decision", "doubtful_draws"]]
    table["q99"] = result["regret"].sum("round").quantile(0.99, "trial").to_series()
    for rule in ("Thompson", "Lookahead"):
        paired = pb.summarize(result, baseline=rule)
        table[f"less {rule}"] = [*map(verdict, paired["difference"], paired["difference_se"])]
    return table


def verdict(difference, se):
    """A star marks a difference beyond two standard errors."""
    return f"{difference:+.1f} ± {se:.1f}{'*' if abs(difference) > 2 * se else ''}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS)
    parser.add_argument("--mushroom", metavar="CSV", help="without it, that problem is left out")
    parser.add_argument("--effort", type=float, default=1, help="multiplies the numbers of trials")
    parser.add_argument("--cores", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="pricing: 2 trials of 20 rounds")
    options = parser.parse_args()
    available = [name for name in PROBLEMS if name != "mushroom" or options.mushroom]
    names = options.problems or (["pricing"] if options.quick else available)
    if not set(names) <= set(available):
        parser.error("the mushroom problem needs --mushroom CSV")
    with pd.option_context("display.precision", 2):
        for name in names:
            table = compare(PROBLEMS[name](options.mushroom), options)
            print(f"\n{name}: {PROBLEMS[name].__doc__}\n{table.to_string()}", flush=True)


if __name__ == "__main__":
    main()
