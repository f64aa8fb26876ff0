"""Find a dose with caution (Russo and Van Roy, 2014, Example 2).

A drug's benefit saturates while its harm keeps growing, and each patient's net response is seen.
Plain Thompson sampling tries a high dose whenever one draw favours it. With `caution=`, a dose is
allowed only once its lower credible bound is near the best such bound. The problem is made up.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import pmbandit as pb

DOSES = {"dose": np.linspace(0, 1, 11)}
HARMFUL = -0.5
"""An expected response below this counts as harm. No treatment gives 0."""


def build_model():
    with pm.Model() as model:
        dose = pm.Data("dose", np.zeros(0))
        response = pm.Data("response", np.zeros(0))
        benefit = pm.LogNormal("benefit", np.log(2), 0.4)
        half_dose = pm.LogNormal("half_dose", np.log(0.4), 0.5)
        harm = pm.LogNormal("harm", np.log(1.5), 1.2)
        net = benefit * dose / (half_dose + dose) - harm * dose**3
        pm.Normal("net_response", net, 0.5, observed=response)
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=30)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--slack", type=float, default=0.3)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--plot", default="dose_finding.png")
    parser.add_argument("--quick", action="store_true", help="a tiny run, as a check")
    options = parser.parse_args()
    if options.quick:
        options.patients, options.trials = 8, 3

    caution = pb.Caution(options.slack, draws=100)
    result = pb.simulate(
        build_model(),
        DOSES,
        policies={"plain": "auto", "cautious": pb.policies.Thompson(caution=caution)},
        horizon=options.patients,
        trials=options.trials,
        cores=options.cores,
        random_seed=1,
    )
    table = pb.summarize(result)[["regret", "se", "difference", "difference_se", "worst"]]
    harmed = (result.reward < HARMFUL).sum(["trial", "round"]).to_pandas()
    lowest = result.reward.min(["trial", "round"]).to_pandas()
    print(table.assign(patients_harmed=harmed, lowest_response=lowest).round(2).to_string())

    figure, panels = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    for panel, name in zip(panels, table.index, strict=True):
        pb.plots.plot_actions(result.sel(policy=name), ax=panel).set(title=name, xlabel="patient")
    figure.savefig(options.plot)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
