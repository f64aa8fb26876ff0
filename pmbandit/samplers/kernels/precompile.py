"""On a machine's first run, compile the kernels on a second core while the model compiles.

Numba compiles under one lock, so that takes another process. All that it shares with the first is
the cache on disk. Nothing waits for it: a kernel that is not there yet is compiled as usual.
"""

import atexit
import os
import subprocess
import sys
from functools import cache
from multiprocessing import parent_process
from pathlib import Path

import numba
import numpy as np

from pmbandit.kernel import cache_folder
from pmbandit.samplers.kernels.calling import EXAMPLE_DENSITY, EXAMPLE_KERNEL, compiled
from pmbandit.samplers.kernels.climb import Surface, climb
from pmbandit.samplers.kernels.density import are_resolved, evaluate_each
from pmbandit.samplers.kernels.jumps import jump_move
from pmbandit.samplers.kernels.nuts import nuts_move
from pmbandit.samplers.kernels.slices import slice_move
from pmbandit.samplers.kernels.sweep import Schedule, run_transitions

_MARKER = "precompiled"


@cache
def start_precompiling() -> None:
    """Start that process, unless it has once finished or there is no core to spare."""
    if (cache_folder() / _MARKER).exists() or parent_process():
        return
    from joblib import cpu_count  # It heeds affinity, cgroups and LOKY_MAX_CPU_COUNT.

    if cpu_count() > 1:
        process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[3],
            env=os.environ | {"NUMBA_CACHE_DIR": str(cache_folder().parent)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        atexit.register(process.kill)


def _compile_usual_kernels() -> None:
    """Compile the kernels that most models need, beginning with the slowest."""
    density, matrix = EXAMPLE_DENSITY, np.empty((0, 1))
    schedule, trace = Schedule(1, 0.0, 0.8, 0), np.empty((0, 0, 0))
    compiled(nuts_move)
    for kernel, arguments in [
        (climb, (Surface(density, density, matrix, True), 1, np.empty(1))),
        (run_transitions, (density, EXAMPLE_KERNEL, schedule, matrix, trace)),
        (evaluate_each, (density, matrix, matrix)),
        (are_resolved, (density, 1, matrix)),
    ]:
        kernel.compile(tuple(map(numba.typeof, arguments)))
    compiled(jump_move)
    compiled(slice_move)


if __name__ == "__main__":
    _compile_usual_kernels()
    (cache_folder() / _MARKER).touch()
