"""The random choices that models are made from."""

import numpy as np


def pick(rng, weights):
    """Return a key of `weights`, with a chance in proportion to its value."""
    chances = np.array(list(weights.values()), float)
    return list(weights)[rng.choice(len(chances), p=chances / chances.sum())]


def rounded(number):
    """Keep two digits, so that a printed model is the model."""
    return float(f"{number:.2g}")


def log_uniform(rng, low, high):
    return rounded(np.exp(rng.uniform(np.log(low), np.log(high))))


def unit(rng):
    """Return the scale of a column. Half of all users standardise theirs."""
    return 1.0 if rng.random() < 0.5 else 10.0 ** int(rng.integers(-3, 4))
