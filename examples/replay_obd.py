"""Value policies on a log from the Open Bandit Dataset, with a hierarchical click model.

The log (Saito, Aihara, Matsutani and Narita, 2020; github.com/st-tech/zr-obp) shows one of 34 items
in each of 10,000 impressions, with its propensity. `evaluate` uses every row to value fixed
policies. `replay` can judge one that learns, but keeps only about one row in 34.

    python examples/replay_obd.py path/to/men_random.csv

Without a path, a log of the same shape is simulated.
"""

import argparse
import csv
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


def read_log(path, rows):
    try:
        return pd.read_csv(path, sep=None, engine="python", nrows=rows)
    except (OSError, ValueError, csv.Error) as error:
        raise SystemExit(f"Cannot read {path} as a CSV file in UTF-8: {error}") from None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", help="a CSV file of the dataset")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    rows = 1000 if options.quick else options.rows

    if options.path:
        log = read_log(options.path, rows)
    else:
        print("No file was given, so the log is simulated.")
        log = simulated_log(rows, np.random.default_rng([options.seed, 1]))
    fixed = {
        "uniform": pb.policies.Uniform(),
        "even items": [(item % 2 == 0) / (ITEMS // 2) for item in range(ITEMS)],
        "item 0": 0,
    }
    arguments = click_model(), {"item_id": range(ITEMS)}, log
    settings = {"propensity": "propensity_score", "random_seed": options.seed}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", pb.ReplayWarning)
        try:
            values = pb.evaluate(*arguments, policies=fixed, **settings)
        except pb.DataError as error:
            raise SystemExit(f"Cannot use {options.path}. {error}") from None
        replayed = pb.replay(*arguments, policies={"thompson": "auto"}, **settings)
    print(f"{len(log):,} impressions\n{values.round(4).to_string()}\n\n{replayed.round(4)}")
    for warning in caught:
        print(warning.message)


if __name__ == "__main__":
    main()
