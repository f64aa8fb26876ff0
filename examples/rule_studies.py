"""The rules beside Thompson sampling: regret, a wrong horizon or prior, and finding the best arm.

The study `peer` needs `pip install ".[benchmarks]"`.
"""

import argparse

import numpy as np
import pandas as pd
import pymc as pm
from linear_experiment import draw_actions, linear_model
from scipy import stats

import pmbandit as pb
from pmbandit.policies import TunedUCB, WithRule
from pmbandit.rules import InformationDirected, Lookahead, Thompson, TopTwo

ROUNDS = 1000
CLOSE_MEANS = np.array([1, 0.8, 0.6, 0.4, 0.2])


def regrets(result):
    table = pb.summarize(result)
    table["q99"] = result["regret"].sum("round").quantile(0.99, "trial").to_series()
    return table[["regret", "se", "difference", "difference_se", "q99", "ms_per_decision"]]


def on_linear(simulate, policies):
    return regrets(simulate(linear_model(), pb.per_trial(draw_actions), policies=policies))


def linear(simulate):
    """Russo and Van Roy's linear experiment."""
    ucb = TunedUCB(prior_covariance=10, beta=6)
    return on_linear(simulate, {"tuned UCB": ucb, "Thompson": "auto", "Lookahead": Lookahead()})


def horizon(simulate):
    """The same, with a horizon that is wrong by a factor of 3."""
    wrong = {f"Lookahead({n})": Lookahead(horizon=n) for n in (ROUNDS // 3, 3 * ROUNDS)}
    return on_linear(simulate, {"Thompson": "auto", **wrong})


def prior(simulate):
    """The same, with a prior whose sd is wrong by a factor of 3."""
    policies = {}
    for name, factor in {"narrow": 1 / 3, "wide": 3}.items():
        for rule in (Thompson(), Lookahead()):
            policies[f"{type(rule).__name__}, {name}"] = WithRule(rule, model=linear_model(factor))
    return on_linear(simulate, policies)


def on_arms(simulate, policies):
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1, shape=10)[pm.Data("arm", np.zeros(0, dtype=int))]
        pm.Bernoulli("click", p, observed=pm.Data("y", np.zeros(0, dtype=int)))
    return regrets(simulate(model, {"arm": range(10)}, policies=policies))


def arms(simulate):
    """Ten Bernoulli arms with Beta(1, 1) priors."""
    rules = (Thompson(), InformationDirected(), Lookahead())
    return on_arms(simulate, {type(rule).__name__: rule for rule in rules})


class PeerPlayer:
    def __init__(self, setting, rng):
        import bayesianbandits as bb

        learners = [bb.DirichletClassifier({0: 1, 1: 1}) for _ in range(10)]
        arms = [bb.Arm(n, lambda p: p[..., 1], learner) for n, learner in enumerate(learners)]
        self.agent = bb.Agent(arms, bb.InformationDirectedSampling(), random_seed=rng)

    def choose(self, actions, context):
        return self.agent.pull()[0]

    def learn(self, observation):
        self.agent.update(np.array([int(observation.outcome["y"])]))


def peer(simulate):
    """The same arms, beside bayesianbandits' information-directed sampling."""
    return on_arms(simulate, {"pmbandit": InformationDirected(), "bayesianbandits": PeerPlayer})


def rounds_to_confidence(played, outcomes):
    """Return when the exact posterior first gives one arm a 99% chance of being the best."""
    chosen = played[:, None] == np.arange(len(CLOSE_MEANS))
    precisions = 1 + chosen.cumsum(axis=0)
    means, sds = (chosen * outcomes[:, None]).cumsum(axis=0) / precisions, precisions**-0.5
    leader = np.arange(len(means)), means.argmax(axis=1)
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    values = means[leader] + sds[leader] * nodes[:, None]
    below = stats.norm.cdf(values[..., None], means, sds)
    below[:, *leader] = 1
    is_sure = weights @ below.prod(axis=2) > 0.99 * weights.sum()
    return is_sure.argmax() + 1 if is_sure.any() else np.inf


def best_arm(simulate):
    """Rounds until 99% on the best of five arms, 0.2 noise sds apart, within 2,000."""
    with pm.Model() as model:
        mean = pm.Normal("mean", shape=5)[pm.Data("arm", np.zeros(0, dtype=int))]
        pm.Normal("reward", mean, 1, observed=pm.Data("y", np.zeros(0)))
    policies = {"Thompson": "auto", "TopTwo": TopTwo()}
    options = {"truth": {"mean": CLOSE_MEANS}, "simple_regret": False, "length": 2}
    result = simulate(model, range(5), policies=policies, record=["actions", "outcomes"], **options)
    runs = zip(policies, result["index"].values, result["outcome_y"].values, strict=True)
    rounds = pd.DataFrame({name: map(rounds_to_confidence, *run) for name, *run in runs})
    capped = rounds.clip(upper=result.sizes["round"])
    columns = {"median": rounds.median(), "mean, capped": capped.mean(), "se": capped.sem()}
    return pd.DataFrame(columns | {"never": np.isinf(rounds).sum()})


STUDIES = {study.__name__: study for study in (linear, horizon, prior, arms, peer, best_arm)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", nargs="+", choices=STUDIES)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--quick", action="store_true", help="linear: 2 trials of 20 rounds")
    options = parser.parse_args()
    trials, rounds = (2, 20) if options.quick else (options.trials, ROUNDS)

    def simulate(model, actions, *, length=1, record=(), **more):
        more |= {"record": record, "cores": options.cores, "random_seed": options.seed}
        return pb.simulate(model, actions, horizon=length * rounds, trials=trials, **more)

    for name in options.studies or (["linear"] if options.quick else STUDIES):
        table = STUDIES[name](simulate)
        print(f"\n{STUDIES[name].__doc__}\n{table.round(2).to_string()}", flush=True)


if __name__ == "__main__":
    main()
