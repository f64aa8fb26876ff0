"""Find the best dose that is safe. The problem is made up.

A drug's benefit saturates while its toxicity keeps growing, and both are measured in each patient.
Plain Thompson sampling heads for the dose with the best net effect, whatever its toxicity. A
constraint keeps to the doses that are under a limit: under the drawn θ, or with probability 0.9.
Caution (Russo and Van Roy, 2014, Example 2) knows no limit, and avoids what might turn out badly.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import pmbandit as pb

DOSES, LIMIT = np.linspace(0, 1, 41), 0.3


def effects(dose, benefit, half_dose, harm):
    """Return the expected relief and toxicity."""
    return benefit * dose / (half_dose + dose), harm * dose**2


def build_model():
    with pm.Model() as model:
        dose, felt, marker = (pm.Data(name, np.zeros(0)) for name in ("dose", "felt", "marker"))
        relief, toxicity = effects(
            dose,
            pm.LogNormal("benefit", np.log(2), 0.4),
            pm.LogNormal("half_dose", np.log(0.4), 0.5),
            pm.LogNormal("harm", np.log(1.5), 0.8),
        )
        pm.Normal("relief", relief, 0.5, observed=felt)
        pm.Normal("measured", pm.Deterministic("toxicity", toxicity), 0.1, observed=marker)
        pm.Deterministic("net", relief - 0.5 * toxicity)
    return model


def study(patients, trials, cores):
    """Return the simulation, and its table with doses as shares of the best safe one."""
    drawn = pb.Constraint("toxicity", upper=LIMIT, probability="drawn")
    policies = {
        "plain": pb.policies.Thompson(constraints=[]),
        "cautious": pb.policies.Thompson(constraints=[], caution=pb.Caution(0.1, draws=100)),
        "limit under θ": pb.policies.Thompson(constraints=drawn),
        "limit at 0.9": "auto",
    }
    result = pb.simulate(
        build_model(),
        {"dose": DOSES},
        reward="net",
        constraints=[pb.Constraint("toxicity", upper=LIMIT, probability=0.9)],
        policies=policies,
        horizon=patients,
        trials=trials,
        cores=cores,
        random_seed=1,
    )
    truths = [result[f"truth_{name}"].values for name in ("benefit", "half_dose", "harm")]
    relief, toxicity = effects(DOSES[:, None], *truths)
    best = DOSES[np.where(toxicity <= LIMIT, relief - 0.5 * toxicity, -np.inf).argmax(axis=0)]
    shares = (result["action_dose"] / best[:, None]).mean("trial").to_pandas()
    table = pb.summarize(result)[["regret", "se", "violations", "violations_se"]]
    return result, table.assign(first=shares[0], last_ten=shares.iloc[:, -10:].mean(axis=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=30)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--plot", default="dose_finding.png")
    parser.add_argument("--quick", action="store_true", help="a tiny run, as a check")
    options = parser.parse_args()
    if options.quick:
        options.patients, options.trials = 8, 3

    result, table = study(options.patients, options.trials, options.cores)
    print(table.round(3).to_string())
    print("The last two columns are doses, as shares of the best safe one.")
    figure, panels = plt.subplots(2, 2, figsize=(10, 6.4), layout="constrained")
    for panel, name in zip(panels.flat, table.index, strict=True):
        pb.plots.plot_actions(result.sel(policy=name), ax=panel).set(title=name, xlabel="patient")
    figure.savefig(options.plot)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
