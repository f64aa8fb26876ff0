"""Many draws from one posterior, on as many cores as there are.

Copies of the chain, called lanes, draw side by side, each from a stream of its own. Their number
depends on the work alone, so the draws are the same on any number of cores.
"""

import math
from collections.abc import Callable

import numpy as np

from pmbandit.progress import Item, in_threads, interruptible
from pmbandit.rows.table import Table
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.protocol import Draw, SamplerState, seed_from
from pmbandit.samplers.settings import BUDGET

_LANES, _LENGTH = 8, 16
AT_ONCE = _LANES * _LENGTH
_MOST_POSITIONS = 128
"""A lane of positions is one call of a kernel, which Ctrl-C cannot stop, so it is kept short."""


def side_by_side(
    state: SamplerState, chain: Chain, table: Table, rng: np.random.Generator
) -> tuple[SamplerState, list[Draw]]:
    """Return the next state, and one draw more than `AT_ONCE`. `chain` is the state's own."""
    start, first = state.draw(table, rng)  # It takes up any new rows, once for all the lanes.

    def lane(stream: np.random.Generator) -> tuple[SamplerState, list[Draw]]:
        own, draws = start, list[Draw]()
        for _ in range(_LENGTH):
            own, draw = own.draw(table, stream)
            draws.append(draw)
        return own, draws

    lanes = _each(lane, _LANES, rng, _threads(chain, table))
    return lanes[-1][0], [first, *(draw for _, draws in lanes for draw in draws)]


@interruptible("Sampling")
def positions_side_by_side(
    chain: Chain, table: Table, count: int, rng: np.random.Generator, spacing: int
) -> np.ndarray:
    """Return the positions of `count` draws, which are `spacing` transitions apart in each lane."""
    start, _ = chain.draw(table, rng)
    lanes = max(min(_LANES, count // _LENGTH), math.ceil(count / _MOST_POSITIONS))

    def lane(stream: np.random.Generator) -> np.ndarray:
        return start.positions(table, math.ceil(count / lanes), stream, spacing)

    return np.concatenate(_each(lane, lanes, rng, _threads(chain, table)))[:count]


def _threads(chain: Chain, table: Table) -> int:
    """Say how many threads such draws deserve. Quick ones would wait for the interpreter's lock."""
    is_slow = chain.tuning.work_of_a_draw(table) > BUDGET.threaded_work
    return _cores() if is_slow and not chain.model.python_ops else 1


def _each(
    lane: Callable[[np.random.Generator], Item], count: int, rng: np.random.Generator, threads: int
) -> list[Item]:
    streams = [np.random.default_rng(seed_from(rng)) for _ in range(count)]
    return [*map(lane, streams)] if threads == 1 else in_threads(lane, streams, threads)


def _cores() -> int:
    from joblib import cpu_count  # It heeds affinity, cgroups and LOKY_MAX_CPU_COUNT.

    return min(cpu_count(), _LANES)
