"""The numerical searches that action sets are maximised by."""

from pmbandit.optimizers.named import auto, global_search, gradient_search, linear_program, thorough
from pmbandit.optimizers.protocol import Objective, Optimizer

__all__ = [
    "Objective",
    "Optimizer",
    "auto",
    "global_search",
    "gradient_search",
    "linear_program",
    "thorough",
]
