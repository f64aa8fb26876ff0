"""What plays of an action are expected to gain, from Normal moments of a forecast's draws.

These are Numba kernels: in NumPy their many small steps cost four Thompson rounds.
"""

import math

import numpy as np

from pmbandit.kernel import kernel

TINY = 1e-300
_RIVALS = 6
"""So many actions in each context are weighed as the next leader."""
_MOST_PRECISION = 0.5
"""At this ratio of signal to noise, the bonus is already that of an outcome with no noise."""
_GROWTH, _FEWEST_CONTENDERS = 1.5, 4.0
"""How fast the bonus grows with the rounds left, and how many actions at least compete for them.

Slower growth gives up on good actions in long runs. Fewer contenders overexplore in short ones.
"""
_CONTENDING = 0.4
"""The share of the rewards' independent directions that each take their part of the rounds."""
_PAIRINGS = 3
_CHANCE_SKEW, _MOST_SKEW = 0.3, 2.0
"""A few hundred Normal draws show the first by chance. Past the second, Cornish-Fisher fails."""
_CAMPAIGN = 0.3
"""The part of a play's share in all that could be learnt that is put down to its credit."""

_kernel = kernel(fastmath={"reassoc", "contract"})


@_kernel
def strengths_of(signals: np.ndarray) -> np.ndarray:
    """Return the variance of each candidate's signals."""
    flat = signals.reshape(len(signals), -1)
    totals = np.full(flat.shape[1], TINY)
    for draw in range(len(flat)):
        for place in range(flat.shape[1]):
            totals[place] += flat[draw, place] ** 2
    return (totals / len(flat)).reshape(signals.shape[1:])


@_kernel
def bonuses(
    rewards: np.ndarray, signals: np.ndarray, strengths: np.ndarray, left: float
) -> np.ndarray:
    """Return what an index like Gittins' adds to each mean: more where the upper tail is long."""
    count, candidates, width = signals.shape
    covariances = np.zeros((width, candidates))
    for signal in range(width):
        for draw in range(count):
            for place in range(candidates):
                covariances[signal, place] += rewards[draw, place] * signals[draw, place, signal]
    found, skews = np.empty(candidates), _skews(rewards)
    plays = left / max(_FEWEST_CONTENDERS, _CONTENDING * _directions(rewards))
    for place in range(candidates):
        variance = explained = TINY
        for signal in range(width):
            square = (covariances[signal, place] / count) ** 2
            variance, explained = variance + square / strengths[place, signal], explained + square
        precision = min(explained / variance, _MOST_PRECISION) if variance > TINY else 0.0
        square = _GROWTH * math.log1p(plays * precision)
        stretch = min(max(skews[place] - _CHANCE_SKEW, 0.0), _MOST_SKEW) * max(square - 1, 0.0) / 6
        found[place] = math.sqrt(variance) * (math.sqrt(square) + stretch)
    return found


