"""Small tools for reading, rewriting and interpreting PyTensor graphs."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.pytensorf import collect_default_updates
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import ancestors, toposort, walk
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import Cast, Identity, Second
from pytensor.tensor.basic import ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape

from pmbandit.model.graphs import compat

INVALID_IS_IMPOSSIBLE = "local_check_parameter_to_ninf_switch"
"""PyMC's rewrite that gives invalid parameters a log density of -inf, whatever `check_bounds`."""

_MOST_OPERANDS, _LAST = 31, 49.0

GRAPH_LOCK = threading.RLock()
"""PyTensor's settings are global, and its functions keep their arguments in shared storage."""

_IS_LOSSLESS = CheckAndRaise(
    ValueError, "a value does not fit the dtype of its pm.Data, so give that a float placeholder"
)


def without_c() -> Any:
    """Return a context in which folding a constant does not start the C compiler."""
    return pytensor.config.change_flags(cxx="")


def snapshot(model: Any) -> Any:
    """Copy a model's registers of variables, so that what the user adds later is not seen.

    `Model.copy` would clone the variables, and refuses those with an initval.
    """
    result = object.__new__(type(model))
    for name, value in vars(model).items():
        kind = next((kind for kind in (list, dict) if isinstance(value, kind)), None)
        vars(result)[name] = kind(value) if kind else value
    return result


def nodes(outputs: Iterable[Variable]) -> Iterator[Apply]:
    """Yield the nodes behind `outputs`, each after those that feed it."""
    return iter(toposort(list(outputs)))


def operation(variable: Variable) -> Any:
    """Return the op that makes a variable (the scalar one, if elementwise), or None."""
    op = variable.owner.op if variable.owner else None
    return op.scalar_op if op and type(op) is Elemwise else op


def reads(outputs: Iterable[Variable], stop: Iterable[Variable] = ()) -> set[Variable]:
    """Return the variables whose values, not merely whose shapes, `outputs` depend on."""
    blocked = set(stop)

    def inputs(variable: Variable) -> Sequence[Variable]:
        if not variable.owner or variable in blocked:
            return ()
        if isinstance(variable.owner.op, Shape | Shape_i):
            return ()
        # Broadcasting takes only a shape from its first input.
        return variable.owner.inputs[isinstance(operation(variable), Second) :]

    return set(walk(list(outputs), inputs))


def bare(variable: Variable) -> Variable:
    """Strip the casts and the added axes that leave a variable's values as they are."""
    harmless = Cast | Identity | DimShuffle | ScalarFromTensor | SpecifyShape
    while isinstance(operation(variable), harmless):
        variable = variable.owner.inputs[0]
    return variable


def unpadded(variable: Variable) -> Variable:
    """Strip the copies, and the leading axes that broadcasting adds."""
    while True:
        op = operation(variable)
        if isinstance(op, DimShuffle):
            kept = list(range(variable.owner.inputs[0].ndim))
            if list(op.new_order) != ["x"] * (variable.ndim - len(kept)) + kept:
                return variable
        elif not isinstance(op, Identity | SpecifyShape | ViewOp):
            return variable
        variable = variable.owner.inputs[0]


def equals(variable: Variable, number: float) -> bool:
    """Say whether a variable is a constant whose every entry is `number`."""
    source = bare(variable)
    return isinstance(source, Constant) and bool(np.all(source.data == number))


def is_random(node: Apply) -> bool:
    return any(isinstance(variable.type, RandomType) for variable in node.inputs)


def is_distribution(node: Apply) -> bool:
    return is_random(node) or isinstance(node.op, SymbolicRandomVariable)


def inner_outputs(node: Apply) -> list[Variable]:
    """Return the inner graph of an `OpFromGraph`, built on the node's own inputs."""
    inputs, outputs = compat.inner_graph(node.op)
    return substitute(outputs, dict(zip(inputs, node.inputs, strict=True)))


def inlined(outputs: Sequence[Variable]) -> list[Variable]:
    """Put its inner graph in place of each distribution that has one."""
    for node in reversed(list(nodes(outputs))):
        if isinstance(node.op, OpFromGraph) and is_distribution(node):
            replacements = dict(zip(node.outputs, inner_outputs(node), strict=True))
            return inlined(substitute(outputs, replacements))
    return list(outputs)


def substitute(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> list[Variable]:
    """Rebuild `outputs` with replacements, whose types may differ. The original is untouched."""
    done = dict(replacements)
    for node in toposort(list(outputs), blockers=list(replacements)):
        inputs = [done.get(variable, variable) for variable in node.inputs]
        if any(new is not old for new, old in zip(inputs, node.inputs, strict=True)):
            if isinstance(node.op, OpFromGraph):
                inputs = list(map(_as_before, inputs, node.inputs))
            rebuilt = node.clone_with_new_inputs(inputs, strict=False)
            for old, new in zip(node.outputs, rebuilt.outputs, strict=True):
                done.setdefault(old, new)
    return [done.get(output, output) for output in outputs]


def _as_before(new: Variable, old: Variable) -> Variable:
    """Give an op with an inner graph, such as pm.Censored, the dtype that it was built on."""
    if getattr(new.type, "dtype", None) == getattr(old.type, "dtype", None):
        return new
    cast = new.astype(old.dtype)
    return _IS_LOSSLESS(cast, pt.eq(cast, new).all())


@node_rewriter([pt.add, pt.mul])
def _split_long_sum(graph: Any, node: Apply) -> list[Variable] | None:
    """NumPy's ufuncs take too few operands for a regression with many columns."""
    if len(node.inputs) <= _MOST_OPERANDS:
        return None
    return [reduce(node.op, node.inputs).astype(node.outputs[0].dtype)]


class Interpreted:
    """A graph run by NumPy: ready at once, for work that is not repeated every round."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._dtypes = [variable.dtype for variable in inputs]
        roots = [v for v in ancestors(outputs) if isinstance(v.type, RandomType) and not v.owner]
        self._generators = [pytensor.shared(np.random.default_rng(0)) for _ in roots]
        outputs = substitute(outputs, dict(zip(roots, self._generators, strict=True)))
        rewrites = RewriteDatabaseQuery(
            include=["fast_compile", "py_only", "random_make_inplace", INVALID_IS_IMPOSSIBLE]
        ).register((dfs_rewriter(_split_long_sum), _LAST))
        with GRAPH_LOCK, without_c():
            self._function = pytensor.function(
                list(inputs),
                outputs,
                updates=collect_default_updates(outputs=outputs, inputs=inputs) if roots else {},
                mode=Mode(linker="py", optimizer=rewrites),
                on_unused_input="ignore",
                accept_inplace=True,
                trust_input=True,
            )

    def __call__(self, *arguments: Any, rng: np.random.Generator | None = None) -> list[np.ndarray]:
        return self.repeat(1, *arguments, rng=rng)[0]

    def repeat(
        self, count: int, *arguments: Any, rng: np.random.Generator | None = None
    ) -> list[list[np.ndarray]]:
        """Evaluate the graph `count` times, with random draws that `rng` seeds."""
        arrays = [np.asarray(a, dtype) for a, dtype in zip(arguments, self._dtypes, strict=True)]
        with GRAPH_LOCK, np.errstate(all="ignore"):
            for generator in self._generators:
                seed = 0 if rng is None else rng.bit_generator.random_raw()
                generator.set_value(np.random.default_rng(seed), borrow=True)
            return [self._function(*arrays) for _ in range(count)]
