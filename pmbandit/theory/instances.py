"""The hard instances behind Grant and Leslie's lower bounds."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pmbandit.errors import DataError
from pmbandit.options import require_count, require_number
from pmbandit.theory.arrays import Floats, finite, round_counts

MOST_SMOOTHNESS = 20


@dataclass(frozen=True, kw_only=True)
class HardInstance:
    """A mean reward on [0, 1] that is flat but for one bump. Build it with `hard_instance`.

    With u = (x − `maximizer`) / `half_width`, the bump is `height` × (1 − abs(u)) for smoothness 0,
    which is equation 8, and `height` × (1 − u²)^(M + 1) for smoothness M above 0.
    """

    smoothness: int
    baseline: float
    height: float
    half_width: float
    maximizer: float

    @property
    def maximum(self) -> float:
        """The mean reward at `maximizer`."""
        return self.baseline + self.height

    def mean(self, x: ArrayLike) -> Floats:
        """Return the mean reward at each point of `x`."""
        points = finite("x", x)
        if ((points < 0) | (points > 1)).any():
            raise DataError("x must lie in [0, 1]. Rescale the actions to that interval.")
        u = np.minimum(np.abs(points - self.maximizer) / self.half_width, 1)
        bump = (1 - u**2) ** (self.smoothness + 1) if self.smoothness else 1 - u
        return self.baseline + self.height * bump


def hard_instance(
    horizon: int,
    *,
    smoothness: int = 0,
    lipschitz: float = 1.0,
    ceiling: float = 1.0,
    sigma: float = 1.0,
    maximizer: float = 0.5,
) -> HardInstance:
    """Return a member of F(C, M, L) whose bump is barely detectable in `horizon` rounds.

    There is room for K = 1/(2 × half-width) bumps, and a height of σ√(K/T) is one standard error
    when the rounds are shared among them. The bump is as narrow as the class allows at that
    height, so missing it costs order T^((M + 2)/(2M + 3)). At short horizons it is cut down to a
    half-width of 1/2 and a height of C/2.

    Parameters
    ----------
    horizon : int
        T.
    smoothness, lipschitz, ceiling
        M, L and C: values lie in [0, C], and derivatives 0 to M are L-Lipschitz. M is at most 20.
    sigma : float
        The standard deviation of the noise that will be added.
    maximizer : float
        Where the bump is. Draw it afresh for each trial, so that no policy can favour it.
    """
    order = require_count("smoothness", smoothness, 0, MOST_SMOOTHNESS) + 1
    maximizer = require_number("maximizer", maximizer, most=1, or_zero=True)
    lipschitz, baseline = (
        require_number("lipschitz", lipschitz),
        require_number("ceiling", ceiling) / 2,
    )
    error = require_number("sigma", sigma) / math.sqrt(2 * round_counts("horizon", horizon).item())

    # The highest derivative is the one that binds, since the peaks rise and the width is below 1.
    allowance = lipschitz / _peak_derivative(order)
    half_width = min(
        (error / allowance) ** (2 / (2 * order + 1)), (baseline / allowance) ** (1 / order), 0.5
    )
    return HardInstance(
        smoothness=order - 1,
        baseline=baseline,
        height=min(allowance * half_width**order, baseline),
        half_width=half_width,
        maximizer=maximizer,
    )


def _peak_derivative(order: int) -> float:
    """Return the largest size of the unit bump's derivative of order M + 1."""
    # By Rodrigues' formula it is 2ⁿ n! times a Legendre polynomial, which peaks at 1.
    return 1.0 if order == 1 else 2.0**order * math.factorial(order)
