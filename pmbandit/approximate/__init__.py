"""Approximate samplers, to compare with the exact ones. Each is a value for ``sampler=``."""

from pmbandit.approximate.bootstrap import Bootstrap
from pmbandit.approximate.langevin import Langevin
from pmbandit.approximate.laplace import Laplace
from pmbandit.approximate.variational import Variational
from pmbandit.samplers.functions import LogPosterior

__all__ = ["Bootstrap", "Langevin", "Laplace", "LogPosterior", "Variational"]
