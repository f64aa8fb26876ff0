"""Thompson sampling for any PyMC model."""

from pmbandit import optimizers, plots, priors, theory
from pmbandit.actions import Box, Ellipsoid, Finite, Paths, Polytope, Product, Simplex, TopK
from pmbandit.bandit import Bandit
from pmbandit.caution import Caution
from pmbandit.decision import Decision
from pmbandit.errors import DataError, ModelError, PMBanditError, SamplerError, SamplerWarning
from pmbandit.plots import plot_regret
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
    "Ellipsoid",
    "Finite",
    "ModelError",
    "PMBanditError",
    "Paths",
    "Polytope",
    "Product",
    "Refit",
    "SamplerError",
    "SamplerWarning",
    "Simplex",
    "TopK",
    "optimizers",
    "plot_regret",
    "plots",
    "priors",
    "theory",
    "thompson_step",
]
