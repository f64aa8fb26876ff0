"""Small pieces that the tests of `simulate` and of its policies share."""

import numpy as np

import pmbandit as pb
from tests.zoo import ZOO

RATES = np.array([0.3, 0.45, 0.35, 0.55, 0.2])
LABELS = np.array(["control", "blue", "green", "large", "video"])
FEATURES = np.random.default_rng(0).uniform(-1, 1, (20, 10)) / np.sqrt(10)
UNIFORM = {"uniform": pb.policies.Uniform()}


def run(model, actions, **options):
    defaults = {"horizon": 20, "cores": 1, "progressbar": False, "random_seed": 1}
    return pb.simulate(model, actions, **defaults | options)


def arms(actions=None, **options):
    """Simulate five Bernoulli arms."""
    problem = ZOO["beta_arms"]()
    return run(problem.model, problem.actions if actions is None else actions, **options)


def pricing(actions=None, **options):
    problem = ZOO["pricing"]()
    actions = problem.actions if actions is None else actions
    return run(problem.model, actions, reward="revenue", **options)


def counts(*successes_and_failures):
    """A history for `arms`, from a pair for each arm."""
    return [
        {"arm": arm, "converted": converted}
        for arm, (successes, failures) in enumerate(successes_and_failures)
        for converted in [1] * successes + [0] * failures
    ]


class Spy:
    """A uniform policy that notes what it is shown, and after how many decisions."""

    def __init__(self):
        self.shown, self.heard = [], []

    def __call__(self, setting, rng):
        self.setting, self.rng = setting, rng
        return self

    def choose(self, actions, context):
        self.shown.append((actions, context))
        return actions.sample(self.rng)

    def learn(self, observation):
        self.heard.append((len(self.shown), observation))


def always(answer):
    class Always:
        def __init__(self, setting, rng):
            pass

        def choose(self, actions, context):
            return answer

        def learn(self, observation):
            pass

    return Always
