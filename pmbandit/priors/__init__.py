"""Priors that are easy to get wrong by hand. Each is ordinary PyMC, for use inside a model."""

from pmbandit.priors.gaussian import gaussian_process
from pmbandit.priors.smooth import smooth_function
from pmbandit.priors.sparse import horseshoe

__all__ = ["gaussian_process", "horseshoe", "smooth_function"]
