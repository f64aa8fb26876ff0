"""What `simulate` compares: Thompson sampling and its baselines."""

from pmbandit.policies.glm import GLMUCB
from pmbandit.policies.independent import IndependentThompson, IndependentUCB
from pmbandit.policies.linear import (
    GaussianUCB,
    LinearGaussianUCB,
    LinearThompson,
    LinearUCB,
    TunedUCB,
)
from pmbandit.policies.protocol import Observation, Player, Policy, Setting
from pmbandit.policies.ruled import BayesUCB, Greedy, Laplace, Thompson, WithRule
from pmbandit.policies.uniform import Uniform
from pmbandit.policies.zooming import Zooming

__all__ = [
    "GLMUCB",
    "BayesUCB",
    "GaussianUCB",
    "Greedy",
    "IndependentThompson",
    "IndependentUCB",
    "Laplace",
    "LinearGaussianUCB",
    "LinearThompson",
    "LinearUCB",
    "Observation",
    "Player",
    "Policy",
    "Setting",
    "Thompson",
    "TunedUCB",
    "Uniform",
    "WithRule",
    "Zooming",
]
