"""f_θ and an action set in, an action out."""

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
