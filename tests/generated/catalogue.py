"""Model `index` of a seed."""

import itertools
from dataclasses import replace

import numpy as np

from tests.generated.gaussian import gaussian_case
from tests.generated.quadrature import NotConverged
from tests.generated.small import small_case

GAUSSIAN_EVERY = 15


def generate(seed, index):
    """Return a `Case` that depends on the two arguments alone."""
    make = gaussian_case if index % GAUSSIAN_EVERY == GAUSSIAN_EVERY // 2 else small_case
    for attempt in itertools.count():
        try:
            case = make((seed, index), np.random.default_rng([seed, index, attempt]))
        except NotConverged:
            continue
        return replace(case, replaced=attempt)
