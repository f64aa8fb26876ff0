"""Time a decision among a million actions against NumPy's product and argmax.

The two are timed in turn, on one thread, so that a change in the machine's load meets both.
"""

import argparse
from time import perf_counter

import numpy as np
import pymc as pm
from threadpoolctl import threadpool_limits

import pmbandit as pb

FEATURES = 10


def build_model():
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, FEATURES)))
        y = pm.Data("y", np.zeros(0))
        theta = pm.Normal("theta", 0, np.sqrt(10), shape=FEATURES)
        pm.Normal("reward", x @ theta, 1, observed=y)
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--quick", action="store_true", help="a tiny run, as a check")
    options = parser.parse_args()
    if options.quick:
        options.actions, options.rounds = 10_000, 10

    rng = np.random.default_rng(0)
    features = rng.uniform(-1, 1, (options.actions, FEATURES)) / np.sqrt(FEATURES)
    truth = rng.normal(0, np.sqrt(10), FEATURES)
    bandit = pb.Bandit(build_model(), {"x": features}, random_seed=1)
    bandit.ask()  # The first call compiles.

    ours, numpy = [], []
    with threadpool_limits(1):
        for _ in range(options.rounds):
            start = perf_counter()
            decision = bandit.ask()
            middle = perf_counter()
            best = (features @ decision.theta["theta"]).argmax()
            numpy.append(perf_counter() - middle)
            ours.append(middle - start)
            if decision.index != best:
                raise SystemExit(f"The bandit chose row {decision.index}, but NumPy {best}.")
            bandit.tell(decision, rng.normal(features[best] @ truth))

    print(f"{options.actions:,} actions, {FEATURES} features, median of {options.rounds} rounds")
    print(f"Bandit.ask:         {1e3 * np.median(ours):.2f} ms")
    print(f"product and argmax: {1e3 * np.median(numpy):.2f} ms")
    print(f"ratio:              {np.median(ours) / np.median(numpy):.2f}")


if __name__ == "__main__":
    main()
