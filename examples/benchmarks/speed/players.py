"""One round of each library, through its public API. A player is a function that plays it."""

import logging

import numpy as np
import pymc as pm
from pymc.model.transform.optimization import freeze_dims_and_data

import pmbandit as pb

logging.getLogger("pymc").setLevel(logging.CRITICAL)


def pmbandit(problem, rng, **options):
    actions = {problem.column: problem.actions}
    bandit = pb.Bandit(problem.model, actions, [], random_seed=rng, **options)

    def play():
        decision = bandit.ask()
        bandit.tell(decision, problem.outcome(decision.index, rng))

    play.bandit = bandit
    return play


def bayesianbandits(problem, rng, *, is_logistic):
    import bayesianbandits as bb

    if is_logistic:
        learner = bb.BayesianGLM(alpha=1 / 8, link="logit")
    else:
        learner = bb.NormalRegressor(alpha=0.1, beta=1.0)
    everything = problem.actions.T[None].copy()

    def featurize(context, tokens):
        return everything if len(tokens) == len(problem.actions) else everything[:, :, tokens]

    arms = [bb.Arm(token, learner=None) for token in range(len(problem.actions))]
    agent = bb.LipschitzContextualAgent(
        arms, bb.ThompsonSampling(), bb.FunctionArmFeaturizer(featurize), learner, random_seed=rng
    )
    context = np.ones((1, 1))

    def play():
        (index,) = agent.pull(context)
        agent.update(context, np.array([float(problem.outcome(index, rng))]))

    return play


def mabwiser(problem, rng):
    from mabwiser.mab import MAB, LearningPolicy

    agent = MAB(problem.actions.tolist(), LearningPolicy.ThompsonSampling(), seed=1)
    agent.fit([], [])

    def play():
        arm = agent.predict()
        agent.partial_fit([arm], [problem.outcome(arm, rng)])

    return play


def numpy_loop(problem, rng):
    precision, shift = np.eye(10) / 10, np.zeros(10)

    def play():
        covariance = np.linalg.inv(precision)
        theta = covariance @ shift + np.linalg.cholesky(covariance) @ rng.standard_normal(10)
        index = np.argmax(problem.actions @ theta)
        x = problem.actions[index]
        precision[:] += np.outer(x, x)
        shift[:] += x * problem.outcome(index, rng)

    return play


def as_data(problem, history):
    return {name: np.array(history[name].tolist()) for name in (problem.column, "y")}


def pm_sample(problem, history, rng, *, is_frozen=False):
    data = as_data(problem, history)
    options = {"progressbar": False, "compute_convergence_checks": False, "nuts_sampler": "pymc"}

    def play():
        pm.set_data(data, model=problem.model)
        model = freeze_dims_and_data(problem.model) if is_frozen else problem.model
        pm.sample(1, tune=200, chains=1, model=model, random_seed=rng.integers(2**31), **options)

    return play


def nutpie(problem, history, rng):
    import nutpie

    data = as_data(problem, history)
    pm.set_data(data, model=problem.model)
    compiled = nutpie.compile_pymc_model(problem.model)

    def play():
        options = {"draws": 1, "tune": 200, "chains": 1, "progress_bar": False}
        nutpie.sample(compiled.with_data(**data), seed=int(rng.integers(2**31)), **options)

    return play
