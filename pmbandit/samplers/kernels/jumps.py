"""Moves between modes: jumps to a mixture of Student-t distributions, and hops.

A mixture is four arrays with an entry for each component: `centres`, dense metric `roots`, their
`inverses`, and `terms`. The last component is as wide as the prior. A component's discrete values
are those of its centre, except that each is drawn afresh from its range with a small chance.
"""

import math

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.integrator import assign, drift
from pmbandit.samplers.kernels.slices import HIGHEST, LOWEST
from pmbandit.samplers.kernels.streams import accepts, fill_normal, student_stretch, uniform
from pmbandit.samplers.kernels.target import WINDFALL, evaluate, is_resolved

_FAR = 3.0

TERMS = 5
WEIGHT, LOG_HEIGHT, FREEDOM, SPREAD, REDRAW = range(TERMS)
"""The columns of `terms`.

The height is the weight times the density at the centre, and the spread multiplies the root.
"""


@inner(error_model="numpy")
def weigh_components(
    centres: np.ndarray,
    inverses: np.ndarray,
    terms: np.ndarray,
    axes: np.ndarray,
    position: np.ndarray,
    shares: np.ndarray,
) -> float:
    """Return the log density of the first `len(shares)` components, and set their shares of it."""
    continuous, largest = inverses.shape[1], -math.inf
    for component in range(len(shares)):
        centre, freedom, squares = centres[component], terms[component, FREEDOM], 0.0
        for column in range(continuous):
            total = 0.0
            for index in range(continuous):
                total += (position[index] - centre[index]) * inverses[component, index, column]
            squares += total * total
        squares /= terms[component, SPREAD] ** 2
        value = -0.5 * (freedom + continuous) * math.log1p(squares / freedom)
        for index in range(continuous, len(position)):
            lowest, highest, chance = (
                axes[LOWEST, index],
                axes[HIGHEST, index],
                terms[component, REDRAW],
            )
            anew = chance * (lowest <= position[index] <= highest) / (highest - lowest + 1)
            value += math.log(anew + (1 - chance) * (position[index] == centre[index]))
        shares[component] = terms[component, LOG_HEIGHT] + value
        largest = max(largest, shares[component])
    total = 0.0
    for component in range(len(shares)):
        # Where no component reaches, they all share alike.
        shares[component] = math.exp(shares[component] - largest) if largest > -math.inf else 1.0
        total += shares[component]
    for component in range(len(shares)):
        shares[component] /= total
    return largest + math.log(total)


@inner()
def pick(stream: np.ndarray, shares: np.ndarray) -> int:
    remaining = uniform(stream)
    for index in range(len(shares) - 1):
        remaining -= shares[index]
        if remaining < 0:
            return index
    return len(shares) - 1


@inner(error_model="numpy")
def jump(
    function: int,
    table: np.ndarray,
    centres: np.ndarray,
    roots: np.ndarray,
    inverses: np.ndarray,
    terms: np.ndarray,
    axes: np.ndarray,
    count: int,
    stream: np.ndarray,
    position: np.ndarray,
    density: float,
    work: np.ndarray,
    shares: np.ndarray,
    out: np.ndarray,
) -> float:
    """Try `count` jumps of `position`, in place, and return its log density."""
    continuous = inverses.shape[1]
    proposal, noise = work[0], work[1][:continuous]
    weight = density - weigh_components(centres, inverses, terms, axes, position, shares)
    for _ in range(count):
        component = pick(stream, terms[:, WEIGHT])
        assign(proposal, centres[component])
        fill_normal(stream, noise)
        stretch = student_stretch(stream, int(terms[component, FREEDOM]))
        drift(roots[component], proposal, noise, stretch * terms[component, SPREAD])
        for index in range(continuous, len(position)):
            if uniform(stream) < terms[component, REDRAW]:
                lowest, highest = axes[LOWEST, index], axes[HIGHEST, index]
                proposal[index] = lowest + math.floor(uniform(stream) * (highest - lowest + 1))
        proposed = evaluate(function, table, proposal, out)
        rival = proposed - weigh_components(centres, inverses, terms, axes, proposal, shares)
        is_accepted = accepts(stream, rival - weight)
        if is_accepted and (stretch > _FAR or component == len(centres) - 1):
            is_accepted = rival - weight < WINDFALL and is_resolved(
                function, table, continuous, proposal, proposed, work[1], out
            )
        if is_accepted:
            assign(position, proposal)
            density, weight = proposed, rival
    return density


@inner()
def hop(
    function: int,
    table: np.ndarray,
    gaps: np.ndarray,
    count: int,
    stream: np.ndarray,
    position: np.ndarray,
    density: float,
    proposal: np.ndarray,
    out: np.ndarray,
) -> float:
    """Try `count` shifts of `position` by plus or minus a gap between two peaks, in place.

    If each of k arms has two modes, k gaps join all 2^k of the posterior's, which no mixture could.
    """
    for _ in range(count):
        gap, sign = gaps[int(uniform(stream) * len(gaps))], 1 if uniform(stream) < 0.5 else -1
        for index in range(len(position)):
            proposal[index] = position[index] + sign * gap[index]
        proposed = evaluate(function, table, proposal, out)
        if accepts(stream, proposed - density):
            assign(position, proposal)
            density = proposed
    return density
