"""Set regret on Grant and Leslie's hard instances beside their lower rate (Theorem 5).

For each horizon T the instance is a new, narrower bump. The agent is told its exact shape, and has
only to find it. The bump is so faint that even this agent does little better than one that plays at
random, and its regret grows about as T^((M + 2)/(2M + 3)).
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import pmbandit as pb

LIPSCHITZ = {0: 1, 1: 100, 2: 5_000}
"""For each M, an L that keeps the bump within its limits from T = 100 on."""


def build_model(smoothness):
    """The bump's size is in columns, so that one compiled model serves every horizon."""
    with pm.Model() as model:
        x, half_width, height, y = (
            pm.Data(name, np.zeros(0)) for name in ("x", "half_width", "height", "y")
        )
        peak = pm.Uniform("peak", 0, 1)
        u = pm.math.minimum(abs(x - peak) / half_width, 1)
        bump = (1 - u**2) ** (smoothness + 1) if smoothness else 1 - u
        pm.Normal("reward", 0.5 + height * bump, 1, observed=y)
    return model


def final_regret(model, smoothness, horizon, options):
    shape = {"smoothness": smoothness, "lipschitz": LIPSCHITZ[smoothness]}
    bump = pb.theory.hard_instance(horizon, **shape)
    x = np.linspace(0, 1, round(8 / bump.half_width) + 1)
    sizes = {"half_width": np.full_like(x, bump.half_width), "height": np.full_like(x, bump.height)}
    result = pb.simulate(
        model,
        {"x": x, **sizes},
        environment=pb.hard_environment(horizon, **shape),
        policies={"Thompson sampling": "smc", "uniform": pb.policies.Uniform()},
        horizon=horizon,
        trials=options.trials,
        record=[],
        cores=options.cores,
        progressbar=False,
        random_seed=horizon,
    )
    return pb.summarize(result)


def study(smoothness, options, ax):
    model, horizons = build_model(smoothness), np.array(options.horizons)
    tables = [final_regret(model, smoothness, horizon, options) for horizon in options.horizons]
    rate = pb.theory.smooth_lower_rate(smoothness)
    print(f"M = {smoothness}: the lower rate's exponent is {rate.exponent:.3f}")
    for name in tables[0].index:
        mean, error = np.array([table.loc[name, ["regret", "se"]] for table in tables], float).T
        fit, covariance = np.polyfit(
            np.log(horizons), np.log(mean), 1, w=mean / error, cov="unscaled"
        )
        regrets = ", ".join(f"{m:.1f} ± {e:.1f}" for m, e in zip(mean, error, strict=True))
        print(f"  {name}: exponent {fit[0]:.3f} ± {covariance[0, 0] ** 0.5:.3f}; regret {regrets}")
        ax.errorbar(horizons, mean, error, marker="o", markersize=4, label=name)
    anchored = rate.through(options.horizons[-1], tables[-1]["regret"].iloc[0])
    ax.plot(horizons, anchored(horizons), "k:", label=f"{rate.label}\n(height arbitrary)")
    ax.set(xscale="log", yscale="log", title=f"M = {smoothness}")
    ax.set(xlabel="horizon, each with its own instance", ylabel="cumulative regret")
    ax.legend(fontsize="small")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoothness", type=int, nargs="+", default=[0, 1], choices=LIPSCHITZ)
    parser.add_argument("--horizons", type=int, nargs="+", default=[100, 300, 1000, 3000])
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--plot", default="hard_instances.png")
    parser.add_argument("--quick", action="store_true", help="a tiny run, as a check")
    options = parser.parse_args()
    if options.quick:
        options.smoothness, options.horizons, options.trials = [0], [100, 200], 3

    count = len(options.smoothness)
    figure, panels = plt.subplots(1, count, figsize=(4.6 * count, 3.6), layout="constrained")
    for smoothness, ax in zip(options.smoothness, np.ravel(panels), strict=True):
        study(smoothness, options, ax)
    figure.savefig(options.plot)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
