"""Compile graphs with Numba, and expose one to the samplers as a C function."""

import hashlib
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from multiprocessing import parent_process
from typing import Any, NamedTuple

import numba
import numpy as np
import pytensor
from numba import types
from numba.extending import intrinsic
from pytensor.compile.mode import get_mode
from pytensor.graph.basic import Variable
from pytensor.tensor import scalar_from_tensor

from pmbandit.errors import ModelError
from pmbandit.model.graphs.basic import GRAPH_LOCK, INVALID_IS_IMPOSSIBLE, without_c
from pmbandit.model.graphs.constants import emptied, inlining_only_plain_numbers
from pmbandit.model.graphs.private import RewritingLinker, cached_source, numba_form
from pmbandit.model.graphs.python_ops import watched
from pmbandit.notebook import is_in_notebook
from pmbandit.rows.schema import Schema

_MOMENT = 3.0
"""Seconds of compiling after which the user is told why nothing is happening."""

_CANCELS_INFINITIES = "local_merge_switch_same_cond"
"""Where a parameter is invalid, a truncated log density is -inf minus -inf. This rewrite brings the
two together, and they cancel to 0, so that rows would be certain where they are impossible."""

_has_announced = threading.Event()


def _announce() -> None:
    if not _has_announced.is_set() and parent_process() is None:
        _has_announced.set()
        print(
            "pmbandit is compiling your model. That takes from a few seconds to a minute or so, "
            "and the result is cached on disk.",
            file=sys.stdout if is_in_notebook() else sys.stderr,  # A notebook shows stderr in red.
        )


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


class Jitted(NamedTuple):
    """A graph as Numba code, which takes `constants` before the graph's own inputs."""

    code: Any
    constants: list[Any]
    key: str | None
    """A digest of the code alone, if it can be cached."""


