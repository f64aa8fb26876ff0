"""Objectives written in NumPy."""

import numpy as np
from scipy.special import expit


class Function:
    """An objective of all columns laid side by side, in the order of their names."""

    def __init__(self, value, slope=np.zeros_like, *, linear=False, predictor=None):
        self.value, self.slope, self.linear = value, slope, linear
        self.predictor = predictor or self

    def __call__(self, columns):
        return self.value(flatten(columns))

    def gradient(self, columns):
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes = self.slope(flatten(columns))
        gradient = {}
        for name in sorted(columns):
            part, slopes = np.hsplit(slopes, [np.size(columns[name][0])])
            if columns[name].dtype.kind == "f":
                gradient[name] = part.reshape(columns[name].shape)
        return gradient

    def is_linear(self, names):
        return self.linear


def flatten(columns):
    parts = [np.reshape(columns[name], (len(columns[name]), -1)) for name in sorted(columns)]
    return np.hstack(parts).astype(float)


def linear(weights):
    """Use as many of the weights as there are entries."""
    weights = np.asarray(weights, dtype=float)
    return Function(
        lambda x: x @ weights[: x.shape[1]], lambda x: 0 * x + weights[: x.shape[1]], linear=True
    )


def saturated(inner):
    """Apply a logistic link that rounds to 1 nearly everywhere."""
    return Function(lambda x: expit(inner.value(x) + 1000), predictor=inner)


def bowl(centre):
    return Function(lambda x: -((x - centre) ** 2).sum(axis=1), lambda x: -2 * (x - centre))


def wiggly(size, length_scale, rng, features=100):
    """Draw from a squared-exponential GP by random Fourier features; also give a grid's values."""
    frequencies = rng.standard_normal((size, features)) / length_scale
    phases, weights = rng.uniform(0, 2 * np.pi, features), rng.standard_normal(features)
    f = Function(
        lambda x: np.cos(x @ frequencies + phases) @ weights,
        lambda x: -(np.sin(x @ frequencies + phases) * weights) @ frequencies.T,
    )
    # A cosine of a sum factors, so a grid costs one matrix product.
    axis = np.linspace(0, 1, 500 if size == 2 else 100)
    fine = frequencies[1] if size == 2 else frequencies[0] / 100
    coarse = frequencies[0] if size == 2 else frequencies[0] * 0.99
    first = weights * np.exp(1j * (np.outer(axis, coarse) + phases))
    return f, (first @ np.exp(1j * np.outer(fine, axis))).real
