"""Whole transitions: a NUTS trajectory, and then whichever other moves are switched on."""

import math

import numpy as np

from pmbandit.kernel import inner, kernel
from pmbandit.samplers.kernels.integrator import assign, continuous_size, whiten_gradient
from pmbandit.samplers.kernels.jumps import hop, jump, pick, weigh_components
from pmbandit.samplers.kernels.levels import SWITCH_COST, redraw, switch
from pmbandit.samplers.kernels.necks import move_children
from pmbandit.samplers.kernels.refinement import BLOCKED, FORCE, POSITION, TOO_STEEP
from pmbandit.samplers.kernels.slices import CARRY, HIGHEST, LOWEST, PARTNER, SLIDE, slide
from pmbandit.samplers.kernels.streams import accepts, new_stream, uniform
from pmbandit.samplers.kernels.target import GRADIENT, evaluate
from pmbandit.samplers.kernels.trajectory import POINTS, transition

STATISTICS = ("lp", "energy", "tree_depth", "region", "acceptance", "work", "diverging", "blocked")
"""The columns that follow the position in a trace. The last four are means over a row's stride."""
LP, ENERGY, DEPTH, REGION, ACCEPTANCE, WORK, DIVERGING, IS_BLOCKED = range(-len(STATISTICS), 0)

MOST_LEVELS = 10_000
"""A discrete coordinate with a wider range gets no Gibbs step, only slice moves."""
_MOST_HOPS = 64
_CHEAP_LEVELS = 64
"""Beyond this many levels, a Gibbs step opens each draw and is otherwise made only now and then."""


def new_trace(count: int, size: int) -> np.ndarray:
    """Return room for `count` rows of `size` coordinates."""
    return np.empty((count, size + len(STATISTICS)))


@inner(error_model="numpy")
def _along_axes(
    function: int,
    table: np.ndarray,
    frames: int,
    depth: int,
    axes: np.ndarray,
    continuous: int,
    is_first: bool,
    stream: np.ndarray,
    position: np.ndarray,
    density: float,
    work: np.ndarray,
    frame: np.ndarray,
    out: np.ndarray,
) -> tuple[float, int]:
    """Move one coordinate after another. Return the log density and the evaluations made."""
    evaluations = 0
    for index in range(axes.shape[1]):
        for kind in (SLIDE, CARRY):
            if uniform(stream) < axes[kind, index]:
                carried = depth * (kind == CARRY)
                density, used = slide(
                    function, table, frames, carried, axes, index, continuous, stream, position,
                    density, work, frame, out,
                )  # fmt: skip
                evaluations += used
        others = int(min(axes[HIGHEST, index] - axes[LOWEST, index], MOST_LEVELS))
        if 0 < others < MOST_LEVELS and (is_first or uniform(stream) * others < _CHEAP_LEVELS):
            density = redraw(function, table, axes, index, stream, position, density, out)
            evaluations += others
        if axes[PARTNER, index] >= 0:
            density = switch(function, table, axes, index, stream, position, density, work, out)
            evaluations += SWITCH_COST
    return density, evaluations


@inner(error_model="numpy")
def _trajectory(
    function: int,
    table: np.ndarray,
    mixture: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    roots: np.ndarray,
    step: float,
    halvings: int,
    stream: np.ndarray,
    density: float,
    points: np.ndarray,
    stretches: np.ndarray,
    work: np.ndarray,
    shares: np.ndarray,
    out: np.ndarray,
) -> tuple[float, float, float, int, int, int]:
    """Make a `transition`. `density` is NaN if it, or the force at the position, is out of date.

    With several regions it takes the metric of one, drawn by its share of the mixture at the start.
    A Metropolis step corrects for the share at the end.
    """
    centres, inverses, terms, axes = mixture
    position, region, share = points[0, POSITION], 0, 1.0
    if len(shares) > 1:
        weigh_components(centres, inverses, terms, axes, position, shares)
        region = pick(stream, shares)
        share = shares[region]
        assign(work[0], position)
    if math.isnan(density):
        density = evaluate(function, table, position, out)
        whiten_gradient(roots[region], out, points[0, FORCE])
    if not continuous_size(roots[region]):
        return density, -density, 1.0, 0, 0, 0
    reached, energy, acceptance, evaluations, depth, verdict = transition(
        function, table, roots[region], step, halvings, stream, density, points, stretches, out
    )
    if len(shares) > 1:
        weigh_components(centres, inverses, terms, axes, position, shares)
        if not accepts(stream, math.log(shares[region] / share)):
            assign(position, work[0])
            reached = density
    return reached, energy, acceptance, evaluations, depth, verdict


