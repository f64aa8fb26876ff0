"""Call a model's compiled density."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pmbandit.kernel import inner, kernel

LOG_PRIOR, LOG_LIKELIHOOD, GRADIENT = 0, 1, 2
"""Where each result lies in a density's output."""

WINDFALL = 50.0
"""A far move that gains more nats than this is refused: at equilibrium only round-off does."""
_LAST_DIGITS, _NOISE = 1e-13, 0.1


@intrinsic
def call(typing_context: Any, function: Any, position: Any, table: Any, out: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[1:], arguments[1:], strict=True)
        ]
        # `function` is the address of a record that starts with that of the code, which reads it.
        pointers.insert(0, builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()))
        c_type = ir.FunctionType(ir.IntType(64), [pointer.type for pointer in pointers])
        code = builder.inttoptr(builder.load(pointers[0]), c_type.as_pointer())
        return builder.call(code, pointers)

    is_contiguous = all(array.layout == "C" for array in (position, table, out))
    return (types.int64(function, position, table, out), generate) if is_contiguous else None


@inner()
def evaluate(function: int, table: np.ndarray, position: np.ndarray, out: np.ndarray) -> float:
    """Fill `out` and return the log density, which is -inf wherever it is not finite.

    Where the value is finite and the gradient is not, as far out in a probit's tail, the
    gradient becomes 0. A Hamiltonian move is exact under any force, whereas rejecting the point
    would cut real mass from the posterior.
    """
    is_done = call(function, position, table, out)
    total = out[LOG_PRIOR] + out[LOG_LIKELIHOOD]
    if not is_done or not math.isfinite(total):
        out[LOG_PRIOR] = out[LOG_LIKELIHOOD] = total = -math.inf
    for index in range(GRADIENT, len(out)):
        if not (math.isfinite(out[index]) and math.isfinite(total)):
            out[index] = 0.0
    return total


@kernel(nogil=True)
def evaluate_each(
    function: int, table: np.ndarray, positions: np.ndarray, width: int
) -> np.ndarray:
    """Return the density's output, of length `width`, at each position."""
    results = np.empty((len(positions), width))
    for index in range(len(positions)):
        evaluate(function, table, positions[index], results[index])
    return results


@inner()
def is_resolved(
    function: int,
    table: np.ndarray,
    continuous: int,
    position: np.ndarray,
    density: float,
    spare: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Say whether the density at a position outlasts a change in its last digits.

    Far out, terms such as log Γ cancel to noise, which can be higher than any true peak.
    """
    for nudge in range(1, 5):
        for index in range(len(position)):
            change = _LAST_DIGITS * math.cos(nudge * (index + 1.0)) * (index < continuous)
            spare[index] = position[index] * (1 + change)
        if _NOISE < abs(evaluate(function, table, spare, out) - density) < math.inf:
            return False
    return True


@kernel(nogil=True)
def are_resolved(
    function: int, table: np.ndarray, continuous: int, positions: np.ndarray
) -> np.ndarray:
    count, size = positions.shape
    spare, out, verdicts = np.empty(size), np.empty(GRADIENT + size), np.empty(count, np.bool_)
    for row in range(count):
        density = evaluate(function, table, positions[row], out)
        verdicts[row] = is_resolved(
            function, table, continuous, positions[row], density, spare, out
        )
    return verdicts
