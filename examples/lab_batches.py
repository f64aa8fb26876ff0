"""A lab's batches of reactions, planned and recorded in a spreadsheet. The chemistry is made up.

The oven cannot be both hot and long, which is a known limit. The impurity must stay under 5%, which
is a limit to be learnt. Each week has eight distinct recipes. The technician sets the oven to whole
degrees, and the last result of each week comes a week late.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import pmbandit as pb

RECIPES = pb.Polytope(
    ["temperature", "minutes"],
    A_ub=[{"temperature": 1, "minutes": 2}],
    b_ub=[290],
    bounds={"temperature": (120, 220), "minutes": (10, 60)},
)
USUAL, LIMIT = {"temperature": 140, "minutes": 20}, 5.0
TRUTH = {"top": 90, "peak": (0.8, 0.75), "fall": (70, 45), "base": 0.3, "rise": (1.9, 0.9)}


def curves(temperature, minutes, top, peak, fall, base, rise):
    """Return the expected yield and the log of the typical impurity, both in per cent."""
    heat, time = (temperature - 120) / 100, (minutes - 10) / 50
    produced = top - fall[0] * (heat - peak[0]) ** 2 - fall[1] * (time - peak[1]) ** 2
    return produced, base + rise[0] * heat + rise[1] * time


def build_model():
    with pm.Model() as model:
        names = ("temperature", "minutes", "yield", "impurity")
        temperature, minutes, measured, impurity = (pm.Data(name, np.zeros(0)) for name in names)
        produced, log_impurity = curves(
            temperature,
            minutes,
            pm.Normal("top", 80, 10),
            pm.Normal("peak", 0.5, 0.3, shape=2),
            pm.LogNormal("fall", np.log(50), 0.5, shape=2),
            pm.Normal("base", 0, 0.5),
            pm.Gamma("rise", 3, 2, shape=2),
        )
        pm.Normal("weighed", pm.Deterministic("mean_yield", produced), 2, observed=measured)
        pm.LogNormal("assayed", log_impurity, 0.1, observed=impurity)
        pm.Deterministic("typical_impurity", pm.math.exp(log_impurity))
    return model


def fill_in(path, rng):
    """Do as the technician does: run the open recipes, and write down what came of them."""
    sheet = pd.read_csv(path)
    rows = sheet.index[sheet["outcome_yield"].isna()][:-1]
    sheet.loc[rows, "action_temperature"] = np.floor(sheet.loc[rows, "action_temperature"])
    recipes = sheet.loc[rows, ["action_temperature", "action_minutes"]].to_numpy()
    produced, log_impurity = curves(*recipes.T, **TRUTH)
    sheet.loc[rows, "outcome_yield"] = rng.normal(produced, 2).round(1)
    sheet.loc[rows, "outcome_impurity"] = rng.lognormal(log_impurity, 0.1).round(2)
    sheet.assign(notes="fine").to_csv(path, index=False)


def run(folder, weeks, seed):
    limit = pb.Constraint("typical_impurity", upper=LIMIT, probability=0.9)
    options = {"constraints": [limit], "storage": folder / "lab.db", "random_seed": seed}
    bandit = pb.Bandit(build_model(), RECIPES, reward="mean_yield", **options)
    path, rng = folder / "recipes.csv", np.random.default_rng(seed)
    for _ in range(weeks):
        bandit.ask_batch(8, distinct=True)
        bandit.sheet().to_csv(path, index=False)
        fill_in(path, rng)
        bandit.tell_table(pd.read_csv(path), override=True)  # Temperatures were rounded.
    return bandit


def best_safe_yield():
    temperature, minutes = np.meshgrid(np.linspace(120, 220, 501), np.linspace(10, 60, 501))
    produced, log_impurity = curves(temperature, minutes, **TRUTH)
    return produced[(np.exp(log_impurity) <= LIMIT) & (temperature + 2 * minutes <= 290)].max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weeks", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--report", default="lab_batches.html")
    parser.add_argument("--quick", action="store_true", help="one week, as a check")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bandit = run(Path(folder), 1 if options.quick else options.weeks, options.seed)
        history, advice = bandit.history, bandit.recommend()
        impurities = np.exp(curves(history["temperature"], history["minutes"], **TRUTH)[1])
        print(f"{(impurities > LIMIT).sum()} of {len(history)} runs broke the limit.")
        produced, log_impurity = curves(**advice.action, **TRUTH)
        print(
            "It recommends {temperature:.0f} degrees for {minutes:.0f} minutes,".format(
                **advice.action
            ),
            f"whose true yield is {produced:.1f}% and impurity {np.exp(log_impurity):.2f}%.",
            f"The best safe yield is {best_safe_yield():.1f}%.",
        )
        bandit.report(options.report, baseline=USUAL, title="Reaction recipes")
        print(f"Saved {options.report}")


if __name__ == "__main__":
    main()
