"""Compile each move as a C function of its own, and call it by its address.

If `run_transitions` called the moves by name, Numba would compile them all for every user, and
would optimise each one again inside it.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pmbandit.kernel import in_own_cache
from pmbandit.samplers.kernels.density import Density
from pmbandit.samplers.kernels.mixture import Mixture
from pmbandit.samplers.kernels.state import AXIS, Hierarchy, Kernel, State, new_state
from pmbandit.samplers.kernels.trajectory import Nuts

Move = Callable[[State, Kernel, float], float]
"""A move is given the log density at `state.position`, changes the position in place, and returns
the log density there."""

EXAMPLE_DENSITY = Density.at(0, np.zeros(1, np.int64), size=1)
EXAMPLE_KERNEL = Kernel(
    moves=np.zeros(0, np.int64),
    nuts=Nuts(step_size=1.0, max_treedepth=1, most_halvings=0),
    mixture=Mixture.of_metric(np.ones((1, 1))),
    jump_count=0,
    differences=np.zeros((0, 1)),
    difference_count=0,
    axes=np.zeros(1, AXIS),
    hierarchy=Hierarchy(function=0, depth=0),
)
"""These two give Numba the types of the arguments, and are never evaluated."""

_EXAMPLE_STATE = new_state(EXAMPLE_DENSITY, EXAMPLE_KERNEL, 1, 0)
_ARGUMENTS = numba.typeof(_EXAMPLE_STATE), numba.typeof(EXAMPLE_KERNEL), types.float64


@cache
def compiled(move: Move) -> Any:
    """Return a move as a `numba.cfunc`, which has an `address` for as long as it lives."""
    options = {"cache": True, "error_model": "numpy", "_nrt": False}
    with in_own_cache():
        return numba.cfunc(types.float64(*_ARGUMENTS), **options)(move)


@intrinsic
def call_move(typing_context: Any, address: Any, state: Any, kernel: Any, log_density: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        c_type = ir.FunctionType(ir.DoubleType(), [each.type for each in arguments[1:]])
        return builder.call(builder.inttoptr(arguments[0], c_type.as_pointer()), arguments[1:])

    return types.float64(types.int64, *_ARGUMENTS), generate