@inner()
def _likeliest_region(
    mixture: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    position: np.ndarray,
    shares: np.ndarray,
) -> int:
    centres, inverses, terms, axes = mixture
    best = 0
    if len(shares) > 1:
        weigh_components(centres, inverses, terms, axes, position, shares)
        for region in range(len(shares)):
            best = region if shares[region] > shares[best] else best
    return best


@kernel(error_model="numpy", nogil=True)
def advance(
    function: int,
    table: np.ndarray,
    frames: int,
    centres: np.ndarray,
    roots: np.ndarray,
    inverses: np.ndarray,
    terms: np.ndarray,
    axes: np.ndarray,
    gaps: np.ndarray,
    jumps: int,
    hierarchy_depth: int,
    max_depth: int,
    halvings: int,
    step: float,
    target_accept: float,
    gain: float,
    stride: int,
    seed: int,
    starts: np.ndarray,
    trace: np.ndarray,
) -> tuple[float, float, int, int, int]:
    """Fill equal parts of `trace` from each of `starts`, with a row every `stride` transitions.

    Each start's density must be finite. After each transition the log step size moves by `gain`
    times the acceptance rate's excess over its target; the gain falls as transitions go by. Returns
    the last step size, the mean acceptance rate, and the numbers of evaluations, divergences and
    trees of full depth.
    """
    size, continuous, length = starts.shape[1], continuous_size(roots[0]), len(trace) // len(starts)
    points, stretches = np.zeros((POINTS, 3, size)), np.empty((max_depth + 2, 3, size))
    out, frame = np.empty(GRADIENT + size), np.empty(GRADIENT + 2 * size)
    work, shares = np.empty((2, size)), np.empty(max(len(centres), 2))
    diagonal = np.empty((1, continuous + 1))
    stream, position, own = new_stream(seed), points[0, POSITION], shares[:-1]
    mixture, hops = (centres, inverses, terms, axes), min(4 * len(gaps), _MOST_HOPS)
    is_plain, is_draw = jumps + hops + axes.shape[1] == 0, len(starts) == 1
    density, accepted, all_evaluations, divergences, saturated = 0.0, 0.0, 0, 0, 0
    for number in range(len(trace)):
        row, is_first = trace[number], number % length == 0
        row[ACCEPTANCE] = row[WORK] = row[DIVERGING] = row[IS_BLOCKED] = 0.0
        if is_first:
            assign(position, starts[number // length])
        for turn in range(stride):
            known = density if is_plain and not is_first else math.nan
            density, row[ENERGY], acceptance, evaluations, depth, verdict = _trajectory(
                function, table, mixture, roots, step, halvings, stream, known, points, stretches,
                work, own, out,
            )  # fmt: skip
            if jumps:
                density = jump(
                    function, table, centres, roots, inverses, terms, axes, jumps, stream, position,
                    density, work, shares, out,
                )  # fmt: skip
            if hops:
                density = hop(function, table, gaps, hops, stream, position, density, work[0], out)
            if axes.shape[1]:
                density, used = _along_axes(
                    function, table, frames, hierarchy_depth, axes, continuous,
                    is_first and is_draw, stream, position, density, work, frame, out,
                )  # fmt: skip
                evaluations += used
            if hierarchy_depth:
                density, used = move_children(
                    function, table, frames, axes, stream, density, diagonal, points, stretches,
                    frame, out,
                )  # fmt: skip
                evaluations += used
            row[DEPTH], is_first = depth, False
            row[ACCEPTANCE] += acceptance / stride
            row[WORK] += (evaluations + jumps + hops) / stride
            row[DIVERGING] += (verdict == TOO_STEEP) / stride
            row[IS_BLOCKED] += (verdict == BLOCKED) / stride
            all_evaluations += evaluations + jumps + hops
            divergences += verdict == TOO_STEEP
            saturated += depth == max_depth
            if gain:
                step *= math.exp(
                    gain * (acceptance - target_accept) / (1 + (number * stride + turn) / 4)
                )
        assign(row[:size], position)
        row[LP], row[REGION] = density, _likeliest_region(mixture, position, own)
        accepted += row[ACCEPTANCE]
    return step, accepted / len(trace), all_evaluations, divergences, saturated
