"""Thompson sampling for any PyMC model."""

from pmbandit import optimizers, priors, theory
from pmbandit.actions import Box, Finite
from pmbandit.bandit import Bandit
from pmbandit.caution import Caution
from pmbandit.decision import Decision
from pmbandit.errors import DataError, ModelError, PMBanditError, SamplerError, SamplerWarning
from pmbandit.samplers import NUTS, SMC, Refit
from pmbandit.step import thompson_step

__all__ = [
    "NUTS",
    "SMC",
    "Bandit",
    "Box",
    "Caution",
    "DataError",
    "Decision",
    "Finite",
    "ModelError",
    "PMBanditError",
    "Refit",
    "SamplerError",
    "SamplerWarning",
    "optimizers",
    "priors",
    "theory",
    "thompson_step",
]
