"""Call a model's compiled density."""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pmbandit.kernel import inner, kernel
from pmbandit.samplers.kernels.settings import ROUND_OFF

LOG_PRIOR, LOG_LIKELIHOOD, GRADIENT = 0, 1, 2
"""Where each result lies in a density's output."""


class Density(NamedTuple):
    """A log density, as a kernel calls it."""

    function: int
    """The address of the model's compiled density."""
    table: np.ndarray
    """The addresses of the rows that it is conditioned on."""
    output: np.ndarray
    """The results of the latest evaluation."""
    evaluations: np.ndarray
    """Its one element counts the evaluations so far, which are the measure of all work."""

    @classmethod
    def at(cls, function: int, table: np.ndarray, size: int) -> "Density":
        """Return a density of `size` coordinates that has not been evaluated yet."""
        return cls(function, table, np.empty(GRADIENT + size), np.zeros(1, np.int64))


@intrinsic
def call(typing_context: Any, function: Any, position: Any, table: Any, out: Any) -> Any:
    """Call a `model.functions.native.CFunction` by its address, and say whether it succeeded."""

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
def evaluate(density: Density, position: np.ndarray) -> float:
    """Fill `density.output` and return the log density, which is -inf wherever it is not finite.

    Where the value is finite and the gradient is not, as far out in a probit's tail, the
    gradient becomes 0. A Hamiltonian move is exact under any gradient, whereas rejecting the point
    would cut real mass from the posterior.
    """
    out = density.output
    density.evaluations[0] += 1
    has_succeeded = call(density.function, position, density.table, out)
    total = out[LOG_PRIOR] + out[LOG_LIKELIHOOD]
    if not has_succeeded or not math.isfinite(total):
        out[LOG_PRIOR] = out[LOG_LIKELIHOOD] = total = -math.inf
    for index in range(GRADIENT, len(out)):
        if not (math.isfinite(out[index]) and math.isfinite(total)):
            out[index] = 0.0
    return total


@kernel(nogil=True)
def evaluate_each(density: Density, positions: np.ndarray, outputs: np.ndarray) -> None:
    """Fill each row of `outputs` with the density's output at a position, or with its start."""
    for row in range(len(positions)):
        evaluate(density, positions[row])
        for index in range(outputs.shape[1]):
            outputs[row, index] = density.output[index]


@inner()
def is_resolved(
    density: Density, continuous: int, position: np.ndarray, log_density: float, spare: np.ndarray
) -> bool:
    """Say whether the density at a position outlasts changes in the position's last digits."""
    for trial in range(1, 5):
        for index in range(len(position)):
            nudge = ROUND_OFF.relative_nudge * math.cos(trial * (index + 1.0))
            spare[index] = position[index] * (1 + nudge) if index < continuous else position[index]
        if ROUND_OFF.noise < abs(evaluate(density, spare) - log_density) < math.inf:
            return False
    return True


@kernel(nogil=True)
def are_resolved(density: Density, continuous: int, positions: np.ndarray) -> np.ndarray:
    spare = np.empty(positions.shape[1])
    verdicts = np.empty(len(positions), np.bool_)
    for row in range(len(positions)):
        log_density = evaluate(density, positions[row])
        verdicts[row] = is_resolved(density, continuous, positions[row], log_density, spare)
    return verdicts
