"""A compiled model and rows in; θ out."""

from pmbandit.samplers.nuts import NUTS
from pmbandit.samplers.refit import Refit
from pmbandit.samplers.smc import SMC

__all__ = ["NUTS", "SMC", "Refit"]
