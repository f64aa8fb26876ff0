"""What an approximate sampler costs against an exact one, on three non-conjugate GLM bandits.

Each has five weights and 30 actions. Every sampler meets the same truths, and is also calibrated.
"""

import argparse
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

import pmbandit as pb

SIZE, ACTIONS = 5, 30
SAMPLERS = {
    "NUTS": "nuts",
    "SMC": "smc",
    "Laplace": pb.approximate.Laplace(),
    "Langevin": pb.approximate.Langevin(),
    "Langevin, Metropolis": pb.approximate.Langevin(metropolis=True, step_size=0.3),
    "bootstrap": pb.approximate.Bootstrap(),
    "ADVI": pb.approximate.Variational(),
}
LIKELIHOODS = {
    "logistic": (3.0, lambda f, y: pm.Bernoulli("outcome", logit_p=f, observed=y)),
    "Poisson": (1.0, lambda f, y: pm.Poisson("outcome", pm.math.exp(f - 1), observed=y)),
    "heavy-tailed": (1.0, lambda f, y: pm.StudentT("outcome", 2, mu=f, sigma=0.3, observed=y)),
}
"""For each bandit, the weights' prior sd and the outcome's distribution."""


def model_of(name):
    prior_sd, likelihood = LIKELIHOODS[name]
    with pm.Model() as model:
        f = pm.Data("x", np.zeros((0, SIZE))) @ pm.Normal("weights", 0, prior_sd, shape=SIZE)
        likelihood(f, pm.Data("y", np.zeros(0, float if name == "heavy-tailed" else int)))
    return model


def draw_actions(rng):
    x = rng.normal(size=(ACTIONS, SIZE))
    return {"x": x / np.linalg.norm(x, axis=1, keepdims=True)}


def measure(name, options):
    """Return a line for each sampler. Regret is compared with NUTS's, trial by trial."""
    shared = {"model": model_of(name), "actions": pb.per_trial(draw_actions), "progressbar": False}
    pb.simulate(**shared, horizon=2, policies=SAMPLERS, cores=1)  # Compiling is not timed.
    result = pb.simulate(
        **shared,
        horizon=options.horizon,
        trials=options.trials,
        policies=SAMPLERS,
        record=[],
        cores=1,
        random_seed=options.seed,
    )
    table = pb.summarize(result, baseline="NUTS")
    table["ms"] = 1e3 * result["seconds"].mean("trial").to_series()
    for label, sampler in SAMPLERS.items():
        check = pb.calibrate(
            **shared,
            sampler=sampler,
            rounds=options.rounds,
            trials=options.calibrations,
            random_seed=options.seed,
        )
        # The truth should lie outside all of 19 draws one time in ten.
        weights = check.ranks.isel(quantity=slice(SIZE))
        table.loc[label, "truth outside"] = float(weights.isin([0, check.draws]).mean())
        table.loc[label, "calibration"] = "passed" if check.passed else "FAILED"
    return table


def plot(table):
    figure, panels = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
    for ax, (name, lines) in zip(panels, table.groupby("bandit", sort=False), strict=True):
        for place, (_, line) in enumerate(lines.iterrows()):
            color = "C0" if line["calibration"] == "passed" else "C3"
            ax.errorbar(line["regret"], -place, xerr=2 * line["difference_se"], fmt="o", c=color)
            ax.annotate(f"{line['ms']:.1f} ms", (line["regret"], -place + 0.2), ha="center", size=8)
        ax.axvline(lines["regret"].iloc[0], color="0.8", zorder=0)
        ax.set(
            title=name, xlabel="regret, ± 2 se of the gap to NUTS", ylim=(-len(lines) + 0.5, 0.7)
        )
        ax.set_yticks(-np.arange(len(lines)), lines.index.get_level_values(-1))
        ax.margins(x=0.15)
    figure.supxlabel("Red failed calibration. Labels give the processor time of a round.", size=9)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--horizon", type=int, default=100)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--rounds", type=int, nargs="+", default=[3, 12])
    parser.add_argument("--calibrations", type=int, default=100, help="trials of calibrate")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plot", type=Path, help="where to save the figure")
    parser.add_argument("--quick", action="store_true", help="one bandit, and a few short trials")
    options = parser.parse_args()
    if options.quick:
        vars(options).update(horizon=5, trials=2, rounds=[1], calibrations=20)
    # The table counts the doubtful draws.
    warnings.simplefilter("ignore", pb.SamplerWarning)

    tables, shown = {}, ["regret", "se", "difference", "difference_se", "doubtful_draws", "failed"]
    for name in ["logistic"] if options.quick else LIKELIHOODS:
        tables[name] = measure(name, options)
        columns = [*shown, "ms", "truth outside", "calibration"]
        print(f"\n{name}\n{tables[name][columns].round(3).to_string()}", flush=True)
    if options.plot and not options.quick:
        plot(pd.concat(tables, names=["bandit"])).savefig(options.plot)


if __name__ == "__main__":
    main()
