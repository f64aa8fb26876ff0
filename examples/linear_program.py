"""Learn a linear program: a factory's best product mix, when the profits are unknown.

Each week the factory picks a plan within its resource limits and sees only the total profit.
Thompson sampling needs one linear program a round. An optimistic policy would have to maximise a
convex function over the polytope, which is NP-hard (Russo and Van Roy, 2014, section 4.3).
"""

import argparse

import numpy as np
import pymc as pm

import pmbandit as pb


def build_model(products):
    with pm.Model() as model:
        plan = pm.Data("plan", np.zeros((0, products)))
        profit = pm.Data("profit", np.zeros(0))
        margins = pm.Normal("margins", 1, 1, shape=products)
        pm.Normal("total", plan @ margins, 1, observed=profit)
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", type=int, default=20)
    parser.add_argument("--resources", type=int, default=8)
    parser.add_argument("--horizon", type=int, default=200)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--plot", default="linear_program.png")
    parser.add_argument("--quick", action="store_true", help="a tiny run, as a check")
    options = parser.parse_args()
    if options.quick:
        options.horizon, options.trials = 20, 2

    use = np.random.default_rng(0).uniform(0, 1, (options.resources, options.products))
    plans = pb.Polytope("plan", A_ub=use, b_ub=np.full(options.resources, 3.0), bounds=(0, 1))
    result = pb.simulate(
        build_model(options.products),
        plans,
        horizon=options.horizon,
        trials=options.trials,
        cores=options.cores,
        random_seed=1,
    )

    print(pb.summarize(result)[["regret", "se", "ms_per_decision"]].round(2))
    share = 100 * result.reward.mean("trial") / (result.reward + result.regret).mean("trial")
    first, last = share.sel(policy="thompson").values[[0, -1]]
    print(f"Share of the best plan's profit: {first:.1f}% at first, {last:.1f}% in the last week.")
    pb.plot_regret(result, cumulative=False).figure.savefig(options.plot)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
