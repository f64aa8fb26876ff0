"""Langevin Monte Carlo, after section 5.3 of Russo and others (2018)."""

from dataclasses import dataclass

import numpy as np

from pmbandit.approximate.laplace import normal_at_mode
from pmbandit.options import require_count, require_flag, require_number
from pmbandit.samplers.functions import LogPosterior


@dataclass(frozen=True, kw_only=True)
class Langevin:
    """Take noisy gradient steps from the last draw.

    Parameters
    ----------
    step_size
        Each step adds this times the gradient, and normal noise of twice this variance.
    steps
        The number of steps in a draw.
    metropolis
        Whether each step is accepted or rejected, so that many steps would give an exact draw.
        Without that, draws are too wide by about a quarter of `step_size`, as a share of their sd.
    precondition
        Whether steps are taken in the coordinates that the Laplace approximation whitens, where
        one step size suits any number of rows. A draw that new rows have left far behind then
        starts from that approximation.
    """

    step_size: float = 0.1
    steps: int = 50
    metropolis: bool = False
    precondition: bool = True

    def __post_init__(self) -> None:
        require_number("step_size", self.step_size)
        require_count("steps", self.steps, 1)
        require_flag("metropolis", self.metropolis)
        require_flag("precondition", self.precondition)

    def __call__(
        self, target: LogPosterior, position: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        factor, spread = np.eye(target.size), np.sqrt(2 * self.step_size)
        value, gradient = target.logp_and_grad(position)
        if self.precondition:
            mode, factor, _ = normal_at_mode(target, position)
            if target.logp_and_grad(mode)[0] - value > 2 * target.size + 10:
                position = mode  # From a steep place, a step would overshoot or be rejected.
                value, gradient = target.logp_and_grad(position)

        for noise in rng.standard_normal((self.steps, target.size)):
            step = self.step_size * gradient @ factor + spread * noise
            proposal = position + factor @ step
            proposed_value, proposed_gradient = target.logp_and_grad(proposal)
            is_accepted = np.isfinite(proposed_value)
            if is_accepted and self.metropolis:
                noise_back = (step + self.step_size * proposed_gradient @ factor) / spread
                with np.errstate(over="ignore"):
                    correction = (noise @ noise - noise_back @ noise_back) / 2
                is_accepted = -rng.exponential() < proposed_value - value + correction
            if is_accepted:
                position, value, gradient = proposal, proposed_value, proposed_gradient
        return position