def jitted(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Jitted:
    """Translate a graph. Numba compiles it with the first function that calls it."""
    mode = get_mode("NUMBA").including(INVALID_IS_IMPOSSIBLE).excluding(_CANCELS_INFINITIES)
    mode = inlining_only_plain_numbers(mode).clone(linker=RewritingLinker())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")  # `sampler_reason` says so.
        warnings.filterwarnings("ignore", "Loop fusion failed")  # It only costs a little speed.
        function = pytensor.function([*inputs], [*outputs], mode, on_unused_input="ignore")
        graph, shared = function.maker.fgraph, function.input_storage[len(inputs) :]
        known = dict(zip(graph.inputs[len(inputs) :], (s.data for s in shared), strict=True))
        graph, constants = emptied(graph, known)
        code, key = numba_form(graph)
    return Jitted(code, constants, key)


_CALL = """
def wrapper({constants}{inputs}):
    return function({constants}{inputs})
"""


def compiled(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., Any]:
    """Return a function of writable, C-ordered float64 arrays that checks nothing."""
    with compiling():
        graph = jitted(inputs, outputs)
        function = _bound(graph, _CALL, inputs=_names("input", len(inputs)))
        arrays = [types.Array(types.float64, variable.ndim, "C") for variable in inputs]
        function.func.compile((*map(numba.typeof, graph.constants), *arrays))
    return function


def _names(stem: str, count: int) -> str:
    return "".join(f"{stem}_{place}, " for place in range(count))


def _bound(graph: Jitted, template: str, **fields: str) -> Any:
    source = template.format(constants=_names("constant", len(graph.constants)), **fields)
    wrapper, is_cached = _around(graph, source)
    function: Any = partial(numba.njit(cache=is_cached, nogil=True)(wrapper), *graph.constants)
    function.graph = graph
    return function


_FOR_EACH = """
def wrapper({constants}thetas, {columns}):
    results = empty((len(thetas), len(column_0)))
    for draw in range(len(thetas)):
        scores = function({constants}thetas[draw], {columns})[0]
        for row in range(len(scores)):
            results[draw, row] = scores[row]
    return results
"""


def for_each(function: Any, columns: int) -> Callable[..., np.ndarray]:
    """Loop a `compiled` function of θ and some columns over a matrix of θ, in compiled code."""
    return _bound(function.graph, _FOR_EACH, columns=_names("column", columns))


_AVERAGED = """
def wrapper({constants}thetas, {columns}):
    found = function({constants}thetas[0], {columns})
    {zeros}
    for draw in range(len(thetas)):
        found = function({constants}thetas[draw], {columns})
        {sums}
    return {totals}
"""


def averaged(function: Any, columns: int, outputs: int) -> Callable[..., Any]:
    """Average each output of such a function over a matrix of θ, in compiled code."""

    def each(text: str) -> str:
        return "".join(text.format(place) for place in range(outputs))

    return _bound(
        function.graph,
        _AVERAGED,
        columns=_names("column", columns),
        zeros=each("total_{0} = zeros(found[{0}].shape); "),
        sums=each("total_{0} += found[{0}]; "),
        totals=each("total_{0} / len(thetas), "),
    )


@intrinsic
def _at(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate


_INTEGERS, _DOUBLES = types.CPointer(types.int64), types.CPointer(types.float64)
_SIGNATURE = types.int64(_INTEGERS, _DOUBLES, _INTEGERS, _DOUBLES)

# An exception cannot cross a C call, so 0 stands for failure. Numba cannot gather more than 30
# arguments within a `try`.
_SOURCE = """
def wrapper(record, position, table, out):
    arguments = {arguments},
    try:
        results = function(*arguments)
    except Exception:
        return 0
    out[0], out[1] = results[0], results[1]
    for index in range(len(results[2])):
        out[2 + index] = results[2][index]
    return 1
"""


class CFunction:
    """`int density(int64 *record, double *position, int64 *table, double *out)`, with its record.

    The record holds the address of the code, and then the sizes and addresses that the code reads.
    `inputs` are the position and then each array of a `Table`. `outputs` are the log prior, the
    log likelihood and the gradient of their sum; they are written to `out`.
    Without a schema the position is the only input, and the last output is twice as long.
    """

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], schema: Schema | None
    ) -> None:
        numbers = [0]

        def held(*values: int) -> str:
            first = len(numbers)
            numbers.extend(values)
            return "".join(f"record[{place}], " for place in range(first, len(numbers)))

        with compiling():
            # As arrays, the two numbers would each cost an allocation.
            outputs = watched([*map(scalar_from_tensor, outputs[:2]), *outputs[2:]])
            graph = jitted(inputs, outputs)
            self._arrays, arguments = [*map(np.asarray, graph.constants)], []
            for array, constant in zip(self._arrays, graph.constants, strict=True):
                shape, item = (array.shape, "") if array is constant else ((1,), "[0]")
                place = f"at({held(array.ctypes.data)}), ({held(*shape)})"
                arguments.append(f"carray({place}, np.{array.dtype.type.__name__}){item}")
            arguments.append(f"carray(position, ({held(*inputs[0].type.shape)}))")
            blocks = [[c.shape for c in block.columns] for block in schema.blocks] if schema else []
            offset = 0
            for shapes in [*blocks, []] if schema else []:
                for cell, shape in enumerate([(), *shapes], start=offset + 1):
                    place = f"at(table[{cell}]), (table[{offset}], {held(*shape)})"
                    arguments.append(f"carray({place}, np.float64)")
                offset += 2 + len(shapes)
            source = _SOURCE.format(arguments=", ".join(arguments))
            wrapper, is_cached = _around(graph, source)
            self._code = numba.cfunc(_SIGNATURE, cache=is_cached)(wrapper)
        self._record = np.array([self._code.address, *numbers[1:]], dtype=np.int64)
        self.address: int = self._record.ctypes.data
        """Of the record, which `kernels.density.call` takes."""
        self._key = graph.key and graph.key + source

    @cached_property
    def key(self) -> str | None:
        """A digest of the graph and its constants, if it could be cached."""
        values = (repr(array.shape).encode() + array.tobytes() for array in self._arrays)
        return self._key and hashlib.sha256(b"".join([self._key.encode(), *values])).hexdigest()


def _around(graph: Jitted, source: str) -> tuple[Callable[..., Any], bool]:
    """Return the `wrapper` that `source` defines around a graph, and whether it is cached."""
    # Loading from the cache imports the module that `__name__` gave, so that is part of the key.
    key = graph.key and hashlib.sha256((graph.key + source + __name__).encode()).hexdigest()
    names = {"__name__": __name__, "carray": numba.carray, "at": _at, "np": np}
    names |= {"function": graph.code, "empty": np.empty, "zeros": np.zeros}
    return cached_source(source, "wrapper", names, cache_key=key), key is not None
