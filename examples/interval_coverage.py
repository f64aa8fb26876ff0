"""How often the intervals of `Bandit.evaluate` hold the truth, and their width beside `replay`'s.

Each run is Thompson sampling with a floor on five Bernoulli arms, in batches. With contexts, the
best arm differs between two segments. The wrong model ignores the segments, and has a firm prior
that is far too high.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm

import pmbandit as pb

RATES = np.array([[0.2, 0.25, 0.3, 0.4, 0.5], [0.55, 0.35, 0.3, 0.25, 0.2]])
ARMS, FLOOR, BATCH = {"arm": range(5)}, 0.02, 100
CASES = {"no contexts": (1, False), "contexts": (2, False), "wrong model": (2, True)}


@cache
def build_model(is_wrong):
    with pm.Model() as model:
        arm, segment, sold = (
            pm.Data(n, np.zeros(0, dtype=int)) for n in ("arm", "segment", "sold")
        )
        if is_wrong:
            rate = pm.Beta("p", 24, 6, shape=5)[arm] + 0 * segment
        else:
            rate = pm.Beta("p", 1, 1, shape=(2, 5))[segment, arm]
        pm.Bernoulli("purchase", rate, observed=sold)
    return model


class Follower:
    """A fixed policy, as `replay` takes one."""

    def __init__(self, chances, rng):
        self.chances, self.rng = chances, rng

    def choose(self, actions, context):
        return self.rng.choice(5, p=self.chances[int(context["segment"])])

    def learn(self, observation):
        pass


def one_run(segments, is_wrong, rounds, seed):
    rng, model, rates = np.random.default_rng(seed), build_model(is_wrong), RATES[:segments]
    bandit = pb.Bandit(model, ARMS, floor=FLOOR, propensities=200, random_seed=rng)
    for _ in range(rounds // BATCH):
        contexts = rng.integers(segments, size=BATCH)
        made = bandit.ask_batch({"segment": contexts})
        bandit.tell_batch(made, rng.binomial(1, rates[contexts, [each.index for each in made]]))
    tables = {
        "uniform": np.full(rates.shape, 0.2),
        "best": np.eye(5)[rates.argmax(axis=1)],
        "middling arm": np.eye(5)[[2] * segments],
    }
    found = bandit.evaluate(
        {n: lambda context, t=t: t[int(context["segment"])] for n, t in tables.items()}
    )
    log = bandit.history.assign(propensity=bandit.decisions["propensity"].to_numpy())
    players = {n: lambda _, rng, t=t: Follower(t, rng) for n, t in tables.items()}
    replayed = pb.replay(model, ARMS, log, policies=players, random_seed=rng)
    truth = [(table * rates).sum(axis=1).mean() for table in tables.values()]
    columns = {
        "coverage": (found["lower"] <= truth) & (found["upper"] >= truth),
        "width": found["upper"] - found["lower"],
        "replay's width": replayed["upper"] - replayed["lower"],
    }
    return pd.DataFrame(columns)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="two short runs of one case")
    options = parser.parse_args()
    runs, rounds = (2, 200) if options.quick else (options.runs, options.rounds)
    warnings.simplefilter("ignore", pb.ReplayWarning)
    for name, case in [*CASES.items()][: 1 if options.quick else None]:
        found = pd.concat(one_run(*case, rounds, [options.seed, run]) for run in range(runs))
        table = found.groupby("policy", sort=False).mean()
        table["ratio"] = table["width"] / table["replay's width"]
        print(f"\n{name}\n{table.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
