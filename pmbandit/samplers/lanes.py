"""Many draws from one posterior, on as many cores as there are.

Copies of the chain draw side by side, each from a stream of its own. Their number is fixed, so the
draws depend neither on the cores nor on whether threads are used.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numpy as np

from pmbandit.rows.table import Table
from pmbandit.samplers.protocol import Draw, SamplerState, seed_from

_LANES, _LENGTH = 8, 16
AT_ONCE = _LANES * _LENGTH
_WORTH_A_THREAD = 2e-4
"""Seconds a draw. Quicker ones would mostly wait for the interpreter's lock."""


def side_by_side(
    state: SamplerState, table: Table, rng: np.random.Generator, *, may_thread: bool
) -> tuple[SamplerState, list[Draw]]:
    """Return the next state, and one draw more than `AT_ONCE`."""
    began = perf_counter()
    start, first = state.draw(table, rng)  # It takes up new rows, once for all lanes.
    threads = _cores() if may_thread and perf_counter() - began > _WORTH_A_THREAD else 1
    seeds, is_over = [seed_from(rng) for _ in range(_LANES)], threading.Event()

    def lane(seed: int) -> tuple[SamplerState, list[Draw]]:
        own, stream, draws = start, np.random.default_rng(seed), list[Draw]()
        while len(draws) < _LENGTH and not is_over.is_set():
            own, draw = own.draw(table, stream)
            draws.append(draw)
        return own, draws

    if threads == 1:
        lanes = [*map(lane, seeds)]
    else:
        with ThreadPoolExecutor(threads) as executor:
            try:
                lanes = [*executor.map(lane, seeds)]
            finally:
                is_over.set()
    return lanes[-1][0], [first, *(draw for _, draws in lanes for draw in draws)]


def _cores() -> int:
    from joblib import cpu_count  # It heeds affinity, cgroups and LOKY_MAX_CPU_COUNT.

    return min(cpu_count(), _LANES)
