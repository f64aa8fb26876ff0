"""Many draws from one posterior, on as many cores as there are.

Copies of the chain, called lanes, draw side by side, each from a stream of its own. Their number
depends on the work alone, so the draws are the same on any number of cores.
"""

import math
from collections.abc import Callable

import numpy as np

from pmbandit.model import CompiledModel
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
    state: SamplerState, model: CompiledModel, table: Table, rng: np.random.Generator
) -> tuple[SamplerState, list[Draw]]:
    """Return the next state, and one draw more than `AT_ONCE`."""
    start, first = state.draw(table, rng)  # It takes up any new rows, once for all the lanes.

    def lane(stream: np.random.Generator) -> tuple[SamplerState, list[Draw]]:
        own, draws = start, list[Draw]()
        for _ in range(_LENGTH):
            own, draw = own.draw(table, stream)
            draws.append(draw)
        return own, draws

    lanes = _each(lane, _LANES, rng, _threads(model, table, first))
    return lanes[-1][0], [first, *(draw for _, draws in lanes for draw in draws)]


@interruptible("Sampling")
def positions_side_by_side(
    chain: Chain, table: Table, count: int, rng: np.random.Generator, spacing: int
) -> np.ndarray:
    """Return the positions of `count` draws, which are `spacing` transitions apart in each lane."""
    start, first = chain.draw(table, rng)
    lanes = max(min(_LANES, count // _LENGTH), math.ceil(count / _MOST_POSITIONS))

    def lane(stream: np.random.Generator) -> np.ndarray:
        return start.positions(table, math.ceil(count / lanes), stream, spacing)

    return np.concatenate(_each(lane, lanes, rng, _threads(chain.model, table, first)))[:count]


def _threads(model: CompiledModel, table: Table, draw: Draw) -> int:
    """Say how many threads such draws deserve. Quick ones would wait for the interpreter's lock."""
    work = draw.diagnostics.get("n_steps", math.inf) * (len(table) + model.layout.size)
    return _cores() if work > BUDGET.threaded_work and not model.python_ops else 1


def _each(
    lane: Callable[[np.random.Generator], Item], count: int, rng: np.random.Generator, threads: int
) -> list[Item]:
    streams = [np.random.default_rng(seed_from(rng)) for _ in range(count)]
    return [*map(lane, streams)] if threads == 1 else in_threads(lane, streams, threads)


def _cores() -> int:
    from joblib import cpu_count  # It heeds affinity, cgroups and LOKY_MAX_CPU_COUNT.

    return min(cpu_count(), _LANES)
