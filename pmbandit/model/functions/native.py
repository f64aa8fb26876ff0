"""Compile graphs with Numba, and expose one to the samplers as a C function.

This file alone uses PyTensor's private Numba cache.
"""

import hashlib
import inspect
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing import parent_process
from typing import Any

import numba
import numpy as np
import pytensor
from numba import types
from numba.extending import intrinsic
from pytensor.compile.mode import get_mode
from pytensor.graph.basic import Variable
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src
from pytensor.tensor import scalar_from_tensor

from pmbandit.errors import ModelError
from pmbandit.model.graphs.basic import GRAPH_LOCK, INVALID_IS_IMPOSSIBLE, without_c
from pmbandit.model.graphs.python_ops import watched
from pmbandit.rows.schema import Schema

_MOMENT = 3.0
"""Seconds of compiling after which the user is told why nothing is happening."""

_has_announced = threading.Event()


def _announce() -> None:
    if not _has_announced.is_set() and parent_process() is None:
        _has_announced.set()
        print("pmbandit is compiling your model. The result is cached on disk.", file=sys.stderr)


@contextmanager
def compiling() -> Iterator[None]:
    """Hold PyTensor for a compile, and say so once in a process if it takes a while."""
    timer = threading.Timer(_MOMENT, _announce)
    timer.start()
    try:
        # With fastmath, fresh code rounds differently from its copy in the cache, and one seed
        # would give other draws in the next process.
        with GRAPH_LOCK, without_c(), pytensor.config.change_flags(numba__fastmath=False):
            yield
    except (EOFError, pickle.UnpicklingError) as error:
        raise ModelError(
            f"PyTensor's cache of compiled code is damaged ({error}). Delete the folder "
            f"{pytensor.config.base_compiledir}, and try again."
        ) from error
    finally:
        timer.cancel()


def jitted(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Any:
    """Return the raw Numba dispatcher of a graph. It compiles at its first call."""
    mode = get_mode("NUMBA").including(INVALID_IS_IMPOSSIBLE)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")  # `sampler_reason` says so.
        function = pytensor.function([*inputs], [*outputs], mode, on_unused_input="ignore")
    return function.vm.jit_fn


def compiled(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., Any]:
    """Return a function of writable, C-ordered float64 arrays that checks nothing."""
    with compiling():
        function = jitted(inputs, outputs)
        arrays = [types.Array(types.float64, variable.ndim, "C") for variable in inputs]
        takes_star = inspect.getfullargspec(function.py_func).varargs  # Only if it can be cached.
        function.compile((types.BaseTuple.from_types(arrays),) if takes_star else tuple(arrays))
    return function


_FOR_EACH = """
def wrapper(thetas, {columns}):
    results = empty((len(thetas), len(column_0)))
    for draw in range(len(thetas)):
        scores = function(thetas[draw], {columns})[0]
        for row in range(len(scores)):
            results[draw, row] = scores[row]
    return results
"""


def for_each(function: Any, columns: int) -> Callable[..., np.ndarray]:
    """Loop a `compiled` function of θ and some columns over a matrix of θ, in compiled code."""
    source = _FOR_EACH.format(columns=", ".join(f"column_{place}" for place in range(columns)))
    wrapper, is_cached = _around(function, source)
    return numba.njit(cache=is_cached)(wrapper)


_AVERAGED = """
def wrapper(thetas, {columns}):
    found = function(thetas[0], {columns})
    {zeros}
    for draw in range(len(thetas)):
        found = function(thetas[draw], {columns})
        {sums}
    return {totals}
"""


def averaged(function: Any, columns: int, outputs: int) -> Callable[..., Any]:
    """Average each output of such a function over a matrix of θ, in compiled code."""

    def each(text: str) -> str:
        return "".join(text.format(place) for place in range(outputs))

    source = _AVERAGED.format(
        columns=", ".join(f"column_{place}" for place in range(columns)),
        zeros=each("total_{0} = zeros(found[{0}].shape); "),
        sums=each("total_{0} += found[{0}]; "),
        totals=each("total_{0} / len(thetas), "),
    )
    wrapper, is_cached = _around(function, source)
    return numba.njit(cache=is_cached)(wrapper)


@intrinsic
def _doubles_at(typing_context: Any, address: Any) -> Any:
    pointer = types.CPointer(types.float64)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(address), generate


_SIGNATURE = types.int64(
    types.CPointer(types.float64), types.CPointer(types.int64), types.CPointer(types.float64)
)

# An exception cannot cross a C call, so 0 stands for failure.
_SOURCE = """
def wrapper(position, table, out):
    try:
        results = function(carray(position, ({size},)), {arguments})
    except Exception:
        return 0
    out[0], out[1] = results[0], results[1]
    {gradient}
    return 1
"""
_COPY_GRADIENT = "for index in range({size}): out[2 + index] = results[2][index]"


def c_function(
    inputs: Sequence[Variable], outputs: Sequence[Variable], schema: Schema | None
) -> Any:
    """Compile `int density(double *position, int64 *table, double *out)`.

    `inputs` are the position and then each array of a `Table`. `outputs` are the log prior, the
    log likelihood and, optionally, the gradient of their sum; they are written to `out`.
    Without a schema the position is the only input, and the last output is twice as long.
    """
    arguments, offset = [], 0
    blocks = [*([c.shape for c in block.columns] for block in schema.blocks), []] if schema else []
    for shapes in blocks:
        for place, shape in enumerate([(), *shapes], start=offset + 1):
            lengths = ", ".join([f"table[{offset}]", *map(str, shape)])
            arguments.append(f"carray(doubles_at(table[{place}]), ({lengths},))")
        offset += 2 + len(shapes)
    (size,) = inputs[0].type.shape
    gradient = _COPY_GRADIENT.format(size=size if schema else 2 * size) if outputs[2:] else ""
    source = _SOURCE.format(size=size, arguments=", ".join(arguments), gradient=gradient)
    with compiling():
        # As arrays, the two numbers would each cost an allocation.
        outputs = watched([*map(scalar_from_tensor, outputs[:2]), *outputs[2:]])
        wrapper, is_cached = _around(jitted(inputs, outputs), source)
        return numba.cfunc(_SIGNATURE, cache=is_cached)(wrapper)


def graph_key(function: Any) -> str | None:
    """Return a digest of a `c_function`'s graph and constants, if it could be cached."""
    return CACHED_SRC_FUNCTIONS.get(function.__wrapped__)


def _around(function: Any, source: str) -> tuple[Callable[..., Any], bool]:
    """Return the `wrapper` that `source` defines around `function`, and whether it is cached."""
    graph_key = CACHED_SRC_FUNCTIONS.get(function.py_func)
    # Loading from the cache imports the module that `__name__` gave, so that is part of the key.
    key = graph_key and hashlib.sha256((graph_key + source + __name__).encode()).hexdigest()
    names = {"__name__": __name__, "carray": numba.carray, "doubles_at": _doubles_at}
    names |= {"function": function, "empty": np.empty, "zeros": np.zeros}
    return compile_numba_function_src(source, "wrapper", names, cache_key=key), key is not None
