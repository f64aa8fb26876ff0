"""Call a model's compiled density."""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pmbandit.kernel import inner, kernel

LOG_PRIOR, LOG_LIKELIHOOD, GRADIENT = 0, 1, 2
"""Where each result lies in a density's output."""

LARGEST_REAL_GAIN = 50.0
"""A far move that gains more nats than this is refused: at equilibrium only round-off does."""
_LAST_DIGITS, _NOISE = 1e-13, 0.1
"""A density is round-off if this relative change of position moves it by so many nats."""


class Target(NamedTuple):
    """A log density, as a kernel calls it."""

    function: int
    """The address of the model's compiled density."""
    table: np.ndarray
    """The addresses of the rows that it is conditioned on."""
    output: np.ndarray
    """The results of the latest evaluation."""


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
def evaluate(target: Target, position: np.ndarray) -> float:
    """Fill `target.output` and return the log density, which is -inf wherever it is not finite.

    Where the value is finite and the gradient is not, as far out in a probit's tail, the
    gradient becomes 0. A Hamiltonian move is exact under any force, whereas rejecting the point
    would cut real mass from the posterior.
    """
    out = target.output
    is_done = call(target.function, position, target.table, out)
    total = out[LOG_PRIOR] + out[LOG_LIKELIHOOD]
    if not is_done or not math.isfinite(total):
        out[LOG_PRIOR] = out[LOG_LIKELIHOOD] = total = -math.inf
    for index in range(GRADIENT, len(out)):
        if not (math.isfinite(out[index]) and math.isfinite(total)):
            out[index] = 0.0
    return total


@kernel(nogil=True)
def evaluate_each(target: Target, positions: np.ndarray) -> np.ndarray:
    """Return the density's output at each position."""
    results = np.empty((len(positions), len(target.output)))
    for row in range(len(positions)):
        evaluate(Target(target.function, target.table, results[row]), positions[row])
    return results


@inner()
def is_resolved(
    target: Target, continuous: int, position: np.ndarray, log_density: float, spare: np.ndarray
) -> bool:
    """Say whether the density at a position outlasts a change in its last digits.

    Far out, terms such as log Γ cancel to noise, which can be higher than any true peak.
    """
    for nudge in range(1, 5):
        for index in range(len(position)):
            change = _LAST_DIGITS * math.cos(nudge * (index + 1.0)) if index < continuous else 0.0
            spare[index] = position[index] * (1 + change)
        if _NOISE < abs(evaluate(target, spare) - log_density) < math.inf:
            return False
    return True


@kernel(nogil=True)
def are_resolved(target: Target, continuous: int, positions: np.ndarray) -> np.ndarray:
    spare, verdicts = np.empty(positions.shape[1]), np.empty(len(positions), np.bool_)
    for row in range(len(positions)):
        log_density = evaluate(target, positions[row])
        verdicts[row] = is_resolved(target, continuous, positions[row], log_density, spare)
    return verdicts
