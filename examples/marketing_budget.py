"""Split a weekly marketing budget over channels whose returns saturate.

Sales from a channel rise with its spend towards an unknown ceiling, at an unknown rate, and only
the total is seen. The reward is not linear, so each round is a search over a simplex.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import pmbandit as pb

CHANNELS = ["search", "social", "video", "radio"]
BUDGET = 10.0
TRUTH = {"ceiling": [14.0, 4.0, 7.0, 1.5], "scale": [5.0, 1.0, 3.0, 4.0]}


def build_model():
    with pm.Model(coords={"channel": CHANNELS}) as model:
        spend = pm.Data("spend", np.zeros((0, len(CHANNELS))))
        sales = pm.Data("sales", np.zeros(0))
        ceiling = pm.LogNormal("ceiling", np.log(5), 0.7, dims="channel")
        scale = pm.LogNormal("scale", np.log(3), 0.7, dims="channel")
        returns = ceiling * (1 - pm.math.exp(-spend / scale))
        pm.Normal("total", returns.sum(axis=1), 0.5, observed=sales)
    return model


class EvenSplit:
    """The baseline: the same spend on every channel, whatever happens."""

    def __init__(self, setting, rng):
        pass

    def choose(self, actions, context):
        return {"spend": np.full(actions.size, actions.total / actions.size)}

    def learn(self, observation):
        pass


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--horizon", type=int, default=104)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--plot", default="marketing_budget.png")
    parser.add_argument("--quick", action="store_true", help="a tiny run, as a check")
    options = parser.parse_args()
    if options.quick:
        options.horizon, options.trials = 10, 2

    result = pb.simulate(
        build_model(),
        pb.Simplex("spend", len(CHANNELS), total=BUDGET),
        truth=TRUTH,
        policies={"Thompson sampling": pb.policies.Thompson(), "even split": EvenSplit},
        horizon=options.horizon,
        trials=options.trials,
        cores=options.cores,
        random_seed=1,
    )
    print(pb.summarize(result)[["regret", "se", "ms_per_decision"]].round(2))
    thompson = result.sel(policy="Thompson sampling")
    last = thompson.action_spend.isel(round=-1).mean("trial").values
    print("Mean spend in the last week:", dict(zip(CHANNELS, last.round(1).tolist(), strict=True)))

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    pb.plot_regret(result, ax=left)
    pb.plots.plot_actions(thompson, ax=right)
    right.set_yticks(range(len(CHANNELS)), CHANNELS)
    right.set_ylabel("")
    figure.savefig(options.plot)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
