"""Russo and Van Roy's Figure 1: posterior sampling against three upper confidence bounds.

θ ~ Normal(0, 10 I) in ten dimensions, unit noise, and 100 actions drawn afresh for each trial.
Posterior sampling runs NUTS on a plain PyMC model, with no use of its conjugacy.
"""

import argparse

import numpy as np
import pymc as pm

import pmbandit as pb

PAPER = {
    "posterior sampling": 97.5,
    "Gaussian UCB": 198.7,
    "linear UCB": 339.7,
    "tuned UCB": 68.9,
}


def linear_model(sd_factor=1):
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 10)))
        y = pm.Data("y", np.zeros(0))
        theta = pm.Normal("theta", 0, sd_factor * np.sqrt(10), shape=10)
        pm.Normal("reward", x @ theta, 1, observed=y)
    return model


def draw_actions(rng):
    return {"x": rng.uniform(-1, 1, (100, 10)) / np.sqrt(10)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--horizon", type=int, default=1000)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["nuts", "smc"], help="run this sampler and no UCB")
    parser.add_argument("--plot", default="linear_experiment.png")
    parser.add_argument("--save", help="a NetCDF file for the result")
    parser.add_argument("--quick", action="store_true", help="3 trials of 100 rounds")
    options = parser.parse_args()
    if options.quick:
        options.trials, options.horizon = 3, 100

    policies = {
        "posterior sampling": "nuts",
        "Gaussian UCB": pb.policies.GaussianUCB(prior_covariance=10, delta=1),
        # As in the paper, it is told the norm of the true θ.
        "linear UCB": pb.policies.LinearUCB(
            regularization=0.025, delta=1, norm=lambda truth: np.linalg.norm(truth["theta"])
        ),
        "tuned UCB": pb.policies.TunedUCB(prior_covariance=10, beta=6),
    }
    if options.only:
        policies = {"posterior sampling": options.only}
    result = pb.simulate(
        linear_model(),
        pb.per_trial(draw_actions),
        horizon=options.horizon,
        trials=options.trials,
        policies=policies,
        record=[],
        cores=options.cores,
        random_seed=options.seed,
    )
    if options.save:
        result.to_netcdf(options.save)
    table = pb.summarize(result)
    if options.horizon == 1000:
        table.insert(0, "paper", table.index.map(PAPER))
    print(table.round(3).to_string())
    pb.plot_regret(result, cumulative=False).figure.savefig(options.plot, dpi=150)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
