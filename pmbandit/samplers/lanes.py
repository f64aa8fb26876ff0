"""Many draws from one posterior, on as many cores as there are.

Copies of the chain draw side by side, each from a stream of its own. Their number depends on the
work alone, so the draws are the same on any number of cores.
"""

import math
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from pmbandit.progress import Item, in_threads, interruptible
from pmbandit.rows.table import Table
from pmbandit.samplers.nuts import NutsChain
from pmbandit.samplers.protocol import Draw, SamplerState, seed_from

_LANES, _LENGTH = 8, 16
AT_ONCE = _LANES * _LENGTH
_MOST_POSITIONS = 128
"""In one lane, which is one kernel that Ctrl-C cannot stop."""
_WORTH_A_THREAD = 2e-4
"""Seconds a draw. Quicker ones would mostly wait for the interpreter's lock."""


def side_by_side(
    state: SamplerState, table: Table, rng: np.random.Generator, *, may_thread: bool
) -> tuple[SamplerState, list[Draw]]:
    """Return the next state, and one draw more than `AT_ONCE`."""
    start, first, threads = _timed_draw(state, table, rng, may_thread)

    def lane(stream: np.random.Generator) -> tuple[SamplerState, list[Draw]]:
        own, draws = start, list[Draw]()
        for _ in range(_LENGTH):
            own, draw = own.draw(table, stream)
            draws.append(draw)
        return own, draws

    lanes = _each(lane, _LANES, rng, threads)
    return lanes[-1][0], [first, *(draw for _, draws in lanes for draw in draws)]


@interruptible("Sampling")
def positions_side_by_side(
    chain: NutsChain, table: Table, count: int, rng: np.random.Generator, spacing: int
) -> np.ndarray:
    """Return the positions of `count` draws, which are `spacing` transitions apart in each lane."""
    start, _, threads = _timed_draw(chain, table, rng, not chain.model.python_ops)
    lanes = max(min(_LANES, count // _LENGTH), math.ceil(count / _MOST_POSITIONS))

    def lane(stream: np.random.Generator) -> np.ndarray:
        return start.positions(table, math.ceil(count / lanes), stream, spacing)

    return np.concatenate(_each(lane, lanes, rng, threads))[:count]


def _timed_draw(
    state: Any, table: Table, rng: np.random.Generator, may_thread: bool
) -> tuple[Any, Draw, int]:
    """Take up new rows, once for all lanes, and say how many threads such draws deserve."""
    began = perf_counter()
    state, draw = state.draw(table, rng)
    return state, draw, _cores() if may_thread and perf_counter() - began > _WORTH_A_THREAD else 1


def _each(
    lane: Callable[[np.random.Generator], Item], count: int, rng: np.random.Generator, threads: int
) -> list[Item]:
    streams = [np.random.default_rng(seed_from(rng)) for _ in range(count)]
    return [*map(lane, streams)] if threads == 1 else in_threads(lane, streams, threads)


def _cores() -> int:
    from joblib import cpu_count  # It heeds affinity, cgroups and LOKY_MAX_CPU_COUNT.

    return min(cpu_count(), _LANES)
