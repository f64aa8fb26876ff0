"""How often the check fails on right models, and how often on wrong ones.

python -m tests.reports.check_rates --seed 1
"""

import argparse
import warnings
from collections import Counter
from functools import cache, partial

import numpy as np
import pymc as pm
from scipy.special import expit, logit

import pmbandit as pb
from pmbandit.actions import Choice
from pmbandit.evaluation.environments.kinds import draw_truth
from pmbandit.model import compile_model
from pmbandit.problem import Problems
from pmbandit.rows.reader import to_frame
from tests.models import beta_arms, linear
from tests.zoo import ZOO
from tests.zoo.play import a_context

KINDS = (
    *("beta_arms", "logistic", "poisson", "negative_binomial", "binomial", "student_t"),
    *("hierarchical", "pricing", "censored_weibull", "click_and_spend"),
)


def right_model(kind, rng, batches=30, size=10):
    """Play a model of the zoo against a truth from its own prior."""
    problem = ZOO[kind]()
    model = compile_model(problem.model, problem.reward)
    truth, problems = draw_truth(model, {}, [], rng)[0], Problems(model, problem.actions)
    bandit = pb.Bandit(model, problem.actions, [], random_seed=rng)
    outcomes = [column.name for column in model.schema.outcomes]
    for _ in range(batches):
        made = bandit.ask_batch([a_context(problem, rng) or {} for _ in range(size)])
        rows = np.vstack([problems(d.context).rows(Choice(dict(d.action), d.index)) for d in made])
        bandit.tell_batch(
            made, to_frame(model.schema, model.draw_outcomes(truth, rows, rng))[outcomes]
        )
    return bandit


@cache
def unknown_noise():
    with pm.Model() as model:
        mean = pm.Data("x", np.zeros((0, 10))) @ pm.Normal("theta", 0, np.sqrt(10), shape=10)
        pm.Normal("reward", mean, pm.HalfNormal("sigma", 2), observed=pm.Data("y", np.zeros(0)))
    return model


def linear_world(rng, *, model=linear, spread=1.0, degrees=np.inf, bend=0.0, rounds=300):
    """Russo and Van Roy's experiment, in which θ may be wider, or the noise or the mean other."""
    features = rng.uniform(-1, 1, (100, 10)) / np.sqrt(10)
    means = features @ rng.normal(0, spread * np.sqrt(10), 10)
    means += bend * 10 * features[:, 0] ** 2
    bandit = pb.Bandit(model(), {"x": features}, random_seed=rng)
    for _ in range(rounds):
        decision = bandit.ask()
        noise = rng.standard_t(degrees) if degrees < np.inf else rng.normal()
        bandit.tell(decision, means[decision.index] + noise)
    return bandit


def beta_world(rng, *, rise=0.0, fall=0.0, batches=100):
    """Three arms over 10,000 rounds. All log odds rise steadily, or the best arm's fall halfway."""
    bandit, log_odds = pb.Bandit(beta_arms(), [*"ABC"], random_seed=rng), logit(rng.random(3))
    for share in np.linspace(0, 1, batches):
        now = log_odds + rise * share - fall * (share > 0.5) * (log_odds == log_odds.max())
        made = bandit.ask_batch(100, draws=100)
        bandit.tell_batch(made, rng.binomial(1, expit(now)[[each.index for each in made]]))
    return bandit


WORLDS = {
    **{f"right: {kind}": partial(right_model, kind) for kind in KINDS},
    "right: linear": linear_world,
    "right: 10,000 rounds": beta_world,
    "a prior 3 times too narrow": partial(linear_world, spread=3),
    "Student-t(3) noise, for a Normal with sd 1": partial(linear_world, degrees=3),
    "the same, for a Normal with unknown sd": partial(linear_world, degrees=3, model=unknown_noise),
    "all log odds rise by 0.5": partial(beta_world, rise=0.5),
    "the best arm's log odds fall by 0.5": partial(beta_world, fall=0.5),
    "a missing quadratic term": partial(linear_world, bend=2),
}


def alarms(world, runs, seed):
    """Count the runs whose last check failed, those that ever warned, and the tests at fault."""
    counts = Counter(failed=0, warned=0)
    for run in range(runs):
        with warnings.catch_warnings(record=True, action="always") as caught:
            check = world(np.random.default_rng([seed, run])).check()
        counts.update(
            failed=not check.passed, warned=pb.ModelWarning in [w.category for w in caught]
        )
        counts.update(each.test for each in check.failures)
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", help="parts of the names of those to run")
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name, world in WORLDS.items():
        if any(part in name for part in options.worlds or [""]):
            print(
                f"{name}, {options.runs} runs: {dict(alarms(world, options.runs, options.seed))}",
                flush=True,
            )
