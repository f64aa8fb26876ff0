"""ε-dependence and eluder dimension (Russo and Van Roy, Definitions 2 and 3)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pmbandit.errors import DataError
from pmbandit.options import require_number
from pmbandit.theory.arrays import Floats, PriorDraws, as_table, positions

MOST_ACTIONS = 12
MOST_SUBSETS_TIMES_PAIRS = 2**21
MOST_GREEDY_GAPS = 2_000_000
GREEDY_SCALES = 12


@dataclass(frozen=True)
class EluderDimension:
    """An eluder dimension, or a lower bound on one, with the sequence that shows it.

    Attributes
    ----------
    value : int
        The length of `witness`.
    epsilon : float
        The scale that was asked for.
    witness : tuple of int
        Column positions, each `witness_epsilon`-independent of those before it.
    witness_epsilon : float
        The ε' ≥ ε of Definition 3.
    is_lower_bound : bool
        True if the search was greedy, or the table held only draws from a larger class.
    """

    value: int
    epsilon: float
    witness: tuple[int, ...]
    witness_epsilon: float
    is_lower_bound: bool

    def __str__(self) -> str:
        figure = f"at least {self.value} (a lower bound)" if self.is_lower_bound else self.value
        return f"eluder dimension at ε = {self.epsilon:g}: {figure}"


def is_dependent(
    values: ArrayLike | PriorDraws, action: int, previous: ArrayLike, epsilon: float
) -> bool:
    """Say whether `action` is ε-dependent on the actions `previous`.

    It is when every two functions within ε of each other over `previous`, in Euclidean norm, are
    also within ε at `action`. Actions are column positions in the (functions × actions) `values`.
    """
    table = as_table(values)
    limit = require_number("epsilon", epsilon) + _rounding(table)
    seen = table[:, positions("previous", previous, table.shape[1])]
    target = table[:, positions("action", action, table.shape[1]).item()]
    return not any(
        np.any((np.linalg.norm(seen - row, axis=1) <= limit) & (target - value > limit))
        for row, value in zip(seen, target, strict=True)
    )


def eluder_dimension(values: ArrayLike | PriorDraws, epsilon: float) -> EluderDimension:
    """Find the ε-eluder dimension of a small class, over every sequence and every ε' ≥ ε.

    Parameters
    ----------
    values : array of shape (functions, actions), or PriorDraws
        At most 12 actions, and at most 2²¹ for 2^actions × pairs of distinct functions.
    epsilon : float
        Distances that differ by under 10⁻¹³ of the largest value count as equal.
    """
    table, epsilon = as_table(values), require_number("epsilon", epsilon)
    if not is_searchable(table):
        raise DataError(
            f"{table.shape[0]} functions on {table.shape[1]} actions are too many for the exact "
            f"search. It takes at most {MOST_ACTIONS} actions, and 2^actions × pairs of functions "
            f"up to {MOST_SUBSETS_TIMES_PAIRS:,}. Use greedy_eluder_dimension for a lower bound, "
            "or FiniteClass(values).eluder_upper_bound for an upper one."
        )
    found = longest_sequences(table, epsilon)
    _, witness, scale = found[-1] if found else (0.0, (), epsilon)
    return EluderDimension(len(witness), epsilon, witness, scale, isinstance(values, PriorDraws))


def greedy_eluder_dimension(values: ArrayLike | PriorDraws, epsilon: float) -> EluderDimension:
    """Find a lower bound on the ε-eluder dimension of a class of any size.

    At each of a few scales ε' ≥ ε, it keeps adding the independent action that separates the
    fewest pairs of functions. In a large table it looks at only some of the pairs, which can
    shorten the sequence but cannot invalidate it.
    """
    table, epsilon = as_table(values), require_number("epsilon", epsilon)
    gaps = _gaps(table, most_pairs=MOST_GREEDY_GAPS // table.shape[1])
    scales = np.geomspace(epsilon, gaps.max(initial=epsilon), GREEDY_SCALES, endpoint=False)
    tries = [
        (_greedy_sequence(gaps, scale + _rounding(table)), max(epsilon, float(scale)))
        for scale in scales
    ]
    witness, scale = max(tries, key=lambda attempt: len(attempt[0]))
    return EluderDimension(len(witness), epsilon, witness, scale, is_lower_bound=True)


def is_searchable(table: Floats) -> bool:
    """Say whether the table is within the exact search's limits."""
    if table.shape[1] > MOST_ACTIONS:
        return False
    count = len(np.unique(table, axis=0))
    return 2 ** table.shape[1] * count * (count - 1) // 2 <= MOST_SUBSETS_TIMES_PAIRS


