"""Thompson sampling for any PyMC model."""

from pmbandit import optimizers, plots, policies, priors, theory
from pmbandit.actions import Box, Ellipsoid, Finite, Paths, Polytope, Product, Simplex, TopK
from pmbandit.bandit import Bandit
from pmbandit.decision import Decision
from pmbandit.errors import (
    DataError,
    ModelError,
    PMBanditError,
    ReplayWarning,
    SamplerError,
    SamplerWarning,
    SimulationWarning,
    StorageError,
)
from pmbandit.evaluation.calibrate import calibrate
from pmbandit.evaluation.feedback import Feedback
from pmbandit.evaluation.instances import hard_environment
from pmbandit.evaluation.labelled import LabelledTable
from pmbandit.evaluation.replay import replay
from pmbandit.evaluation.simulation import simulate
from pmbandit.evaluation.sources import per_trial
from pmbandit.evaluation.summary import summarize
from pmbandit.evaluation.tabulate import tabulate_prior
from pmbandit.live.caution import Caution
from pmbandit.live.reports import Recommendation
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
    "Feedback",
    "Finite",
    "LabelledTable",
    "ModelError",
    "PMBanditError",
    "Paths",
    "Polytope",
    "Product",
    "Recommendation",
    "Refit",
    "ReplayWarning",
    "SamplerError",
    "SamplerWarning",
    "Simplex",
    "SimulationWarning",
    "StorageError",
    "TopK",
    "calibrate",
    "hard_environment",
    "optimizers",
    "per_trial",
    "plot_regret",
    "plots",
    "policies",
    "priors",
    "replay",
    "simulate",
    "summarize",
    "tabulate_prior",
    "theory",
    "thompson_step",
]
