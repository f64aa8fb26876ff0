"""Collect `ask`'s draws as a user would get them, with the warnings that came with each."""

import itertools
import warnings
from typing import NamedTuple

import numpy as np

import pmbandit as pb

SINGLE_ROWS, CHUNKS = 12, 12
LAST_SINGLE_ROWS = 3
PATIENCE = 100
"""A series ends after this many flagged draws in a row, since those are slow and go unscored."""
MOST_ROW_READS, FEWEST_DRAWS = 150_000_000, 200
"""It also ends once it has some draws, and its evaluations have read so many rows."""


class Effort(NamedTuple):
    loaded_replicas: int = 12
    stepwise_replicas: int = 3
    draws: int = 1500


def effort_for(case):
    """Costs grow with the number of parameters, and with that of distinct rows."""
    if case.size > 100:
        return Effort(8, 2, 500) if case.size <= 500 else Effort(4, 1, 200)
    return Effort() if distinct_rows(case) <= 100 else Effort(8, 2)


def distinct_rows(case):
    return len(np.unique(np.column_stack(list(case.history.values())), axis=0))


class Sample(NamedTuple):
    name: str
    thetas: list
    is_trusted: np.ndarray
    is_series: bool


class Player:
    """Makes bandits for a case and asks them. `doubts` gathers every `SamplerWarning`."""

    def __init__(self, case, sampler, rng):
        self._case, self._sampler, self._rng = case, sampler, rng
        self.doubts, self.asks, self.flagged, self._evaluations = [], 0, 0, 0
        self._is_doubted = False

    def samples(self, effort):
        """Yield the first draws of replicas and a series from the last, for each way to learn."""
        ways = {
            "loaded": (self._loaded, effort.loaded_replicas),
            "row by row": (self._stepwise, effort.stepwise_replicas),
        }
        for way, (make, replicas) in ways.items():
            firsts = []
            for _ in range(replicas):
                bandit = make()
                firsts.append(self._ask(bandit))
            yield _sample(f"{way}, first draws", firsts, is_series=False)
            yield _sample(way, self._series(bandit, effort.draws), is_series=True)

    def _loaded(self):
        return self._open(self._case.history)

    def _stepwise(self):
        bandit = self._open([])
        for start, stop in itertools.pairwise(stops(len(self._case.history["y"]))):
            self._ask(bandit)
            self._listen(bandit.observe, self._case.rows(start, stop))
        return bandit

    def _open(self, history):
        return self._listen(
            self._case.bandit, history, sampler=self._sampler, random_seed=self._rng
        )

    def _series(self, bandit, count):
        draws, streak = [], 0
        most = self._evaluations + MOST_ROW_READS / max(distinct_rows(self._case), 1)
        while len(draws) < count and streak < PATIENCE:
            if len(draws) >= FEWEST_DRAWS and self._evaluations > most:
                break
            draws.append(self._ask(bandit))
            streak = 0 if draws[-1][1] else streak + 1
        return draws

    def _ask(self, bandit):
        """Return θ, and whether no warning has come since the draw before it."""
        decision = self._listen(bandit.ask)
        self._evaluations += decision.diagnostics.get("n_steps", 0)
        is_doubted, self._is_doubted = self._is_doubted, False
        self.asks, self.flagged = self.asks + 1, self.flagged + is_doubted
        return decision.theta, not is_doubted

    def _listen(self, function, *arguments, **options):
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = function(*arguments, **options)
        doubts = [str(w.message) for w in caught if issubclass(w.category, pb.SamplerWarning)]
        self.doubts += doubts
        self._is_doubted |= bool(doubts)
        return result


def stops(length):
    """Return the row counts at which to ask: the first and last rows come singly."""
    chunks = np.geomspace(SINGLE_ROWS, max(length, SINGLE_ROWS), CHUNKS + 1).astype(int)
    counts = {*range(SINGLE_ROWS), *chunks.tolist(), *range(length - LAST_SINGLE_ROWS, length + 1)}
    return sorted(count for count in counts if 0 <= count <= length)


def _sample(name, draws, is_series):
    thetas, is_trusted = zip(*draws, strict=True)
    return Sample(name, list(thetas), np.array(is_trusted), is_series)
