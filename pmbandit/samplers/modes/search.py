"""Look for the posterior's peaks, by climbing from starts that owe nothing to the chain.

The first starts are where the likelihood alone points. Then each round has draws of the prior, and
variations on the peaks so far: see `starts`. Rounds go on while they find new modes.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.samplers.geometry.prior_range import PriorRange
from pmbandit.samplers.initial import scattered
from pmbandit.samplers.modes import starts
from pmbandit.samplers.modes.peaks import Climber, Peaks
from pmbandit.samplers.settings import BUDGET, REGIONS, SEARCH
from pmbandit.samplers.target import Target


class SearchResult(NamedTuple):
    peaks: Peaks
    likelihood_peaks: np.ndarray
    """Where the likelihood alone points."""
    prior_draws: np.ndarray
    """Draws of the prior that the rows allow, the likeliest first."""
    is_finished: bool
    """Whether the search stopped finding new modes before it ran out of rounds."""
    evaluations: int


def search(
    target: Target,
    prior_range: PriorRange,
    covariance_root: np.ndarray,
    known: np.ndarray,
    hits: np.ndarray,
    rng: np.random.Generator,
) -> SearchResult:
    """Climb from the `known` positions, one of which the rows must allow, and from new ones.

    `hits` are the known ones' so far, and `covariance_root` is a metric to climb in.
    """
    climber, model = Climber(target, covariance_root), target.model
    peaks = climber.climbed(known, hits)
    peaks = peaks.taken(np.argsort(-peaks.log_densities))
    if peaks.log_densities[0] < SEARCH.cliff:
        higher = starts.off_cliff(target, peaks.positions[0])
        peaks = climber.grouped(peaks, climber.climbed(higher, np.zeros(len(higher))))
    if model.is_log_concave:
        return SearchResult(peaks.taken(slice(1)), known[:0], known[:0], True, climber.evaluations)

    count = BUDGET.starts(target.size)
    candidate_count = SEARCH.candidates_a_start * count
    first_draws = starts.promising(target, prior_range.some_draws(candidate_count, rng), count)
    distant = starts.overdispersed(prior_range, 2 * (count - BUDGET.fewest_starts) // 3, rng)
    origins = np.concatenate([peaks.positions[:1], first_draws[:1], distant])
    # A peak that the likelihood and then the posterior lead to from a prior draw is met twice.
    pointers = climber.climbed(origins, 2 * (np.arange(len(origins)) == 1), has_prior=False)
    peaks = climber.grouped(peaks, climber.climbed(pointers.positions, pointers.hits))

    draws, scanned_from, modes, quiet_rounds, evaluations = first_draws, -np.inf, 1, 0, 0
    for rounds_made in range(1, 1 + BUDGET.rounds(target.size)):
        best, maxima = peaks.positions[0], _counted_maxima(peaks, target.continuous_size)
        donors = np.concatenate([draws[-1:], pointers.positions, peaks.positions[1:4]])
        crossover_count = count // 2 if modes == 1 else 2 * count
        variations = [
            starts.crossovers(model, covariance_root, best, donors, crossover_count, rng),
            starts.shifted_peaks(maxima[: REGIONS.most], count, rng),
            starts.overdispersed(prior_range, count // 3, rng),
            starts.with_levels_of(maxima, draws, target.continuous_size, rng),
        ]
        if peaks.log_densities[0] > scanned_from + 1:
            scanned_from = peaks.log_densities[0]
            variations.append(starts.beyond_valleys(target, prior_range, best, rng))
            evaluations += len(prior_range.scan) * target.size
        everything = np.concatenate([draws, *variations])
        is_independent = np.arange(len(everything)) < len(draws)
        peaks = climber.grouped(peaks, climber.climbed(everything, is_independent))
        evaluations += candidate_count

        found = len(_counted_maxima(peaks, target.continuous_size))
        quiet_rounds = 0 if found > modes else quiet_rounds + 1
        modes = max(found, modes)
        # The more modes there are, the likelier that one with a small basin is still to be found.
        if quiet_rounds >= math.log2(modes):
            break
        # Climbs along a curved bound are slow, and each stalls at what seems a new mode.
        is_out_of_work = climber.evaluations > BUDGET.evaluations_a_search
        if is_out_of_work and rounds_made >= BUDGET.fewest_rounds:
            break
        draws = starts.promising(target, scattered(model, candidate_count, rng), count)
    evaluations += climber.evaluations
    is_finished = quiet_rounds > 0 or modes == 1
    return SearchResult(peaks, pointers.positions, first_draws, is_finished, evaluations)


def _counted_maxima(peaks: Peaks, continuous_size: int) -> np.ndarray:
    """Return the maxima of those sets of discrete levels that have the highest peaks.

    Every set of levels has a peak of its own, so a count over all of them might never end.
    """
    maxima = peaks.positions[peaks.is_maximum]
    level_sets = [tuple(levels) for levels in maxima[:, continuous_size:].tolist()]
    counted = list(dict.fromkeys(level_sets))[: SEARCH.counted_level_sets]
    return maxima[[number for number, levels in enumerate(level_sets) if levels in counted]]
