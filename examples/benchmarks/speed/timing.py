"""How calls are timed. A comparison yields `(label, first, second)` once for every repeat.

Each of the two is an array of seconds, with an entry for each call.
"""

import os
import resource
import sys
import warnings
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np
import players
from threadpoolctl import threadpool_limits


@dataclass(frozen=True)
class Size:
    repeats: int
    share: float = 1.0
    has_peers: bool = True

    def rounds(self, full):
        return max(round(full * self.share), 1)


def measure(comparison, size):
    """Run one comparison, and return its timings with the process's peak memory in MB."""
    warnings.simplefilter("ignore")
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"
    with threadpool_limits(1):
        lines = list(comparison(size, np.random.default_rng(0)))
    unit = 1 if sys.platform == "darwin" else 1024
    return lines, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def seconds(play, rounds=1):
    marks = [perf_counter()]
    for _ in range(rounds):
        play()
        marks.append(perf_counter())
    return np.diff(marks)


def interleaved(ours, theirs, rounds):
    """Alternate two players in tenths of a run, so that both meet the same noise."""
    return np.hstack([[seconds(p, rounds // 10) for p in (ours, theirs)] for _ in range(10)])


def instances(build, size, rng):
    """Yield new truths on one model, which has been compiled beforehand."""
    first = build(rng)
    seconds(players.pmbandit(first, rng), 20)
    for _ in range(size.repeats):
        yield replace(build(rng), model=first.model)
