"""Time one simulation on one core and on several, and check that the results are identical.

The timing on several cores includes starting the workers. Run it on an otherwise idle machine.
"""

import argparse
from time import perf_counter

import numpy as np
import pymc as pm

import pmbandit as pb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--horizon", type=int, default=1000)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="4 trials of 50 rounds")
    options = parser.parse_args()
    if options.quick:
        options.trials, options.horizon = 4, 50

    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 10)))
        y = pm.Data("y", np.zeros(0))
        theta = pm.Normal("theta", 0, np.sqrt(10), shape=10)
        pm.Normal("reward", x @ theta, 1, observed=y)
    actions = pb.per_trial(lambda rng: {"x": rng.uniform(-1, 1, (100, 10)) / np.sqrt(10)})

    def timed(cores, trials):
        started = perf_counter()
        result = pb.simulate(
            model, actions, horizon=options.horizon, trials=trials, cores=cores, random_seed=1
        )
        return result.drop_vars("seconds"), perf_counter() - started

    timed(1, 1)  # Compiles the model, and fills the disk cache.
    alone, seconds_alone = timed(1, options.trials)
    shared, seconds_shared = timed(options.cores, options.trials)
    print(f"1 core: {seconds_alone:.1f} s; {options.cores} cores: {seconds_shared:.1f} s")
    print(f"Speed-up: {seconds_alone / seconds_shared:.2f}")
    if not alone.identical(shared):
        raise SystemExit("The results differ.")
    print("The results are identical.")


if __name__ == "__main__":
    main()
