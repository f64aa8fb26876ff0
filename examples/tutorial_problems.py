"""Four problems of "A Tutorial on Thompson Sampling" (Russo and others, 2018).

Each function returns the arguments of `simulate`. The sizes are smaller than the tutorial's.
"""

import argparse
from functools import partial
from itertools import product

import numpy as np
import pymc as pm

import pmbandit as pb


def cascade(items=30, shown=5):
    """A user reads down a list, and leaves at the first click. Later items are not seen."""
    with pm.Model() as model:
        slate, clicks = (pm.Data(name, np.zeros((0, shown), int)) for name in ("slate", "clicks"))
        attraction = pm.Beta("attraction", 1, 10, shape=items)[slate]
        pm.Bernoulli("click", attraction, observed=clicks)
        pm.Deterministic("any_click", 1 - (1 - attraction).prod(axis=1))

    def user(attractions, columns, rng):
        chances = attractions[columns["slate"]]
        clicks = rng.random(chances.shape) < chances
        return 1 - (1 - chances).prod(axis=1), np.where(clicks.cumsum(1) > clicks, np.nan, clicks)

    users = pb.per_trial(lambda rng: partial(user, rng.beta(1, 10, items)))
    actions = pb.Rankings("slate", items, shown)
    return {"model": model, "actions": actions, "reward": "any_click", "environment": users}


def assortment(size=5, noise=0.2):
    """Each product on offer changes the demand for the others. The rest show no demand."""
    sds, subsets = np.where(np.eye(size), 1, 0.2**0.5), [*product([0, 1], repeat=size)][1:]
    with pm.Model() as model:
        offered, demands = (pm.Data(name, np.zeros((0, size))) for name in ("offered", "demands"))
        logs = offered @ pm.Normal("effects", 0, sds).T
        pm.LogNormal("demand", logs, noise, observed=demands)
        pm.Deterministic("profit", (offered * pm.math.exp(logs + noise**2 / 2)).mean(axis=1))

    def market(effects, columns, rng):
        offered, logs = columns["offered"], columns["offered"] @ effects.T
        demands = np.where(offered, rng.lognormal(logs, noise), np.nan)
        return (offered * np.exp(logs + noise**2 / 2)).mean(axis=1), demands

    markets = pb.per_trial(lambda rng: partial(market, rng.normal(0, sds)))
    actions = {"offered": subsets}
    return {"model": model, "actions": actions, "reward": "profit", "environment": markets}


def binary_path(side=3):
    """A driver crosses a grid, and says only whether the route was a good one."""
    steps = product(range(side + 1), range(side + 1), [(0, 1), (1, 0)])
    edges = [((x, y), (x + dx, y + dy)) for x, y, (dx, dy) in steps if max(x + dx, y + dy) <= side]
    with pm.Model() as model:
        path = pm.Data("path", np.zeros((0, len(edges))))
        time = path @ pm.Gamma("times", 2, 2, shape=len(edges))
        pm.Bernoulli("liked", logit_p=2 * side - time, observed=pm.Data("rating", np.zeros(0, int)))
    actions = pb.Paths(edges, source=(0, 0), target=(side, side), column="path")
    return {"model": model, "actions": actions}


def drifting(arms=3, fading=0.01, horizon=1000):
    """Each arm's rate is drawn afresh now and then. Old rows count for less by `fading` a round."""
    with pm.Model() as model:
        rates = pm.Beta("rates", 1, 1, shape=arms)[pm.Data("arm", np.zeros(0, int))]
        pm.Bernoulli("win", rates, observed=pm.Data("won", np.zeros(0, int)))

    def rates_by_round(rng):
        spells = (rng.random((horizon, arms)) < fading).cumsum(axis=0)
        return [{"rates": each} for each in rng.random((horizon + 1, arms))[spells, range(arms)]]

    forgetful = pb.policies.Thompson(half_life=-1 / np.log2(1 - fading))
    policies = {"thompson": forgetful, "never forgets": "auto"}
    truth = pb.per_trial(rates_by_round)
    return {"model": model, "actions": range(arms), "truth": truth, "policies": policies}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few short trials")
    horizon, trials = (10, 2) if parser.parse_args().quick else (500, 20)
    for problem in (cascade, assortment, binary_path, drifting):
        arguments = problem()
        policies = arguments.pop("policies", {"thompson": "auto"})
        policies["uniform"] = pb.policies.Uniform()
        result = pb.simulate(
            **arguments, policies=policies, horizon=horizon, trials=trials, random_seed=1
        )
        print(f"\n{problem.__name__}, {horizon} rounds")
        print(pb.summarize(result)[["regret", "se", "ms_per_decision"]].round(2))


if __name__ == "__main__":
    main()
