"""The basis of the Gaussian process, in units where the domain is the unit cube."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
import scipy  # It loads each subpackage at first use.

# The share of the variance that the basis may miss at the shortest lengthscale, and the
# correlation that may leak around the period at the longest.
TOLERANCE = 0.02
MAX_BASIS_SIZE = 2000


@dataclass(frozen=True)
class Kernel:
    """A stationary kernel with unit lengthscale.

    Attributes
    ----------
    log_spectrum
        The log spectral density, up to a constant, from the squared frequency and the dimension.
    bandwidth
        From the dimension, the frequency beyond which `TOLERANCE` of the variance lies.
    reach
        The distance at which the correlation has fallen to `TOLERANCE`.
    """

    log_spectrum: Callable[[Any, int], Any]
    bandwidth: Callable[[int], float]
    reach: float


# The spectra are a standard normal and a Student-t with five degrees of freedom.
KERNELS = {
    "expquad": Kernel(
        log_spectrum=lambda squared, dimensions: -squared / 2,
        bandwidth=lambda dimensions: np.sqrt(scipy.stats.chi2.isf(TOLERANCE, dimensions)),
        reach=2.8,
    ),
    "matern52": Kernel(
        log_spectrum=lambda squared, dimensions: -(5 + dimensions) / 2 * pt.log1p(squared / 5),
        bandwidth=lambda dimensions: np.sqrt(
            dimensions * scipy.stats.f.isf(TOLERANCE, dimensions, 5)
        ),
        reach=3.2,
    ),
}


def frequencies(kernel: Kernel, shortest: np.ndarray, longest: np.ndarray) -> np.ndarray | None:
    """Return the frequencies, one a row, that represent `kernel` over a range of lengthscales.

    They are the points of a lattice inside an ellipsoid, so each comes with its negative.
    The result is None if there would be more than `MAX_BASIS_SIZE`.
    """
    spacing = 2 * np.pi / (1 + kernel.reach * longest)
    # Each lattice point stands for the cell around it, which reaches half a step further.
    radius = kernel.bandwidth(len(shortest)) / shortest / spacing + 0.5
    if np.prod(2 * np.floor(radius) + 1) > 10 * MAX_BASIS_SIZE:
        return None
    axes = [np.arange(-steps, steps + 1) for steps in radius.astype(int)]
    lattice = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    lattice = lattice[((lattice / radius) ** 2).sum(axis=1) <= 1]
    return lattice * spacing if len(lattice) <= MAX_BASIS_SIZE else None


def expand(
    unit: pt.TensorVariable,
    weights: pt.TensorVariable,
    lengthscale: pt.TensorVariable,
    kernel: Kernel,
    frequency: np.ndarray,
) -> pt.TensorVariable:
    """Return the process at the rows of `unit`. Standard normal weights give it unit variance."""
    log_power = kernel.log_spectrum(pt.dot(frequency**2, lengthscale**2), frequency.shape[1])
    # Frequency zero has power 1, so the sum cannot underflow. The root is taken in the exponent,
    # since the gradient of sqrt is not finite where a power underflows to zero.
    root_power = pt.exp(log_power / 2)
    coefficients = weights * root_power * np.sqrt(2) / pt.sqrt(pt.sum(root_power**2))
    # The phase makes the functions of a frequency and of its negative a sine and cosine pair.
    return pt.dot(pt.cos(pt.dot(unit - 0.5, frequency.T) - np.pi / 4), coefficients)