def longest_sequences(table: Floats, epsilon: float) -> list[tuple[float, tuple[int, ...], float]]:
    """For lengths 1, 2, ...: the ε below which that length is reached, a sequence, and its ε'.

    A sequence stays valid as ε' rises, until ε' meets a gap between two functions. So the only
    scales to try are those just below a gap. Independence does not depend on the order of the
    predecessors, so the search runs over subsets, each with the scales at which it is reachable.
    """
    gaps, rounding = _gaps(table), _rounding(table)
    levels = np.unique(gaps[gaps - rounding > epsilon])
    widest_first = np.argsort(-gaps.T, axis=1)
    wide_counts = [len(gaps) - np.searchsorted(np.sort(column), levels) for column in gaps.T]

    def closest(subset: frozenset[int], action: int, among: np.ndarray) -> Floats:
        """For each level, the least distance over `subset` of a pair that wide at `action`."""
        distances = np.linalg.norm(gaps[:, sorted(subset)], axis=1)[widest_first[action]]
        return np.minimum.accumulate(np.append(np.inf, distances))[wide_counts[action][among]]

    # For each subset and level: the action that came last, or -1 if it cannot be reached.
    layer = {frozenset[int](): np.zeros(len(levels), dtype=np.int8)}
    last = dict(layer)
    found: list[tuple[float, tuple[int, ...], float]] = []
    while True:
        grown: dict[frozenset[int], np.ndarray] = {}
        for subset, reached in layer.items():
            live = np.flatnonzero(reached >= 0)
            for action in set(range(table.shape[1])) - subset:
                valid = live[closest(subset, action, live) < levels[live] - rounding]
                if valid.size:
                    unreached = np.full(len(levels), -1, dtype=np.int8)
                    grown.setdefault(subset | {action}, unreached)[valid] = action
        if not grown:
            return found
        layer = grown
        last |= grown

        tops = {subset: np.flatnonzero(reached >= 0)[-1] for subset, reached in layer.items()}
        subset = max(tops, key=tops.__getitem__)
        level, sequence, scale = tops[subset], [], epsilon
        while subset:
            action = int(last[subset][level])
            subset -= {action}
            sequence.append(action)
            scale = max(scale, float(closest(subset, action, level)))
        found.append((float(levels[level] - rounding), tuple(reversed(sequence)), scale))


def _greedy_sequence(gaps: Floats, scale: float) -> tuple[int, ...]:
    sequence: list[int] = []
    gaps = gaps[(gaps > scale).any(axis=1)]
    distances = np.zeros(len(gaps))
    while (independent := np.flatnonzero((gaps > scale).any(axis=0))).size:
        after = np.sqrt(distances[:, None] ** 2 + gaps[:, independent] ** 2)
        best = (after <= scale).sum(axis=0).argmax()
        sequence.append(int(independent[best]))
        close = after[:, best] <= scale
        gaps, distances = gaps[close], after[close, best]
    return tuple(sequence)


def _gaps(table: Floats, most_pairs: float = np.inf) -> Floats:
    """Return |f − g| for pairs of distinct functions, stopping once there are `most_pairs`."""
    rows = table[np.sort(np.unique(table, axis=0, return_index=True)[1])]
    blocks, count = [np.empty((0, table.shape[1]))], 0
    for offset in range(1, len(rows)):
        blocks.append(np.abs(rows[offset:] - rows[:-offset]))
        count += len(rows) - offset
        if count >= most_pairs:
            break
    return np.concatenate(blocks)


def _rounding(table: Floats) -> float:
    # 0.3 − 0.2 is below 0.1 in floats, and an ε' between the two would lengthen sequences.
    return 1e-13 * float(np.abs(table).max())
