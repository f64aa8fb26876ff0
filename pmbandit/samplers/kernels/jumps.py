"""Moves between modes: independence proposals from a mixture, and shifts by a gap between peaks."""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.integrator import assign, drift
from pmbandit.samplers.kernels.slices import Scratch
from pmbandit.samplers.kernels.streams import accepts, fill_normal, student_stretch, uniform
from pmbandit.samplers.kernels.target import LARGEST_REAL_GAIN, Target, evaluate, is_resolved

_FAR = 3.0
"""A proposal that is stretched this far into a tail is checked for round-off."""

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
    """Student-t distributions: one for each region, and last, one as wide as the prior.

    A component's discrete values are those of its centre, except that each is drawn afresh from
    its range with a small chance.
    """

    centres: np.ndarray
    covariance_roots: np.ndarray
    inverse_covariance_roots: np.ndarray
    components: np.ndarray
    """Its dtype is `COMPONENT`."""


@inner(error_model="numpy")
def weigh_components(
    mixture: Mixture, axes: np.ndarray, position: np.ndarray, shares: np.ndarray
) -> float:
    """Return the log density of the first `len(shares)` components, and set their shares of it."""
    inverse_covariance_roots = mixture.inverse_covariance_roots
    continuous, largest = inverse_covariance_roots.shape[1], -math.inf
    for number in range(len(shares)):
        centre, component, squares = mixture.centres[number], mixture.components[number], 0.0
        for column in range(continuous):
            total = 0.0
            for index in range(continuous):
                total += (position[index] - centre[index]) * inverse_covariance_roots[
                    number, index, column
                ]
            squares += total * total
        squares /= component["spread"] ** 2
        value = -0.5 * (component["nu"] + continuous) * math.log1p(squares / component["nu"])
        chance = component["redraw_chance"]
        for index in range(continuous, len(position)):
            lowest, highest = axes[index]["lowest"], axes[index]["highest"]
            anew = chance * (lowest <= position[index] <= highest) / (highest - lowest + 1)
            value += math.log(anew + (1 - chance) * (position[index] == centre[index]))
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
    remaining = uniform(stream)
    for index in range(len(shares) - 1):
        remaining -= shares[index]
        if remaining < 0:
            return index
    return len(shares) - 1


@inner(error_model="numpy")
def jump(
    target: Target,
    mixture: Mixture,
    axes: np.ndarray,
    count: int,
    stream: np.ndarray,
    position: np.ndarray,
    log_density: float,
    scratch: Scratch,
    shares: np.ndarray,
) -> float:
    """Make `count` independence Metropolis steps, in place, and return the log density."""
    continuous, widest = mixture.inverse_covariance_roots.shape[1], len(mixture.centres) - 1
    proposal, noise = scratch.proposal, scratch.spare[:continuous]
    log_weight = log_density - weigh_components(mixture, axes, position, shares)
    for _ in range(count):
        number = pick(stream, mixture.components["weight"])
        component = mixture.components[number]
        assign(proposal, mixture.centres[number])
        fill_normal(stream, noise)
        stretch = student_stretch(stream, int(component["nu"]))
        drift(mixture.covariance_roots[number], proposal, noise, stretch * component["spread"])
        for index in range(continuous, len(position)):
            if uniform(stream) < component["redraw_chance"]:
                lowest, highest = axes[index]["lowest"], axes[index]["highest"]
                proposal[index] = lowest + math.floor(uniform(stream) * (highest - lowest + 1))
        proposed = evaluate(target, proposal)
        proposed_log_weight = proposed - weigh_components(mixture, axes, proposal, shares)
        log_ratio = proposed_log_weight - log_weight
        is_accepted = accepts(stream, log_ratio)
        if is_accepted and (stretch > _FAR or number == widest):
            is_accepted = log_ratio < LARGEST_REAL_GAIN and is_resolved(
                target, continuous, proposal, proposed, scratch.spare
            )
        if is_accepted:
            assign(position, proposal)
            log_density, log_weight = proposed, proposed_log_weight
    return log_density


@inner()
def hop(
    target: Target,
    gaps: np.ndarray,
    count: int,
    stream: np.ndarray,
    position: np.ndarray,
    log_density: float,
    proposal: np.ndarray,
) -> float:
    """Try `count` shifts of `position` by plus or minus a gap between two peaks, in place.

    If each of k arms has two modes, k gaps join all 2^k of the posterior's, which no mixture could.
    """
    for _ in range(count):
        gap, sign = gaps[int(uniform(stream) * len(gaps))], 1 if uniform(stream) < 0.5 else -1
        for index in range(len(position)):
            proposal[index] = position[index] + sign * gap[index]
        proposed = evaluate(target, proposal)
        if accepts(stream, proposed - log_density):
            assign(position, proposal)
            log_density = proposed
    return log_density
