"""Grant and Leslie's setting: Thompson sampling against zooming, on smooth rewards over [0, 1].

Truths come from a prior on F(C, M, L), for M = 0, 1 and 2. The noise is Laplace, which is
sub-exponential and not sub-Gaussian. The growth exponent is the slope of log mean cumulative
regret against log rounds, over the last nine tenths of the rounds.
"""

import argparse
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

import pmbandit as pb

CEILING, LIPSCHITZ, NOISE_SCALE = 1.0, 10.0, 0.1
NOISE_SD = np.sqrt(2) * NOISE_SCALE


def smooth_model(smoothness):
    with pm.Model() as model:
        x = pm.Data("x", np.zeros(0))
        y = pm.Data("y", np.zeros(0))
        f = pb.priors.smooth_function(
            "f", x, ceiling=CEILING, smoothness=smoothness, lipschitz=LIPSCHITZ
        )
        pm.Laplace("response", f, NOISE_SCALE, observed=y)
    return model


def growth_exponent(regret, rng):
    """Return the fitted exponent, and its standard error by a bootstrap over trials."""
    trials, horizon = regret.shape
    rounds = np.unique(np.geomspace(max(horizon // 10, 1), horizon, 30).round().astype(int))
    totals = regret.cumsum(axis=1)[:, rounds - 1]
    means = [totals.mean(axis=0), *totals[rng.integers(trials, size=(500, trials))].mean(axis=1)]
    slopes = np.polyfit(np.log(rounds), np.log(means).T, 1)[0]
    return slopes[0], slopes[1:].std()


def compare(model, options):
    """Play Thompson sampling, zooming as the class suggests, and zooming tuned on other trials."""

    def simulate(policies, seed):
        return pb.simulate(
            model,
            pb.Box(x=(0, 1)),
            reward="f",
            horizon=options.horizon,
            trials=options.trials,
            policies=policies,
            record=[],
            cores=options.cores,
            random_seed=seed,
        )

    def zooming(lipschitz, scale):
        return pb.policies.Zooming(payoff="y", lipschitz=lipschitz, scale=scale)

    candidates = {
        f"zooming, tuned to L/{flatter}, sd/{narrower}": zooming(
            LIPSCHITZ / flatter, NOISE_SD / narrower
        )
        for flatter, narrower in product((1, 4, 16), (1, 2, 4))
    }
    best = pb.summarize(simulate(candidates, options.seed + 1))["regret"].idxmin()
    policies = {"Thompson sampling": "auto", "zooming": zooming(LIPSCHITZ, NOISE_SD)}
    return simulate(policies | {best: candidates[best]}, options.seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--horizon", type=int, default=1000)
    parser.add_argument("--smoothness", type=int, nargs="+", default=[0, 1, 2], metavar="M")
    parser.add_argument("--cores", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plot", default="smooth_bandits.png")
    parser.add_argument("--quick", action="store_true", help="M = 1, and 2 trials of 30 rounds")
    options = parser.parse_args()
    if options.quick:
        options.trials, options.horizon, options.smoothness = 2, 30, [1]

    panels, tables = len(options.smoothness), {}
    figure, axes = plt.subplots(
        1, panels, figsize=(5 * panels, 4), squeeze=False, layout="constrained"
    )
    for ax, smoothness in zip(axes.flat, options.smoothness, strict=True):
        result = compare(smooth_model(smoothness), options)
        rate, rng = pb.theory.smooth_upper_rate(smoothness), np.random.default_rng(options.seed)
        table = pb.summarize(result)[["regret", "se", "doubtful_draws"]].copy()
        table[["exponent", "exponent_se"]] = [
            growth_exponent(regret.dropna("trial").values, rng) for regret in result["regret"]
        ]
        tables[smoothness] = table.assign(paper_upper=float(rate.exponent))
        pb.plot_regret(result, ax=ax, log=True, overlay=rate).set_title(f"M = {smoothness}")
    print(pd.concat(tables, names=["M"]).round(3).to_string())
    figure.savefig(options.plot, dpi=150, bbox_inches="tight")
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
