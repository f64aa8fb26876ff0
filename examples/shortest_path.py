"""Learn the quickest route across a grid of one-way streets, from the trips themselves.

Each trip shows the time spent on every street that it used. Streets are many and routes are
exponentially many, but each decision is one draw and one pass of dynamic programming.
"""

import argparse
import math

import numpy as np
import pymc as pm

import pmbandit as pb

NOISE = 0.3


def grid_streets(size):
    """Return the streets between size × size crossings, which all lead east or north."""
    crossings = [(east, north) for east in range(size) for north in range(size)]
    return [
        (f"{east},{north}", f"{end[0]},{end[1]}")
        for east, north in crossings
        for end in ((east + 1, north), (east, north + 1))
        if max(end) < size
    ]


def build_model(streets):
    with pm.Model() as model:
        street = pm.Data("street", np.zeros(0, dtype=int))
        minutes = pm.Data("minutes", np.zeros(0))
        log_median = pm.Normal("log_median", 1, 0.5, shape=streets)
        pm.LogNormal("time", log_median[street], NOISE, observed=minutes)
        pm.Deterministic("negative_time", -pm.math.exp(log_median[street] + NOISE**2 / 2))
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=6, help="crossings along each side")
    parser.add_argument("--horizon", type=int, default=100)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--plot", default="shortest_path.png")
    parser.add_argument("--quick", action="store_true", help="a tiny run, as a check")
    options = parser.parse_args()
    if options.quick:
        options.horizon, options.trials = 10, 2

    streets, last = grid_streets(options.size), options.size - 1
    routes = pb.Paths(
        {"street": np.arange(len(streets))}, streets, source="0,0", target=f"{last},{last}"
    )
    print(f"{len(streets)} streets make {math.comb(2 * last, last):,} routes.")
    result = pb.simulate(
        build_model(len(streets)),
        routes,
        reward="negative_time",
        policies={"Thompson sampling": "auto", "random route": pb.policies.Uniform()},
        horizon=options.horizon,
        trials=options.trials,
        cores=options.cores,
        random_seed=1,
    )
    print(pb.summarize(result)[["regret", "se", "ms_per_decision"]].round(2))
    taken = result["index"].sel(policy="Thompson sampling").isel(trial=0, round=-1).values
    print("The first trial's last route:", " → ".join(["0,0", *(streets[i][1] for i in taken)]))

    ax = pb.plot_regret(result, cumulative=False)
    ax.set_title("Minutes lost against the quickest route")
    ax.figure.savefig(options.plot)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
