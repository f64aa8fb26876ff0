"""The UCI Mushroom bandit: eat each mushroom, or abstain.

Abstaining pays 0 and reveals nothing. Eating pays 5 if the mushroom is edible and -15 on average
if not, and reveals which it was. The data set is at https://doi.org/10.24432/C5959T.
"""

import argparse
import csv

import numpy as np
import pandas as pd
import pymc as pm

import pmbandit as pb

ACTIONS = {"eat": [0, 1]}
EDIBLE, POISONOUS = 5, -15


def read_mushrooms(path):
    """Return one-hot features, and whether each mushroom is edible. A header row is optional."""
    try:
        table = (
            pd.read_csv(path, sep=None, engine="python", header=None, dtype=str)
            .dropna(how="all")
            .dropna(how="all", axis=1)
        )
    except (OSError, ValueError, csv.Error) as error:
        raise SystemExit(f"Cannot read {path} as a CSV file: {error}") from None
    if table.iloc[0, 0] not in ("e", "p"):
        table = table.iloc[1:]
    if table.shape[1] != 23 or set(table.get(0, ())) != {"e", "p"} or table.isna().any(axis=None):
        raise SystemExit(
            f"After at most one header line, each line of {path} must have 23 values: "
            "e or p, and then the 22 features."
        )
    return pd.get_dummies(table.drop(columns=0)).to_numpy(float), (table[0] == "e").to_numpy(int)


def mushroom_model(feature_count):
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, feature_count)))
        eat = pm.Data("eat", np.zeros(0))
        edible = pm.Data("edible", np.zeros(0, dtype=int))
        logit = x @ pm.Normal("weights", 0, 1, shape=feature_count)
        pm.Bernoulli("is_edible", logit_p=logit, observed=edible)
        pm.Deterministic("value", eat * (POISONOUS + (EDIBLE - POISONOUS) * pm.math.sigmoid(logit)))
    return model


def mushroom_table(features, edible):
    return pb.LabeledTable(
        {"x": features},
        rewards={0: 0, 1: np.where(edible, EDIBLE, POISONOUS)},
        outcomes={1: {"edible": edible}},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the CSV file, with the class in its first column")
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--horizon", type=int, default=2000)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plot", default="mushroom.png")
    parser.add_argument("--quick", action="store_true", help="2 trials of 50 rounds")
    options = parser.parse_args()
    if options.quick:
        options.trials, options.horizon = 2, 50

    features, edible = read_mushrooms(options.path)
    result = pb.simulate(
        mushroom_model(features.shape[1]),
        ACTIONS,
        reward="value",
        environment=mushroom_table(features, edible),
        horizon=options.horizon,
        trials=options.trials,
        cores=options.cores,
        random_seed=options.seed,
    )
    print(f"{len(features):,} mushrooms, {features.shape[1]} features, {options.horizon:,} rounds")
    print(pb.summarize(result).drop(columns=["difference", "difference_se"]).round(1).to_string())
    pb.plot_regret(result).figure.savefig(options.plot, dpi=150)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
