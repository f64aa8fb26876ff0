"""A mixture of Student-t distributions that covers the posterior's regions and the prior."""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.streams import uniform

COMPONENT = np.dtype(
    [
        ("weight", float),
        ("log_peak", float),  # The log of the weight times the density at the centre.
        ("nu", float),
        ("spread", float),  # It multiplies the root of the covariance.
        ("redraw_chance", float),  # The chance that a discrete value is not the centre's.
    ]
)


class Mixture(NamedTuple):
    """One component for each region, and last, one as wide as the prior.

    A component's discrete values are those of its centre, except that each is drawn afresh from
    its range with a small chance.
    """

    centres: np.ndarray
    covariance_roots: np.ndarray
    inverse_covariance_roots: np.ndarray
    components: np.ndarray
    """Its dtype is `COMPONENT`."""

    @classmethod
    def of_metric(cls, covariance_root: np.ndarray) -> "Mixture":
        """Return a mixture without components, which only holds the metric for NUTS."""
        roots = np.array([covariance_root], order="C")
        return cls(np.empty((0, 0)), roots, np.empty((0, 0, 0)), np.empty(0, COMPONENT))


@inner(error_model="numpy")
def weigh_components(
    mixture: Mixture, axes: np.ndarray, position: np.ndarray, shares: np.ndarray
) -> float:
    """Return the log density of the first `len(shares)` components, and set their shares of it."""
    continuous, largest = mixture.inverse_covariance_roots.shape[1], -math.inf
    for number in range(len(shares)):
        centre, component = mixture.centres[number], mixture.components[number]
        inverse_root = mixture.inverse_covariance_roots[number]
        squares = 0.0
        for column in range(continuous):
            whitened = 0.0
            for index in range(continuous):
                whitened += (position[index] - centre[index]) * inverse_root[index, column]
            squares += whitened * whitened
        squares /= component["spread"] ** 2
        value = -0.5 * (component["nu"] + continuous) * math.log1p(squares / component["nu"])
        chance = component["redraw_chance"]
        for index in range(continuous, len(position)):
            lowest, highest = axes[index]["lowest"], axes[index]["highest"]
            if_redrawn = (lowest <= position[index] <= highest) / (highest - lowest + 1)
            if_kept = position[index] == centre[index]
            value += math.log(chance * if_redrawn + (1 - chance) * if_kept)
        shares[number] = component["log_peak"] + value
        largest = max(largest, shares[number])
    total = 0.0
    for number in range(len(shares)):
        # Where no component reaches, they all share alike.
        shares[number] = math.exp(shares[number] - largest) if largest > -math.inf else 1.0
        total += shares[number]
    for number in range(len(shares)):
        shares[number] /= total
    return largest + math.log(total)


@inner()
def pick(stream: np.ndarray, shares: np.ndarray) -> int:
    """Draw an index with the probabilities `shares`."""
    remaining = uniform(stream)
    for index in range(len(shares) - 1):
        remaining -= shares[index]
        if remaining < 0:
            return index
    return len(shares) - 1
