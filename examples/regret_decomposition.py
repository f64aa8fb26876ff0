"""Check Russo and Van Roy's Proposition 1 in simulation, for two confidence sequences.

Let U_t be any function of the history before round t. Thompson sampling's Bayesian regret is

    E Σ [U_t(A_t) − f(A_t)]  +  E Σ [f(A*) − U_t(A*)],

because its action A_t and the best action A* have the same distribution given that history. The
agent never sees U_t. A policy that plays at random is the control, for which the identity fails.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy import special

import pmbandit as pb

ARMS = 5


def build_model():
    with pm.Model() as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        won = pm.Data("won", np.zeros(0, dtype=int))
        p = pm.Beta("p", 1, 1, shape=ARMS)
        pm.Bernoulli("win", p[arm], observed=won)
    return model


def hoeffding(wins, plays, horizon):
    """A bound that fails with probability at most 1/T for a given arm and count of plays."""
    count = np.maximum(plays, 1)
    return np.minimum(wins / count + np.sqrt(np.log(horizon) / (2 * count)), 1)


def posterior_quantile(wins, plays, horizon):
    """A bound that is wrong a fifth of the time: the identity needs no coverage."""
    return special.betaincinv(1 + wins, 1 + plays - wins, 0.8)


SEQUENCES = {"Hoeffding bound": hoeffding, "80% posterior quantile": posterior_quantile}


def decompose(result, sequence):
    """Return the regret and the two terms as running totals, by trial and round."""
    is_played = result.action_arm.values[..., None] == np.arange(ARMS)
    is_won = is_played * result.outcome_won.values[..., None]
    # A round's bound may not use that round's own outcome.
    plays, wins = (each.cumsum(axis=1) - each for each in (is_played.astype(int), is_won))
    truth = result.truth_p.values[:, None]
    excess = sequence(wins, plays, result.sizes["round"]) - truth
    at_choice = (excess * is_played).sum(axis=-1)
    at_best = np.take_along_axis(excess, truth.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]
    return result.regret.values.cumsum(axis=1), at_choice.cumsum(axis=1), -at_best.cumsum(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--horizon", type=int, default=100)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--plot", default="regret_decomposition.png")
    parser.add_argument("--quick", action="store_true", help="a tiny run, as a check")
    options = parser.parse_args()
    if options.quick:
        options.horizon, options.trials = 50, 10

    result = pb.simulate(
        build_model(),
        {"arm": np.arange(ARMS)},
        policies={"thompson": "auto", "uniform": pb.policies.Uniform()},
        horizon=options.horizon,
        trials=options.trials,
        cores=options.cores,
        random_seed=1,
    )

    table, rounds = {}, np.arange(1, options.horizon + 1)
    figure, panels = plt.subplots(1, 2, figsize=(9.2, 3.6), sharey=True, layout="constrained")
    for ax, (name, sequence) in zip(panels, SEQUENCES.items(), strict=True):
        for policy in ("thompson", "uniform"):
            regret, first, second = decompose(result.sel(policy=policy), sequence)
            gap = pd.Series((first + second - regret)[:, -1])
            table[name, policy] = {
                "regret": regret[:, -1].mean(),
                "first": first[:, -1].mean(),
                "second": second[:, -1].mean(),
                "sum less regret": gap.mean(),
                "se": gap.sem(),
            }
            if policy == "thompson":
                ax.plot(rounds, first.mean(axis=0), label="Σ U(A) − f(A)")
                ax.plot(rounds, second.mean(axis=0), label="Σ f(A*) − U(A*)")
                ax.plot(rounds, (first + second).mean(axis=0), linewidth=4, label="their sum")
                ax.plot(rounds, regret.mean(axis=0), "k--", label="regret")
        ax.set(title=f"U: {name}", xlabel="rounds played")
    panels[0].set_ylabel("mean over trials")
    panels[1].legend(fontsize="small")
    print(pd.DataFrame(table).T.round(2).to_string())
    figure.savefig(options.plot)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
