"""f_θ and an action set in, an action out."""

from pmbandit.optimizers.default import maximize
from pmbandit.optimizers.protocol import Objective, Optimizer

__all__ = ["Objective", "Optimizer", "maximize"]
