"""A Gaussian process over a stated domain."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbandit.errors import ModelError, near_match
from pmbandit.priors import arguments, fourier

# As shares of the domain's width, by dimension. A wide range is dear in several dimensions.
DEFAULT_LENGTHSCALE_RANGE = {1: (0.1, 0.5), 2: (0.2, 0.5), 3: (0.35, 0.6)}


def gaussian_process(
    name: str,
    x: Any,
    *,
    domain: Any,
    amplitude: Any = None,
    lengthscale: Any = None,
    lengthscale_range: Any = None,
    kernel: str = "expquad",
    dims: str | None = None,
) -> pt.TensorVariable:
    """Add a zero-mean Gaussian process over a box to the current model.

    The basis depends on `domain` alone and never on the rows that `x` holds.

    Parameters
    ----------
    name
        The name of the Deterministic. The free variables are ``{name}_weights`` and, unless they
        are given, ``{name}_amplitude`` and ``{name}_lengthscale``.
    x
        A column, a list of up to three columns, or a matrix with one point a row.
    domain
        ``(lower, upper)``, or one such pair for each dimension.
    amplitude
        The standard deviation of the process: a number or a scalar variable. The default is a
        HalfNormal(1) variable.
    lengthscale
        In the units of `x`: a number or a variable, shared or one for each dimension. The default
        is a log-normal variable for each dimension, with 95% of its mass in `lengthscale_range`.
    lengthscale_range
        ``(shortest, longest)``, or one such pair for each dimension: the lengthscales for which
        the basis is built. It is required if `lengthscale` is a variable. Otherwise the default is
        the fixed `lengthscale`, or a range in proportion to the domain.
    kernel
        ``"expquad"`` or ``"matern52"``, as `pm.gp.cov.ExpQuad` and `pm.gp.cov.Matern52`.
    dims
        The name of the row dimension.

    Returns
    -------
    TensorVariable
        The process at each row, or NaN where the row is outside the domain.

    Notes
    -----
    This is a non-centred Hilbert-space approximation, like `pm.gp.HSGP`, but with periodic
    boundaries and a spectrum that is normalised over the basis. The process is therefore
    stationary, and its standard deviation is exactly `amplitude` at any lengthscale.
    """
    lower, upper = _pairs(name, "domain", domain).T
    width, dimensions = upper - lower, len(lower)
    unit = (arguments.input_matrix(name, x, dimensions) - lower) / width
    if kernel not in fourier.KERNELS:
        raise ModelError(
            f"{name!r}: kernel must be one of {list(fourier.KERNELS)}, not {kernel!r}."
            + near_match(kernel, fourier.KERNELS)
        )
    if amplitude is not None:
        amplitude = arguments.scale(name, "amplitude", amplitude)
    shortest, longest = _lengthscale_range(name, lengthscale, lengthscale_range, width)
    frequency = fourier.frequencies(fourier.KERNELS[kernel], shortest / width, longest / width)
    if frequency is None:
        raise ModelError(
            f"{name!r}: lengthscales from {shortest} to {longest} on a domain of width {width} "
            f"need more than {fourier.MAX_BASIS_SIZE} basis functions. Raise the shortest "
            "lengthscale, lower the longest, or shrink the domain."
        )

    if amplitude is None:
        amplitude = pm.HalfNormal(f"{name}_amplitude", 1)
    if lengthscale is None:
        middle, spread = np.log(shortest * longest) / 2, np.log(longest / shortest) / (2 * 1.96)
        lengthscale = pm.LogNormal(f"{name}_lengthscale", middle.squeeze(), spread.squeeze())
    weights = pm.Normal(f"{name}_weights", shape=len(frequency))
    relative = pt.as_tensor_variable(lengthscale) / width
    process = fourier.expand(
        unit, amplitude * weights, relative, fourier.KERNELS[kernel], frequency
    )
    return pm.Deterministic(name, process + arguments.nan_outside(unit), dims=dims)


def _pairs(name: str, option: str, value: Any) -> np.ndarray:
    """Return one to three increasing pairs, one a row."""
    pairs = np.atleast_2d(arguments.numbers(name, option, value))
    if pairs.shape not in [(1, 2), (2, 2), (3, 2)] or (pairs[:, 0] >= pairs[:, 1]).any():
        raise ModelError(
            f"{name!r}: {option} must be a pair (lower, upper) with lower < upper, or one such "
            f"pair for each of up to three dimensions, not {value!r}."
        )
    return pairs


def _lengthscale_range(name: str, lengthscale: Any, stated: Any, width: np.ndarray) -> np.ndarray:
    """Return the shortest and the longest lengthscale of each dimension, as two rows."""
    dimensions = len(width)
    if isinstance(lengthscale, Variable):
        if lengthscale.type.shape not in [(), (1,), (None,), (dimensions,)]:
            raise ModelError(f"{name!r}: lengthscale must be a scalar or have length {dimensions}.")
        if stated is None:
            raise ModelError(
                f"{name!r}: the basis must be built for the values that lengthscale may take. "
                "Pass lengthscale_range=(shortest, longest), covering most of its prior."
            )
    elif lengthscale is not None:
        fixed = arguments.numbers(name, "lengthscale", lengthscale)
        if fixed.shape not in [(), (1,), (dimensions,)] or (fixed <= 0).any():
            raise ModelError(
                f"{name!r}: lengthscale must be one positive number or {dimensions} of them, "
                f"not {lengthscale!r}."
            )
        if stated is not None:
            raise ModelError(f"{name!r}: lengthscale is fixed, so leave out lengthscale_range.")
        return np.broadcast_to(fixed, (2, dimensions))
    if stated is None:
        return np.outer(DEFAULT_LENGTHSCALE_RANGE[dimensions], width)
    pairs = _pairs(name, "lengthscale_range", stated)
    if len(pairs) not in (1, dimensions) or (pairs <= 0).any():
        raise ModelError(
            f"{name!r}: lengthscale_range must be one pair of positive numbers or {dimensions} "
            f"of them, not {stated!r}."
        )
    return np.broadcast_to(pairs.T, (2, dimensions))
