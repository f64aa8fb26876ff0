"""Search over sets whose parts are chosen independently: a Product, or a Box with ranges."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pmbandit.optimizers.line import search_line
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.scores import best_of, one_row

# The most actions that are enumerated, and the most levels that each get a continuous search.
ENUMERATION_LIMIT = 250_000
LEVEL_LIMIT = 64
_BATCH = 32_768


@dataclass(frozen=True)
class Holding:
    """f_θ with some action columns held at fixed values."""

    f: Objective
    held: Mapping[str, Any]

    def __call__(self, columns: Mapping[str, Any], /) -> np.ndarray:
        return self.f(self._fill(columns))

    def gradient(self, columns: Mapping[str, Any], /) -> Mapping[str, np.ndarray]:
        return self.f.gradient(self._fill(columns))

    @property
    def predictor(self) -> Objective:
        return self if self.f.predictor is self.f else Holding(self.f.predictor, self.held)

    def is_linear(self, names: Collection[str], /) -> bool:
        return self.f.is_linear(names)

    def _fill(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        count = len(next(iter(columns.values())))
        held = {name: np.array([value]).repeat(count, axis=0) for name, value in self.held.items()}
        return {**held, **columns}


@dataclass(frozen=True)
class Levels:
    """One discrete part: a table, or a named range."""

    count: int
    at: Callable[[Any], dict[str, Any]]
    """From positions to the columns there."""
    is_range: bool = False


class Factors(NamedTuple):
    """The parts of a set. All its intervals make one box, which is searched as one part."""

    discrete: list[Levels]
    intervals: dict[str, Any]
    others: list[Any]


def search_product(
    f: Objective,
    discrete: Sequence[Levels],
    continuous: Sequence[Any],
    rng: np.random.Generator,
    effort: Effort,
) -> tuple[list[int], dict[str, Any]]:
    """Enumerate what is small enough, and otherwise improve one part at a time.

    Returns a position for each discrete part, and the action of the continuous sets.
    """
    count = math.prod(levels.count for levels in discrete)
    if not continuous and count <= ENUMERATION_LIMIT * effort.factor:
        return _enumerate(f, discrete, rng), {}
    if len(continuous) == 1 and count <= LEVEL_LIMIT * effort.factor:
        return _solve_each_level(f.predictor, discrete, continuous[0], rng, effort)
    return _ascend(f.predictor, discrete, continuous, rng, effort)


def _rows(discrete: Sequence[Levels], positions: Sequence[Any]) -> dict[str, Any]:
    parts = (levels.at(where) for levels, where in zip(discrete, positions, strict=True))
    return {name: values for part in parts for name, values in part.items()}


def _enumerate(f: Objective, discrete: Sequence[Levels], rng: np.random.Generator) -> list[int]:
    sizes = [levels.count for levels in discrete]

    def score(g: Objective, flat: np.ndarray) -> np.ndarray:
        batches = (flat[start : start + _BATCH] for start in range(0, len(flat), _BATCH))
        return np.concatenate([g(_rows(discrete, np.unravel_index(b, sizes))) for b in batches])

    scores = score(f, np.arange(math.prod(sizes)))
    tied = (scores == scores.max()).nonzero()[0]
    best = tied[best_of(score(f.predictor, tied), rng)] if len(tied) > 1 else tied[0]
    return [int(position) for position in np.unravel_index(best, sizes)]


def _solve_each_level(
    f: Objective, discrete: Sequence[Levels], part: Any, rng: np.random.Generator, effort: Effort
) -> tuple[list[int], dict[str, Any]]:
    combinations = list(np.ndindex(*(levels.count for levels in discrete)))
    held = [_rows(discrete, positions) for positions in combinations]
    found = [part._search(Holding(f, values), rng, effort)[0].action for values in held]
    rows = [values | action for values, action in zip(held, found, strict=True)]
    best = best_of(f({name: np.array([row[name] for row in rows]) for name in rows[0]}), rng)
    # Searches of equal curves end a round-off apart, so look for ties at the winning point.
    action = found[best]
    if len(combinations) > 1:
        levels = _rows(discrete, list(np.array(combinations).T))
        best = best_of(Holding(f, action)(levels), rng)
    return list(combinations[best]), action


def _ascend(
    f: Objective,
    discrete: Sequence[Levels],
    continuous: Sequence[Any],
    rng: np.random.Generator,
    effort: Effort,
) -> tuple[list[int], dict[str, Any]]:
    """Run block coordinate ascent from the best of many random actions."""
    count = 2048 * effort.factor
    drawn = [rng.integers(levels.count, size=count) for levels in discrete]
    pool: dict[str, np.ndarray] = {}
    for part in continuous:
        samples = [part.sample(rng).action for _ in range(16)]
        picks = rng.integers(len(samples), size=count)
        pool |= {name: np.array([each[name] for each in samples])[picks] for name in part.names}
    columns = _rows(discrete, drawn) | pool
    is_separable = f.is_linear(tuple(columns))
    starts = 1 if is_separable else (4 if continuous else 16) * effort.factor

    results, values = [], []
    for start in np.argsort(-f(columns))[:starts]:
        positions = [int(where[start]) for where in drawn]
        action = {name: rows[start] for name, rows in pool.items()}
        value = -np.inf
        for _ in range(1 if is_separable else 30):
            before = value
            for number, levels in enumerate(discrete):
                g = Holding(f, _rows(discrete, positions) | action)
                positions[number] = _best_level(g, levels, positions[number], rng, effort.thorough)
            for part in continuous:
                held = _rows(discrete, positions) | action
                moved = part._search(Holding(f, held), rng, effort)[0].action
                if is_separable or f(one_row(held | moved))[0] >= f(one_row(held))[0]:
                    action |= moved
            value = float(f(one_row(_rows(discrete, positions) | action))[0])
            if value <= before or value - before <= 1e-10 * abs(value):
                break
        results.append((positions, action))
        values.append(value)
    positions, action = results[best_of(np.array(values), rng)]
    for part in continuous:
        action |= part.locate({name: action[name] for name in part.names}).action
    return positions, action


def _best_level(
    f: Objective, levels: Levels, current: int, rng: np.random.Generator, thorough: bool
) -> int:
    if not levels.is_range or levels.count <= 4096:
        return _enumerate(f, [levels], rng)[0]

    def score(positions: np.ndarray) -> np.ndarray:
        return f(levels.at(positions.round().astype(np.int64)))

    found = round(search_line(score, 0, levels.count - 1, rng, thorough, resolution=0.5))
    return (found, current)[score(np.array([found, current])).argmax()]
