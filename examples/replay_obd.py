"""Replay a hierarchical click model over a log from the Open Bandit Dataset.

The log (Saito, Aihara, Matsutani and Narita, 2020; github.com/st-tech/zr-obp) shows one of 34
items at random in each of 10,000 impressions. About one row in 34 counts for a policy, and one
impression in 200 is clicked, so the finding is that this log cannot rank policies.

    python examples/replay_obd.py path/to/men_random.csv

Without a path, a log of the same shape is simulated.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import pymc as pm

import pmbandit as pb

ITEMS = 34


def click_model():
    with pm.Model() as model:
        item = pm.Data("item_id", np.zeros(0, dtype=int))
        position = pm.Data("position", np.zeros(0))
        click = pm.Data("click", np.zeros(0, dtype=int))
        base = pm.Normal("base", -5, 1)
        spread = pm.HalfNormal("spread", 0.5)
        offset = pm.Normal("offset", shape=ITEMS)
        slope = pm.Normal("slope", 0, 0.3)
        appeal = base + spread * offset[item] + slope * (position - 2)
        pm.Bernoulli("clicked", logit_p=appeal, observed=click)
    return model


def simulated_log(rows, rng):
    return pd.DataFrame(
        {
            "item_id": rng.integers(ITEMS, size=rows),
            "position": rng.integers(1, 4, size=rows),
            "click": rng.binomial(1, 0.005, size=rows),
            "propensity_score": 1 / ITEMS,
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", help="a CSV file of the dataset")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    rows = 1000 if options.quick else options.rows

    if options.path:
        log = pd.read_csv(options.path, nrows=rows)
    else:
        print("No file was given, so the log is simulated.")
        log = simulated_log(rows, np.random.default_rng([options.seed, 1]))
    print(f"{len(log):,} impressions, {log['click'].sum()} clicks")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", pb.ReplayWarning)
        result = pb.replay(
            click_model(),
            {"item_id": range(ITEMS)},
            log,
            propensity="propensity_score",
            policies={"thompson": "auto", "uniform": pb.policies.Uniform()},
            random_seed=options.seed,
        )
    print(result.round(4))
    for warning in caught:
        print(warning.message)


if __name__ == "__main__":
    main()