@_kernel
def _directions(rewards: np.ndarray) -> float:
    """Return in about how many independent ways the candidates' rewards may differ.

    That is tr(C)² / tr(C²) for their covariance C, and tr(C²) is the mean squared product of two
    independent draws. Neighbours in a pool are alike, so distant draws are paired.
    """
    count, candidates = rewards.shape
    offsets, means = np.empty((count, candidates)), np.zeros(candidates)
    for draw in range(count):
        level = rewards[draw].mean()
        for place in range(candidates):
            offsets[draw, place] = rewards[draw, place] - level
            means[place] += offsets[draw, place] / count
    trace, squares = 0.0, TINY
    for draw in range(count):
        for place in range(candidates):
            offsets[draw, place] -= means[place]
            trace += offsets[draw, place] ** 2 / count
    for pairing in range(1, _PAIRINGS + 1):
        for draw in range(count):
            other, product = (draw + pairing * count // (2 * _PAIRINGS + 1)) % count, 0.0
            for place in range(candidates):
                product += offsets[draw, place] * offsets[other, place]
            squares += product**2 / (_PAIRINGS * count)
    return min(trace**2 / squares, candidates)


@_kernel
def _skews(rewards: np.ndarray) -> np.ndarray:
    count, candidates = rewards.shape
    means, squares, cubes = np.zeros((3, candidates))
    for draw in range(count):
        for place in range(candidates):
            means[place] += rewards[draw, place] / count
    for draw in range(count):
        for place in range(candidates):
            offset = rewards[draw, place] - means[place]
            squares[place] += offset * offset
            cubes[place] += offset * offset * offset
    return cubes * math.sqrt(count) / (squares**1.5 + TINY)


@_kernel
def rivals(later: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the actions that trail each context's leader by the fewest sds.

    Return their centred leads over it, by context, rival and draw, and their mean gaps.
    """
    count, contexts, candidates = later.shape
    kept = min(_RIVALS, candidates - 1)
    leads, gaps = np.empty((contexts, kept, count)), np.empty((contexts, kept))
    for context in range(contexts):
        means, squares = np.zeros(candidates), np.zeros(candidates)
        for draw in range(count):
            for place in range(candidates):
                means[place] += later[draw, context, place]
        means /= count
        leader = means.argmax()
        behind = means[leader] - means
        for draw in range(count):
            best = later[draw, context, leader]
            for place in range(candidates):
                squares[place] += (later[draw, context, place] - best + behind[place]) ** 2
        distances = behind / np.sqrt(squares / count + TINY)
        distances[leader] = np.inf
        for rank in range(kept):
            rival = distances.argmin()
            distances[rival], gaps[context, rank] = np.inf, behind[rival]
            for draw in range(count):
                lead = later[draw, context, rival] - later[draw, context, leader]
                leads[context, rank, draw] = lead + behind[rival]
    return leads, gaps


@_kernel
def gradients(
    leads: np.ndarray, gaps: np.ndarray, covariances: np.ndarray, strengths: np.ndarray, left: float
) -> tuple[np.ndarray, float]:
    """Return what a play of each candidate adds to a later round, and what knowing θ would add.

    `covariances` are of the leads with the signals, by context, rival, candidate and signal.
    """
    contexts, kept, candidates, width = covariances.shape
    count, gains, stake = leads.shape[2], np.zeros(candidates), 0.0
    for context in range(contexts):
        most, at_stake = np.zeros(candidates), 0.0
        for rival in range(kept):
            gap, spread, upside = gaps[context, rival], TINY, 0.0
            for draw in range(count):
                spread += leads[context, rival, draw] ** 2 / count
                upside += max(leads[context, rival, draw] - gap, 0.0) / count
            at_stake = max(at_stake, _excess(gap, math.sqrt(spread)))
            for place in range(candidates):
                variance = explained = settled = (
                    0.0  # What endless plays would remove, and what one does.
                )
                for signal in range(width):
                    strength = strengths[place, signal]
                    # Among so few draws, of which about half are effective, all correlate a little.
                    square = covariances[context, rival, place, signal] ** 2
                    square = max(square - 2 / count * spread * strength, 0.0)
                    variance, explained = variance + square / strength, explained + square
                    settled += square / (1 + strength)
                if explained > TINY:
                    gain = _gain(gap, variance, explained / variance, left)
                    if contexts > 1:  # Plays in many contexts may together turn what none would.
                        gain = max(gain, _CAMPAIGN * upside * settled / spread)
                    most[place] = max(most[place], gain)
        gains += most
        stake += at_stake
    return gains / contexts, stake / contexts


@_kernel
def _gain(gap: float, variance: float, precision: float, left: float) -> float:
    """One play seldom changes a choice, so take as many as gain about the most for each one."""
    ratio = min(gap**2, 100 * variance) / variance
    plays = min(max((ratio + math.sqrt(1 + 8 * ratio + ratio**2)) / (4 * precision), 1.0), left)
    return _excess(gap, math.sqrt(variance * (1 - 1 / (1 + plays * precision)) + TINY)) / plays


@_kernel
def _excess(gap: float, sd: float) -> float:
    """Return the mean of max(X − gap, 0), for a Normal X around 0."""
    score = min(gap, 30 * sd) / sd
    density = math.exp(-(score**2) / 2) / math.sqrt(2 * math.pi)
    return sd * (density - score * math.erfc(score / math.sqrt(2)) / 2)
