"""The Metropolis moves that SMC applies to its particles."""

import math

import numpy as np
from numba import njit

from pmbandit.samplers.kernels.integrator import assign, dot, leapfrog, whiten_gradient
from pmbandit.samplers.kernels.streams import fill_normal, new_stream, uniform
from pmbandit.samplers.kernels.target import GRADIENT, evaluate

_MOST_STEPS = 16


@njit(cache=True, _nrt=False)
def _settle(
    stream: np.ndarray, log_ratio: float, position: np.ndarray, proposal: np.ndarray
) -> bool:
    """Accept or reject a proposal. A NaN ratio rejects."""
    is_accepted = math.log(uniform(stream)) < log_ratio
    if is_accepted:
        assign(position, proposal)
    return is_accepted


@njit(cache=True, _nrt=False, error_model="numpy")
def _hamiltonian(
    function: int,
    table: np.ndarray,
    factor: np.ndarray,
    step: float,
    stream: np.ndarray,
    position: np.ndarray,
    proposal: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> tuple[float, bool]:
    """Move the continuous coordinates for about a quarter period of a whitened Gaussian."""
    momentum, force = work[0], work[1]
    log_density = evaluate(function, table, position, out)
    whiten_gradient(factor, out, force)
    fill_normal(stream, momentum)
    energy = 0.5 * dot(momentum, momentum) - log_density
    assign(proposal, position)
    # One step size cannot suit every particle, so some moves take a much smaller one.
    step *= 0.7 + 0.6 * uniform(stream) if uniform(stream) < 0.9 else 0.3 * uniform(stream)
    density = log_density
    for _ in range(min(int(1.5 / step + uniform(stream)), _MOST_STEPS) or 1):
        density = leapfrog(function, table, factor, step, proposal, momentum, force, out)
        if not math.isfinite(density):
            break
    is_accepted = _settle(
        stream, energy + density - 0.5 * dot(momentum, momentum), position, proposal
    )
    return (density if is_accepted else log_density), is_accepted


@njit(cache=True, _nrt=False)
def _propose_jump(
    stream: np.ndarray, others: np.ndarray, continuous: int, position: np.ndarray, out: np.ndarray
) -> None:
    """Add the difference of two other particles (ter Braak, 2006), which can cross between modes.

    Half of the jumps take a random fraction of it, as a random walk that needs no gradient.
    """
    first, second = int(uniform(stream) * len(others)), int(uniform(stream) * len(others))
    is_whole = uniform(stream) < 0.5
    scale = 1.0 if is_whole else math.exp(-4 * uniform(stream))
    for index in range(len(position)):
        share = scale if is_whole or index < continuous else 0.0
        out[index] = position[index] + share * (others[first, index] - others[second, index])


@njit(cache=True, _nrt=False)
def _propose_level(stream: np.ndarray, value: float, lowest: float, highest: float) -> float:
    """Propose another integer, symmetrically: a neighbour, or any level of a fixed range."""
    if uniform(stream) < 0.25:
        return value + (1.0 if uniform(stream) < 0.5 else -1.0)
    if not lowest <= value <= highest or lowest == highest:
        return value
    other = lowest + math.floor(uniform(stream) * (highest - lowest))
    return other + (other >= value)


@njit(cache=True, error_model="numpy", nogil=True)
def sweep(
    function: int,
    value_function: int,
    table: np.ndarray,
    particles: np.ndarray,
    others: np.ndarray,
    factor: np.ndarray,
    levels: np.ndarray,
    step: float,
    count: int,
    seed: int,
) -> tuple[np.ndarray, float]:
    """Give each particle, in place, `count` rounds of every kind of move.

    `others` is a fixed population for jumps, and `levels` holds the lowest and highest usual
    value of each discrete coordinate. Returns the log densities and the share of Hamiltonian
    moves that were accepted.
    """
    size, continuous = particles.shape[1], factor.shape[1]
    stream = new_stream(seed)
    proposal, work = np.empty(size), np.empty((2, continuous))
    out, value = np.empty(GRADIENT + size), np.empty(GRADIENT)
    log_densities = np.empty(len(particles))
    accepted = 0
    for number in range(len(particles) * count):
        position = particles[number // count]
        if continuous:
            current, is_accepted = _hamiltonian(
                function, table, factor, step, stream, position, proposal, work, out
            )
            accepted += is_accepted
        else:
            current = evaluate(value_function, table, position, value)
        for index in range(continuous - 1, size):
            if index < continuous:
                _propose_jump(stream, others, continuous, position, proposal)
            else:
                assign(proposal, position)
                lowest, highest = levels[0, index - continuous], levels[1, index - continuous]
                proposal[index] = _propose_level(stream, position[index], lowest, highest)
            density = evaluate(value_function, table, proposal, value)
            if _settle(stream, density - current, position, proposal):
                current = density
        log_densities[number // count] = current
    return log_densities, accepted / (len(particles) * count)
